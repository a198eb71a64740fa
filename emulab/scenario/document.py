"""YAML as plain data that remembers where each key came from.

Scalars stay text, and the schema converts them. So YAML's own guesses (`no` as false, `010` as
eight, `1:30` as ninety) never apply.
"""

import codecs
import copy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from emulab.errors import BadInput

LARGEST_FILE = 16 * 2**20
MOST_VALUES = 1_000_000  # after aliases are expanded
DEEPEST = 32

Key = tuple[str | int, ...]


def dotted(key: Key) -> str:
    return ".".join(map(str, key))


@dataclass(frozen=True)
class Origin:
    source: str
    line: int | None
    folder: Path  # relative paths start here

    def __str__(self) -> str:
        return self.source if self.line is None else f"{self.source}:{self.line}"


@dataclass
class Document:
    data: Any
    origins: dict[Key, Origin]
    faults: list[str] = field(default_factory=list)  # that did not stop the reading

    def origin(self, key: Key) -> Origin:
        """Return where the key was written, or else the nearest key around it."""
        while key not in self.origins:
            key = key[:-1]
        return self.origins[key]

    def get(self, *key: str | int) -> Any:
        """Return the value at the key, or None."""
        value = self.data
        for part in key:
            if isinstance(value, dict):
                value = value.get(part)
            elif isinstance(value, list) and isinstance(part, int) and part < len(value):
                value = value[part]
            else:
                return None
        return value

    def entries(self, *key: str) -> list[Any]:
        """Return the names or indices inside a key, or none if it holds something else."""
        value = self.get(*key)
        if isinstance(value, list):
            return list(range(len(value)))
        return list(value) if isinstance(value, dict) else []

    def part(self, *key: str | int) -> "Document":
        """Return a copy of what is at the key."""
        inside = {k[len(key) :]: v for k, v in self.origins.items() if k[: len(key)] == key}
        return Document(copy.deepcopy(self.get(*key)), {(): self.origin(key), **inside})

    def put(self, key: Key, value: "Document") -> None:
        """Replace what is at the key, whose parent must exist."""
        self.get(*key[:-1])[key[-1]] = copy.deepcopy(value.data)
        self.origins = {k: v for k, v in self.origins.items() if k[: len(key)] != key}
        self.origins |= {key + k: v for k, v in value.origins.items()}


def read(path: Path, source: str) -> Document:
    """Read a YAML or JSON file. `source` is its name in messages."""
    try:
        with path.open("rb") as file:
            raw = file.read(LARGEST_FILE + 1)
    except OSError as error:
        raise BadInput(f"{source}: cannot read it: {error.strerror}") from None
    if len(raw) > LARGEST_FILE:
        raise BadInput(f"{source}: the file is larger than {LARGEST_FILE >> 20} MiB")
    is_utf16 = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = raw.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise BadInput(f"{source}:{line}: this is not UTF-8 text; save it as UTF-8") from None
    if text.lstrip().startswith("{"):
        text = text.replace("\t", " ")  # JSON may be indented with tabs, which YAML forbids
    return parse(text, Origin(source, 1, path.absolute().parent))


def parse(text: str, start: Origin) -> Document:
    """Parse YAML text. Lines are counted only if `start` has one."""

    def at(mark: yaml.Mark | None) -> Origin:
        line = mark.line + 1 if mark and start.line else start.line
        return Origin(start.source, line, start.folder)

    try:
        root = yaml.compose(text, Loader=yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        cause = f"{error.problem}"
        if "'\\t'" in cause:
            cause = "a tab; YAML takes spaces only"
        elif error.context and error.context_mark and start.line:
            cause += f", {error.context} from line {error.context_mark.line + 1}"
        raise BadInput(f"{at(error.problem_mark)}: not valid YAML: {cause}") from None
    except yaml.YAMLError as error:
        raise BadInput(f"{start}: not valid YAML: {str(error).splitlines()[0]}") from None
    except RecursionError:
        raise BadInput(f"{start}: nested more than {DEEPEST} deep") from None

    document = Document(None, {(): start})

    def convert(node: yaml.Node, key: Key) -> Any:
        if len(key) > DEEPEST:
            raise BadInput(f"{at(node.start_mark)}: nested more than {DEEPEST} deep")
        if len(document.origins) > MOST_VALUES:
            raise BadInput(f"{start}: more than {MOST_VALUES:,} values once aliases are expanded")
        if isinstance(node, yaml.ScalarNode):
            return None if node.tag.endswith(":null") else node.value
        if isinstance(node, yaml.SequenceNode):
            for index, item in enumerate(node.value):
                document.origins[(*key, index)] = at(item.start_mark)
            return [convert(item, (*key, index)) for index, item in enumerate(node.value)]
        mapping = {}
        for name, (name_node, value) in entries(node, key, 0).items():
            document.origins[(*key, name)] = at(name_node.start_mark)
            mapping[name] = convert(value, (*key, name))
        return mapping

    merged: dict[int, dict[str, tuple[yaml.Node, yaml.Node]]] = {}

    def entries(node: yaml.Node, key: Key, depth: int) -> dict[str, tuple[yaml.Node, yaml.Node]]:
        """Return a mapping's entries, with those that `<<` brings in."""
        if id(node) in merged:
            return merged[id(node)]
        if not isinstance(node, yaml.MappingNode) or depth > DEEPEST:
            raise BadInput(f"{at(node.start_mark)}: << takes a mapping other than its own")
        own: dict[str, tuple[yaml.Node, yaml.Node]] = {}
        inherited: dict[str, tuple[yaml.Node, yaml.Node]] = {}
        for name, value in node.value:
            if not isinstance(name, yaml.ScalarNode):
                raise BadInput(f"{at(name.start_mark)}: a key must be a single word")
            if name.tag.endswith(":merge"):
                for other in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    inherited = entries(other, key, depth + 1) | inherited
            elif name.value in own:
                first = own[name.value][0].start_mark.line + 1
                document.faults.append(
                    f"{at(name.start_mark)}: {dotted((*key, name.value))}: "
                    f"given twice, first on line {first}"
                )
            else:
                own[name.value] = (name, value)
        merged[id(node)] = inherited | own
        return merged[id(node)]

    document.data = convert(root, ()) if root else None
    return document
