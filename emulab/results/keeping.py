"""Result folders for a process that fills many, and so must let go of each."""

import os
from collections.abc import Sequence
from typing import TypeVar

from emulab.results.folder import ResultFolder
from emulab.results.format import Capture, Run

_Folder = TypeVar("_Folder", bound="OpenFolder")


class OpenFolder(ResultFolder):
    """Holds its lock until the end of a `with`."""

    def __enter__(self: _Folder) -> _Folder:
        return self

    def __exit__(self, *_exception: object) -> None:
        os.close(self._lock)

    def add_captures(self, run: Run, pcaps: Sequence[bytes]) -> None:
        """Write a run's captures, and name their files in it."""
        links = [each["link"] for each in run.scenario["capture"]]
        run.captures = [
            Capture(link=link, file=self.add_file("-".join([run.variant, *link]), ".pcap", pcap))
            for link, pcap in zip(links, pcaps, strict=False)
        ]
