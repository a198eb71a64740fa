"""Replays a recorded workload, in whichever format it has."""

import functools
from pathlib import Path

from emulab.errors import BadInput
from emulab.formats import aicb, chakra
from emulab.formats.files import read_input
from emulab.model.workload.aicb_replay import replay_workload
from emulab.model.workload.chakra_replay import ChakraReplay
from emulab.model.workload.connections import Connector
from emulab.model.workload.graph import Graph, TooLarge
from emulab.model.workload.kineto import Trace, parse_trace
from emulab.model.workload.kineto_replay import replay_trace
from emulab.scenario.training_jobs import ReplayJob


@functools.lru_cache(maxsize=4)
def _parsed(path: Path, _modified: float) -> Trace | aicb.Workload | list[chakra.Rank]:
    """Variants share their traces, and a trace takes seconds to parse."""
    raw = read_input(path)
    if chakra.is_named_as_trace(path):
        return chakra.read_job(path)[1]
    if aicb.looks_like_workload(raw):
        return aicb.parse_workload(raw, str(path))
    return parse_trace(raw, str(path))


def replay(
    path: Path, connector: Connector, name: str, job: ReplayJob
) -> tuple[tuple[Graph, ...], tuple[str, ...]]:
    """Return a graph for each step, and what a reader must know about them."""
    recorded = _parsed(path, path.stat().st_mtime if path.exists() else 0)
    try:
        if isinstance(recorded, Trace):
            return replay_trace(recorded, connector, name, job)
        if isinstance(recorded, aicb.Workload):
            return replay_workload(recorded, connector, name, job)
        return (ChakraReplay(recorded, connector, name, job).build(),), ()
    except TooLarge:
        raise
    except BadInput as error:
        raise BadInput(f"cannot replay {path}: {error}") from None
