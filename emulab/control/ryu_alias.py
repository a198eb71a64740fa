"""Makes `import ryu...` give os-ken, its maintained continuation, so Ryu apps run unchanged."""

import importlib
import importlib.util
import sys
from collections.abc import Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

from os_ken import exception
from os_ken.base import app_manager


class _Alias(MetaPathFinder, Loader):
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        package, dot, rest = name.partition(".")
        if package != "ryu" or not importlib.util.find_spec(f"os_ken{dot}{rest}"):
            return None
        return ModuleSpec(name, self)

    def exec_module(self, module: ModuleType) -> None:
        """The same module under both names, or its events would be other classes."""
        sys.modules[module.__name__] = importlib.import_module("os_ken" + module.__name__[3:])


def install() -> None:
    app_manager.RyuApp = app_manager.OSKenApp
    exception.RyuException = exception.OSKenException
    sys.meta_path.insert(0, _Alias())
