"""What the event loop and its parts need of a running fabric, on either engine."""

from typing import Protocol

from emulab.engine.core.datapath import DataPath
from emulab.engine.ports import Ports
from emulab.model.topology.paths import Path


class Network(Protocol):
    @property
    def datapath(self) -> DataPath: ...

    @property
    def ports(self) -> Ports: ...

    def path(self, connection: int) -> Path | None:
        """Return the way that the rules give a connection's data, if they give one."""

    def crossed(self, connection: int) -> set[int]:
        """Return every port that its data may take."""

    def turns(self) -> dict[int, set[int]]:
        """Return, for each port, those by which its frames leave the next switch."""
