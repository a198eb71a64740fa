"""The work of `emulab doctor --run`: a small lab on each clock, and a report."""

import json
import tempfile
from pathlib import Path

from emulab.cli.common import Exit, say
from emulab.cli.experiment import exit_status
from emulab.cli.progress import ProgressDisplay
from emulab.cli.starting import await_cpu, stop_on_signals
from emulab.engine.mininet.supervisor import Supervisor
from emulab.model.plan import Plan, make_plans
from emulab.results.format import Run
from emulab.results.report.page import render_page
from emulab.results.report.summary import is_sound, remarks
from emulab.results.summarise import new_result, summarise
from emulab.wire import wire_bytes

_RATE, _PAYLOAD, _SENDERS, _FLOW_BYTES = 100e9, 4096, 4, 4 * 10**6
_TOLERANCE = 0.02
_INCAST = [{"src": f"h{n + 1}", "dst": "h0", "size": _FLOW_BYTES} for n in range(_SENDERS)]
_TRANSFER = [{"src": "h1", "dst": "h0", "size": "1MB"}]
_SCENARIO = {
    "topology": {
        "leaves": 1,
        "spines": 0,
        "hosts_per_leaf": _SENDERS + 1,
        "link": {"rate": f"{_RATE}bps"},
    },
    "switch": {"buffer": "4MiB"},
    "classes": {"rdma": {"ecn": False}},
    "nic": {"payload": _PAYLOAD},
    "jobs": {"job": {"kind": "flows", "flows": _INCAST}},
    "variants": {
        "RoCE": {},
        "TCP": {"jobs.job.flows": _TRANSFER, "jobs.job.transport": "tcp"},
    },
}


def _plans() -> list[Plan]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "trial.json")
        path.write_text(json.dumps(_SCENARIO))
        return make_plans(str(path), purpose="run")


def judge(run: Run) -> tuple[bool, str]:
    """Return whether a variant did what it must, and what it measured."""
    if not is_sound(run):
        return False, "; ".join(remarks(run))
    if run.variant == "TCP":
        return True, f"a transfer kept pace with a clock {run.fidelity.dilation:,} times slower"
    # PFC loses nothing and keeps the receiver's link full.
    expected = _SENDERS * wire_bytes(_FLOW_BYTES, _PAYLOAD) * 8 / _RATE * 1e6
    measured, totals = run.jobs["job"].duration_us or 0.0, run.totals
    is_lossless = totals.pfc_pauses > 0 and totals.drops == 0
    return is_lossless and abs(measured / expected - 1) <= _TOLERANCE, (
        f"an incast took {measured:,.0f} us (expected {expected:,.0f}), with "
        f"{totals.pfc_pauses:,} pauses and {totals.drops:,} drops, at "
        f"{totals.data_packets / run.wall_seconds:,.0f} packets a second"
    )


def run_trial() -> Exit:
    claim, stop = await_cpu(), stop_on_signals()
    runs: list[Run] = []
    for plan in _plans():
        with (
            ProgressDisplay() as display,
            Supervisor(claim.cpu, stop, display.on_attempt, display.on_progress, say) as supervisor,
        ):
            runs.append(summarise(plan, supervisor.run(plan)))
        if stop.is_set():
            return Exit.INTERRUPTED
        holds, text = judge(runs[-1])
        say(f"{'ok' if holds else 'FAILED':8}{plan.variant}: {text}")
        if not holds:
            return exit_status(runs, interrupted=False) or Exit.FAILED
    say(f"{'ok':8}report: drew {len(render_page(new_result(runs))) // 1000} kB")
    return Exit.DONE
