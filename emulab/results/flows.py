"""The metrics of a flows job: each flow's time and rate, slowdown by size, and fairness."""

import bisect
import functools
import itertools
import statistics
from typing import Any

import numpy as np

from emulab.engine.observation import JobRecord, Observation, Span
from emulab.model.ideal_fct import IdealFct
from emulab.model.plan import Plan
from emulab.model.workload.graph import Job
from emulab.results import format as fmt
from emulab.results.metrics import gbps, p99, us

SIZE_BOUNDS = (10**4, 10**5, 10**6, 10**7, 10**8)


def flow_metrics(plan: Plan, job: Job, record: JobRecord, seen: Observation) -> dict[str, Any]:
    spans = record.rounds[0].measures if record.rounds else {}
    times = [0.0, *seen.samples.times]
    lengths = [after - before for before, after in itertools.pairwise(times)]
    # Samples hold whole packets, so most flows have the same few sizes in each.
    rate = functools.cache(lambda size, seconds: gbps(size, seconds) or 0.0)
    flows, sampled, ideal_fct = [], [], IdealFct(plan)
    for place, (flow, first) in enumerate(job.flows):
        own = plan.connections[first]
        stripes = [seen.samples.flow_bytes.get(first + n, []) for n in range(own.stripes)]
        sampled.append(list(map(sum, zip(*stripes, strict=True))) if stripes[1:] else stripes[0])
        taken = [each.path for each in seen.connections[first : first + own.stripes]]
        ideal = ideal_fct.seconds(first, flow.size, taken)
        span = spans.get(place)
        flows.append(
            fmt.Flow(
                src=flow.src,
                dst=flow.dst,
                bytes=flow.size,
                fct_us=us(span.seconds) if span else None,
                slowdown=round(span.seconds / ideal, 4) if span else None,
                start_us=us(flow.start),
                rate_Gbps=list(map(rate, sampled[-1], lengths)),
            )
        )
    is_whole = len(spans) == len(flows) > 1 and all(sampled)
    return {
        "flows": flows,
        "slowdown_by_size": _by_size(flows),
        "jain_index": _jain(times, sampled, spans) if is_whole else None,
    }


def _by_size(flows: list[fmt.Flow]) -> list[fmt.Slowdown]:
    groups: dict[int, list[float]] = {}
    for flow in flows:
        if flow.slowdown is not None:
            groups.setdefault(bisect.bisect_left(SIZE_BOUNDS, flow.bytes), []).append(flow.slowdown)
    return [
        fmt.Slowdown(
            above_bytes=(0, *SIZE_BOUNDS)[place],
            up_to_bytes=(*SIZE_BOUNDS, None)[place],
            count=len(values),
            median=round(statistics.median(values), 4),
            p99=p99(values),
            worst=max(values),
        )
        for place, values in sorted(groups.items())
    ]


def _jain(times: list[float], sampled: list[list[int]], spans: dict[int, Span]) -> float | None:
    """Jain's index of what each flow delivered, over the samples in which all were under way."""
    first = int(np.searchsorted(times, max(span.start for span in spans.values())))
    last = int(np.searchsorted(times, min(span.end for span in spans.values()), "right")) - 1
    shares = np.array([sum(sizes[first:last]) for sizes in sampled], float)
    if last <= first or not shares.any():
        return None
    return round(float(shares.sum() ** 2 / (len(shares) * (shares**2).sum())), 4)
