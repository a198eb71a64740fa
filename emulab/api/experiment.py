"""A scenario with changes, to plan or to run."""

import contextlib
import json
import os
import sys
import threading
from collections.abc import Generator, Mapping, Sequence
from pathlib import Path
from typing import Any

from emulab import shipped
from emulab.api.runs import Result
from emulab.congestion.registry import find_law
from emulab.engine.mininet import shares
from emulab.engine.mininet.prerequisites import examine
from emulab.engine.mininet.supervisor import Supervisor
from emulab.engine.observation import Observation
from emulab.errors import BadInput
from emulab.model.describe import facts
from emulab.model.lint import pitfalls
from emulab.model.plan import Plan, Purpose, make_plans
from emulab.results import format as fmt
from emulab.results.folder import LOG, ResultFolder, write_whole
from emulab.results.summarise import new_result, summarise
from emulab.scenario import includes


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, range):
        return list(value)
    if hasattr(value, "tolist"):  # NumPy's numbers and arrays
        return value.tolist()
    raise TypeError(f"a scenario cannot hold a {type(value).__name__}")


def _setting(key: str, value: object) -> str:
    try:
        return f"{key}={json.dumps(value, default=_plain)}"
    except (TypeError, ValueError) as error:
        raise BadInput(f"change: {key}: {error}") from None


class Experiment:
    """Made by `load`. The file is read again for each call, so an edit of it acts at once."""

    def __init__(self, path: Path, settings: Sequence[str] = ()) -> None:
        self._path, self._settings = path, tuple(settings)
        self._plans((), "plan")

    def change(self, changes: Mapping[str, object]) -> "Experiment":
        """Return a copy with these dotted keys set, as by --set. None removes a key."""
        settings = (_setting(key, value) for key, value in changes.items())
        return Experiment(self._path, [*self._settings, *settings])

    def plan(self, *variants: str) -> list[dict[str, Any]]:
        """Return the entries of `emulab plan --json`. It needs no root, and runs no plug-in."""
        return [
            facts(plan) | {"warnings": pitfalls(plan)} for plan in self._plans(variants, "plan")
        ]

    def run(
        self,
        *variants: str,
        out: str | os.PathLike[str] | None = None,
        stop: threading.Event | None = None,
    ) -> Result:
        """Run these variants, or all, and save each in `out` as it ends. It needs root.

        KeyboardInterrupt ends the lab and is raised again. From another thread, set `stop`: the
        runs that it cuts short or leaves out are `interrupted`.
        """
        if faults := [str(finding) for finding in examine() if finding.fault]:
            raise BadInput(*faults)
        find_law.cache_clear()  # a notebook outlives the edits of its plug-ins
        plans = self._plans(variants, "run")
        runs: list[fmt.Run] = []
        output: list[str] = []
        with contextlib.ExitStack() as held:
            folder = (
                None if out is None else held.enter_context(ResultFolder(Path(out).expanduser()))
            )
            seen = _observe(plans, stop or threading.Event(), output)
            for plan, observation in held.enter_context(contextlib.closing(seen)):
                runs.append(summarise(plan, observation))
                if folder:
                    folder.add_captures(runs[-1], observation.captures)
                    folder.save(new_result(runs))
                    if output:
                        write_whole(folder.path / LOG, "\n".join([*output, ""]).encode())
        if output and not folder:
            print(*output, sep="\n", file=sys.stderr)
        return Result(new_result(runs).runs)

    def _plans(self, variants: Sequence[str], purpose: Purpose) -> list[Plan]:
        if not all(isinstance(name, str) for name in variants):
            raise BadInput('name each variant by itself, as in run("lossy", "qos")')
        try:
            return make_plans(str(self._path), self._settings, variants, purpose)
        except BadInput as error:
            problems = (each.replace("--set", "change", 1) for each in error.problems)
            raise BadInput(*(each.removeprefix("--variant: ") for each in problems)) from None

    def __repr__(self) -> str:
        return f"Experiment({', '.join([str(self._path), *self._settings])})"


def _observe(
    plans: Sequence[Plan], stop: threading.Event, output: list[str]
) -> Generator[tuple[Plan, Observation], None, None]:
    def ignore(*_: object) -> None:
        pass

    def on_wait() -> None:
        print("Waiting for CPUs that other labs have.", file=sys.stderr)

    with (
        shares.share(stop, on_wait) as cpus,
        Supervisor(cpus[0] if cpus else 0, stop, ignore, ignore, output.append) as supervisor,
    ):
        for plan in plans:
            left_out = Observation("interrupted", plan.dilation)
            yield plan, left_out if stop.is_set() else supervisor.run(plan)


def load(scenario: str | os.PathLike[str]) -> Experiment:
    """Check a scenario file, or a shipped scenario. Raises BadInput with all of its faults."""
    path = includes.find(os.fspath(scenario), shipped.scenarios(), Path.cwd(), "scenario")
    return Experiment(path)
