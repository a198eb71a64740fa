"""Shows a run's progress: a bar on a terminal, and plain lines elsewhere."""

import time
from types import TracebackType

from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from emulab.cli.common import console
from emulab.engine import observation
from emulab.units import show_time

_LINE_WALL_SECONDS = 10
_SHARE_FOR_ESTIMATE = 0.03


class ProgressDisplay:
    def __init__(self) -> None:
        self._console = console(stderr=True)
        self._bar = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(bar_width=24),
            TaskProgressColumn(),
            TextColumn("{task.fields[state]}", markup=False),
            console=self._console,
            transient=True,
            refresh_per_second=4,
            disable=not self._console.is_terminal,
        )
        self._task = self._bar.add_task("", total=1, state="")
        self._variant = ""
        self._began: float | None = None
        self._last_line = 0.0

    def __enter__(self) -> "ProgressDisplay":
        self._bar.start()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        if self._console.is_terminal:
            self._bar.stop()

    def say(self, line: str) -> None:
        self._console.print(f"{self._variant}: {line}", soft_wrap=True)

    def on_attempt(self, attempt: observation.Attempt, before: observation.Verdict | None) -> None:
        self._variant, self._began = attempt.plan.variant, None
        if before:
            self.say(f"{before.reasons[0]}; running it again at a slower clock")
        self._bar.reset(self._task, description=self._variant, state="bringing the lab up")

    def on_progress(self, progress: observation.Progress) -> None:
        now = time.monotonic()
        if self._began is None:
            self._began = self._last_line = now
        state = f"{show_time(progress.seconds)} emulated"
        if (share := min(progress.share_done, 1)) >= _SHARE_FOR_ESTIMATE:
            state += f", about {(now - self._began) * (1 - share) / share:,.0f} s left"
        self._bar.update(self._task, completed=share, state=state)
        if not self._console.is_terminal and now - self._last_line > _LINE_WALL_SECONDS:
            self._last_line = now
            self.say(f"{share:.0%}, {state}")
