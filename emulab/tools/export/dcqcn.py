"""A scenario's congestion control, as the files under an mlx5 interface's ecn/ folder."""

from collections.abc import Sequence

from emulab.congestion.dcqcn import Dcqcn
from emulab.congestion.dcqcn_2015 import Dcqcn2015
from emulab.congestion.registry import SHIPPED
from emulab.scenario.congestion import CcChoice
from emulab.scenario.document import dotted
from emulab.scenario.schema import Scenario
from emulab.tools.export.networks import classes_in_use
from emulab.tools.export.notes import Notes
from emulab.wire import ROCE

_MAX_VALUE = 2**17 - 1  # of the firmware's times and rates


def _is_dcqcn(choice: CcChoice) -> bool:
    return choice.is_shipped and issubclass(SHIPPED[choice.name], Dcqcn | Dcqcn2015)


def _key(scenario: Scenario, choice: CcChoice) -> str:
    owner = next(key for key, each in scenario.cc_choices.items() if each is choice)
    return dotted((*owner, "congestion_control"))


def _parameters(choice: CcChoice, key: str, rate: float, notes: Notes) -> dict[str, int]:
    cc = SHIPPED[choice.name](rate, **dict(choice.parameters()))
    if isinstance(cc, Dcqcn2015):
        notes.add(
            key,
            "the NIC runs its own DCQCN with dcqcn-2015's timers and steps: it cuts at most once "
            "a microsecond, its hyper increase differs, and byte_counter is left out",
        )
        decrease_period, automatic = 1e-6, (rate / 1000, rate / 100, cc.min_rate)
    else:
        assert isinstance(cc, Dcqcn)
        notes.add(
            key, "this algorithm has no byte counter; the NIC's rpg_byte_reset is left as it is"
        )
        decrease_period, automatic = cc.decrease_period, (rate * 2e-4, rate * 2e-3, rate * 1e-2)
    times = {
        "dce_tcp_rtt": ("alpha_period", cc.alpha_period),
        "rate_reduce_monitor_period": ("decrease_period", decrease_period),
        "rpg_time_reset": ("increase_period", cc.increase_period),
    }
    rates = {
        "rpg_ai_rate": ("additive_increase", cc.additive_increase or automatic[0]),
        "rpg_hai_rate": ("hyper_increase", cc.hyper_increase or automatic[1]),
        "rpg_min_rate": ("min_rate", min(cc.min_rate or automatic[2], rate)),
    }
    sender = {
        file: notes.fit(f"{key}.{name}", value * factor, file, unit, 1, _MAX_VALUE)
        for group, factor, unit in ((times, 1e6, " us"), (rates, 1e-6, " Mb/s"))
        for file, (name, value) in group.items()
    }
    sender |= {
        # The NIC is given what alpha keeps, which is 1 - g.
        "dce_tcp_g": 1024
        - notes.fit(f"{key}.g", cc.g * 1024, "1024 - dce_tcp_g", "/1024", 1, 1023),
        "rpg_threshold": notes.fit(
            f"{key}.fast_recovery_steps", cc.fast_recovery_steps, "rpg_threshold", "", 0, 31
        ),
        # What the lab's algorithms fix: alpha starts at 1, and a cut takes alpha / 2 off the rate.
        "initial_alpha_value": 1023,
        "rpg_gd": 11,
        "rpg_min_dec_fac": 50,
        "rate_to_set_on_first_cnp": 0,
        "clamp_tgt_rate": int(isinstance(cc, Dcqcn2015)),
        "clamp_tgt_rate_after_time_inc": 1,
    }
    gap = notes.fit(
        f"{key}.cnp_gap", cc.cnp_gap * 1e6, "min_time_between_cnps", " us", 0, _MAX_VALUE
    )
    return {f"roce_rp/{file}": value for file, value in sender.items()} | {
        "roce_np/min_time_between_cnps": gap
    }


def ecn_files(
    scenario: Scenario, networks: Sequence[str], rate: float, notes: Notes
) -> dict[str, int]:
    """A port has one set of parameters, and a switch for each priority. Those in use go first."""
    used = [(c, net) for net in networks for c in classes_in_use(scenario, [net], ROCE)]
    idle = [(c, networks[0]) for c in scenario.classes if all(c != own for own, _ in used)]
    chosen: dict[str, CcChoice] = {}
    tuned = None
    for name, network in used + idle:
        choice = scenario.congestion_control(name, network)
        first = chosen.setdefault(name, choice)
        if first is choice and _is_dcqcn(choice):
            first = tuned = tuned or choice
        if first.model_dump() != choice.model_dump():
            notes.add(
                _key(scenario, choice),
                f"left out for class {name} on {network}, which gets {_key(scenario, first)}; a "
                "port has one algorithm for each priority, and one set of DCQCN parameters",
            )
    control = scenario.classes["control"]
    files = {"roce_np/cnp_dscp": control.dscp, "roce_np/cnp_802p_prio": control.pfc_priority}
    if tuned:
        files |= _parameters(tuned, _key(scenario, tuned), rate, notes)
    for name, choice in chosen.items():
        if _is_dcqcn(choice) or choice.name == "none":
            for side in ("roce_np", "roce_rp"):
                priority = scenario.classes[name].pfc_priority
                files[f"{side}/enable/{priority}"] = int(_is_dcqcn(choice))
        else:
            notes.add(
                _key(scenario, choice),
                f"{choice.name} is left out, since these NIC settings know only DCQCN; its "
                "priorities keep whatever the NIC runs now",
            )
    return files
