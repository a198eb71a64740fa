"""What a point's numbers depend on, as digests that two machines or two days can compare."""

import contextlib
import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from emulab import __version__, shipped
from emulab.tools.course.fixed import files_named

_PACKAGE = Path(__file__).resolve().parents[2]
_RANK = re.compile(r"\.\d+\.et(\.gz)?$")  # of a Chakra trace, which has a file for each
_BLOCK = 2**20


def of_code() -> str:
    """Return the version and a digest of the sources, since checkouts share a version."""
    names = (path.relative_to(_PACKAGE) for path in _PACKAGE.rglob("*"))
    own = [n for n in names if n.suffix in (".py", ".c", ".h") and n.parts[0] != "shipped"]
    digest = hashlib.sha256()
    for path in [*(_PACKAGE / name for name in sorted(own)), *shipped.controllers().values()]:
        digest.update(path.read_bytes().replace(b"\r\n", b"\n"))
    return f"{__version__} ({digest.hexdigest()[:12]})"


def of_settings(settings: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps({**settings, "description": ""}).encode()).hexdigest()


def inputs(settings: Mapping[str, Any]) -> set[str]:
    """Return the traces, flow files, plug-ins and apps that effective settings name."""
    return set(map(str, files_named({**settings, "name": ""})))


def _of_file(path: Path) -> str | None:
    digest = hashlib.sha256()
    try:
        with path.open("rb") as file:
            for block in iter(lambda: file.read(_BLOCK), b""):
                digest.update(block)
    except OSError:
        return None
    return digest.hexdigest()


def of_files(names: Iterable[str]) -> dict[str, str]:
    """A file that cannot be read is left out. A rank's trace brings those of the other ranks."""
    paths = set(map(Path, names))
    for prefix in {Path(_RANK.sub("", str(path))) for path in paths if _RANK.search(path.name)}:
        with contextlib.suppress(OSError):
            ranks = (each for each in prefix.parent.iterdir() if _RANK.search(each.name))
            paths |= {each for each in ranks if _RANK.sub("", each.name) == prefix.name}
    return {str(path): digest for path in sorted(paths) if (digest := _of_file(path))}


def differences(expected: Mapping[str, str], found: Mapping[str, str]) -> list[str]:
    return [
        *(f"{name} is missing" for name in expected if name not in found),
        *(f"{name} is new" for name in found if name not in expected),
        *(f"{name} differs" for name in found if expected.get(name, found[name]) != found[name]),
    ]
