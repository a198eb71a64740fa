"""Changes to a drawn scenario that must leave its results as they are."""

import copy
from collections.abc import Iterator
from typing import Any

from emulab.model.topology.buffers import shared_pool
from emulab.tools.validate.random_scenarios import Keys, plan_of


def twins(keys: Keys) -> Iterator[tuple[str, Keys]]:
    yield "renaming the hosts", renamed(keys)
    yield "an idle class", with_idle_class(keys)
    yield "an idle host", with_idle_host(keys)


def _replaced(value: Any, names: dict[str, str]) -> Any:
    if isinstance(value, dict):
        return {key: _replaced(each, names) for key, each in value.items()}
    if isinstance(value, list):
        return [_replaced(each, names) for each in value]
    return names.get(value, value)


def _mirror(prefix: str, groups: int, size: int = 1) -> dict[str, str]:
    """Reverse the order of the groups, and keep the order in each."""
    return {
        f"{prefix}{group * size + n}": f"{prefix}{(groups - 1 - group) * size + n}"
        for group in range(groups)
        for n in range(size)
    }


def _leaves(shape: Keys) -> int:
    return int(shape.get("leaves") or shape["pods"] * shape["leaves_per_pod"])


def renamed(keys: Keys) -> Keys:
    """Return its mirror image."""
    shape = keys["topology"]
    if shape["kind"] == "graph":
        names = _mirror("h", shape["hosts"])
    elif shape["kind"] == "rail":
        names = _mirror("h", shape["servers"], shape["gpus_per_server"])
    else:
        names = _mirror("h", _leaves(shape) * shape["hosts_per_leaf"])
        names |= _mirror("leaf", _leaves(shape))
        names |= _mirror("spine", shape.get("pods", 0), shape.get("spines_per_pod", 0))
    return dict(_replaced(keys, names))


def with_idle_class(keys: Keys) -> Keys:
    """It is lossy, since a lossless one would take headroom from the others' buffer."""
    idle = {"dscp": 10, "pfc_priority": 1, "weight": (1, 1000)[keys["seed"] % 2]}
    return keys | {"classes": keys.get("classes", {}) | {"idle": idle}}


def with_idle_host(keys: Keys) -> Keys:
    """Each leaf gets one, or each switch of a graph. The buffer grows by what its port takes."""
    wider = _with_further_hosts(copy.deepcopy(keys))
    before, after = (
        shared_pool(plan.scenario, plan.fabric, plan.fabric.switches[0])
        for plan in (plan_of(each | {"switch": {"buffer": "1GB"}}) for each in (keys, wider))
    )
    wider["switch"]["buffer"] += before - after
    return wider


def _with_further_hosts(keys: Keys) -> Keys:
    shape = keys["topology"]
    if shape["kind"] == "graph":
        for switch in shape["switches"]:
            shape["links"].append({"between": [f"h{shape['hosts']}", switch]})
            shape["hosts"] += 1
    elif shape["kind"] == "rail":
        shape["servers"] += 1
    else:
        each = shape["hosts_per_leaf"]
        shape["hosts_per_leaf"] += 1
        names = {f"h{n}": f"h{n + n // each}" for n in range(_leaves(shape) * each)}
        return dict(_replaced(keys, names))
    return keys
