"""Result folders for a process that fills many, and so must let go of each."""

import os
from typing import TypeVar

from emulab.results.folder import ResultFolder

_Folder = TypeVar("_Folder", bound="OpenFolder")


class OpenFolder(ResultFolder):
    """Holds its lock until the end of a `with`."""

    def __enter__(self: _Folder) -> _Folder:
        return self

    def __exit__(self, *_exception: object) -> None:
        os.close(self._lock)
