"""Turns an AICB workload into the graph of a step, in the order in which SimAI plays it."""

from emulab.errors import BadInput
from emulab.formats.aicb import Phase, Workload
from emulab.model.workload.connections import Connector
from emulab.model.workload.graph import Graph
from emulab.model.workload.placement import Placement
from emulab.model.workload.scaling import shrunk
from emulab.model.workload.stages import Stage
from emulab.scenario.training_jobs import ReplayJob

_GROUPS = {"ep": "expert", "dp_ep": "expert-data"}


def replay_workload(
    workload: Workload, connector: Connector, name: str, job: ReplayJob
) -> tuple[tuple[Graph, ...], tuple[str, ...]]:
    """The rows go forward, then backward. The GPUs wait for all but the weight gradients."""
    settings, hosts = workload.settings, len(job.hosts)
    tensor, expert, stages = (
        max(settings.get(f"{way}_parallel", 1), 1) for way in ("tensor", "expert", "pipeline")
    )
    if len(workload.rows) < workload.declared_rows:
        raise BadInput(f"it declares {workload.declared_rows} rows, but holds {len(workload.rows)}")
    if workload.recomputes:
        raise BadInput("its header asks to recompute layers (checkpoints), which replay does not")
    if hosts % (tensor * expert):
        raise BadInput(
            f"its groups need a multiple of {tensor * expert} hosts (TP {tensor} x EP {expert}), "
            f"not {hosts}"
        )
    placement = Placement.place(
        job.hosts, {"tensor": tensor, "data": hosts // tensor, "pipeline": 1}, expert
    )
    graph = Graph()
    stage = Stage(graph, connector, name, job, placement, 0)

    def play(phase: Phase, blocking: bool) -> None:
        stage.compute(phase.compute_ns * 1e-9 * job.scale)
        if phase.op and phase.size:
            op, _, suffix = phase.op.partition("_")
            if blocking and not suffix:
                stage.in_lanes(op, shrunk(phase.size, job.scale), as_told=True)
            else:
                stage.across(
                    _GROUPS.get(suffix, "data"), op, shrunk(phase.size, job.scale), blocking
                )

    for forward, _, _ in workload.rows:
        play(forward, blocking=True)
    for _, input_gradient, weight_gradient in reversed(workload.rows):
        play(input_gradient, blocking=True)
        play(weight_gradient, blocking=False)
    if not graph.bytes:
        raise BadInput(f"on {hosts} hosts it sends nothing")
    notes = []
    if stages > 1:
        notes.append(f"is one of {stages} pipeline stages, without their bubble and their sends")
    if (recorded := settings.get("ranks", 0) // (tensor * stages)) not in (0, placement.data):
        notes.append(
            f"has {placement.data} replicas, and its file {recorded}; the sizes are the file's"
        )
    return (graph,), tuple(notes)
