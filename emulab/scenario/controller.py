"""The section of a scenario that sets the controller up."""

import os
import re
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from emulab import shipped
from emulab.errors import spelled_as, suggest
from emulab.formats.files import is_file
from emulab.quantities import ANY_CASE, Period, Section, Time, count

# What an app would get wrong behind the flow cache, whose packets reach no OpenFlow counter.
COUNTER_USES = re.compile(
    rb"OFP(?:Flow|Aggregate|Port|Queue|Table|Group|Meter)StatsRequest"
    rb"|(?:idle|hard)_timeout\s*=\s*(?!0\b)\w"
)


def _known_app(app: str) -> str:
    if app.endswith(".py"):
        if not is_file(app):
            raise ValueError(f"there is no file {app}")
        if not os.access(app, os.R_OK):
            raise ValueError(f"cannot read {app}")
        return app
    if not (name := spelled_as(app, shipped.controllers())):
        raise ValueError(f"there is no shipped app {app}; {suggest(app, shipped.controllers())}")
    return name


class Remote(Section):
    """A controller of any make, which the lab starts with a shell command."""

    run: Annotated[str, Field(min_length=1)]
    """The command."""
    port: Annotated[int, count(1, 65535)] = 6653
    """The TCP port on which it listens for OpenFlow."""
    wall_settle: Period = 1.0
    """Traffic starts when no rule has changed for this much wall time."""


Balancing = Literal["auto", "ecmp", "pinned", "flowlet", "spray", "adaptive"]
SPREADING = ("flowlet", "spray", "adaptive")  # which move a connection between paths


class Controller(Section):
    apps: list[Annotated[str, AfterValidator(_known_app)]] = Field(default=["routing", "qos"])
    """Shipped names or `.py` files. See [controllers.md](controllers.md)."""
    remote: Remote | None = None
    """A controller that is no os-ken app."""
    load_balancing: Annotated[Balancing, ANY_CASE] = "auto"
    """How a switch [picks among equal-cost ports](fabrics.md#load-balancing)."""
    flowlet_gap: Period | None = None
    """With `flowlet`: the silence after which a flow may move, by default `50us`."""
    detection: Time = 100e-6
    """From a link's failure until the controller [hears of it](events.md#failover)."""

    @property
    def is_shipped(self) -> bool:
        return not self.remote and all(app in shipped.controllers() for app in self.apps)

    def app_files(self) -> list[Path]:
        return [shipped.controllers().get(app, Path(app)) for app in self.apps]

    def counter_reader(self) -> str | None:
        """Name a part that needs OpenFlow's counters, and why. An app is read, but never run."""
        for path in self.app_files():
            if found := COUNTER_USES.search(path.read_bytes()):
                return f"{path.name} uses {re.split(rb'[ =]', found[0])[0].decode()}"
        return "a remote controller may read OpenFlow's counters" if self.remote else None
