"""A plan as plain facts, for `emulab plan`."""

from typing import Any

from emulab.plan.plan import Plan


def facts(plan: Plan) -> dict[str, Any]:
    scenario = plan.scenario
    networks = {}
    for name, shape in scenario.topologies.items():
        hosts_on_leaf = min(shape.hosts_per_leaf, len(plan.fabric.hosts))
        uplinks = shape.spines * shape.uplink.rate
        networks[name] = {
            "leaves": shape.leaves,
            "spines": shape.spines,
            "link_Gbps": shape.link.rate / 1e9,
            "uplink_Gbps": shape.uplink.rate / 1e9 if uplinks else None,
            "oversubscription": hosts_on_leaf * shape.link.rate / uplinks if uplinks else None,
        }
    return {
        "variant": plan.variant,
        "seed": scenario.seed,
        "hosts": len(plan.fabric.hosts),
        "switches": len(plan.fabric.switches),
        "links": len(plan.fabric.cables),
        "networks": networks,
        "jobs": {
            job.name: {
                "kind": job.kind,
                "rounds": (bound := plan.bounds[job.name]).rounds,
                "bytes": bound.bytes,
                "packets": bound.packets,
                "least_round_us": round(bound.round_seconds * 1e6, 3),
                "least_duration_us": round(bound.seconds * 1e6, 3),
            }
            for job in plan.jobs
        },
        "clock": "elastic" if plan.is_elastic else "fixed",
        "dilation": plan.dilation if plan.keeps_pace else None,
        "train_packets": scenario.train_packets,
        "expected_wall_seconds": round(plan.wall_seconds, 2),
        "scenario": scenario.settings(),
    }
