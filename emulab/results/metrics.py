"""Metrics as the result file spells them."""

import bisect
import itertools
import statistics
from collections.abc import Sequence

from emulab.results import format as fmt

SAMPLES_FOR_P99 = 100


def us(seconds: float) -> float:
    return round(seconds * 1e6, 3)


def gbps(size: float, seconds: float) -> float | None:
    return round(size * 8 / seconds / 1e9, 4) if seconds > 0 else None


def p99(values: Sequence[float]) -> float | None:
    if len(values) < SAMPLES_FOR_P99:
        return None
    return round(statistics.quantiles(values, n=100, method="inclusive")[-1], 3)


def jitter(times_us: Sequence[float]) -> fmt.Jitter | None:
    if not times_us:
        return None
    return fmt.Jitter(
        count=len(times_us),
        median_us=round(statistics.median(times_us), 3),
        worst_us=max(times_us),
        spread_us=round(max(times_us) - min(times_us), 3),
        p99_us=p99(times_us),
    )


def weighted_quantile(weighted: Sequence[tuple[float, float]], share: float) -> float:
    ranked = sorted(weighted)
    passed = list(itertools.accumulate(weight for _, weight in ranked))
    return ranked[bisect.bisect_left(passed, share * passed[-1])][0]


def probe_jitter(rtts_us: Sequence[float], every_us: float) -> fmt.Jitter | None:
    """A slow probe delays the next, so it counts for all the time that it took."""
    if (plain := jitter(rtts_us)) is None or plain.worst_us <= every_us:
        return plain
    weighted = [(rtt, max(rtt, every_us)) for rtt in rtts_us]
    plain.median_us = weighted_quantile(weighted, 0.5)
    plain.p99_us = plain.p99_us and weighted_quantile(weighted, 0.99)
    return plain
