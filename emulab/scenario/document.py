"""YAML as plain data that remembers where each key came from.

Scalars stay text, and the schema converts them. So YAML's own guesses (`no` as false, `010` as
eight, `1:30` as ninety) never apply.
"""

import copy
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from emulab.errors import BadInput
from emulab.scenario import yaml_text
from emulab.scenario.yaml_text import SyntaxFault

Key = tuple[str | int, ...]


def dotted(key: Key) -> str:
    return ".".join(map(str, key))


@dataclass(frozen=True)
class Origin:
    source: str
    line: int | None
    folder: Path  # relative paths start here
    is_blank: bool = False  # whether the key has nothing after it, not even null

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
    document = parse(yaml_text.read_text(path, source), Origin(source, 1, path.absolute().parent))
    if isinstance(document.data, dict):
        document.data.pop("$schema", None)  # how a JSON file names its schema to an editor
    return document


def parse(text: str, start: Origin) -> Document:
    """Parse YAML text. Lines are counted only if `start` has one."""
    converter = _Converter(start)
    try:
        if root := yaml_text.compose(text):
            converter.document.data = converter.convert(root, ())
    except SyntaxFault as fault:
        raise BadInput(f"{converter.at(fault.mark)}: {fault}") from None
    return converter.document


def from_value(value: object, source: str) -> Document:
    """Return Python's data as if it had been read here. `source` is its name in messages."""
    origin = Origin(source, None, Path.cwd())
    origins: dict[Key, Origin] = {}

    def convert(value: Any, key: Key) -> Any:
        origins[key] = origin
        if len(key) > yaml_text.DEEPEST:
            raise BadInput(f"{source}: {yaml_text.TOO_DEEP}")
        if len(origins) > yaml_text.MAX_VALUES:
            raise BadInput(f"{source}: {yaml_text.TOO_MANY}")
        if hasattr(value, "tolist"):  # NumPy's numbers and arrays
            value = value.tolist()
        if isinstance(value, Mapping):
            return {str(name): convert(item, (*key, str(name))) for name, item in value.items()}
        if isinstance(value, list | tuple | range):
            return [convert(item, (*key, index)) for index, item in enumerate(value)]
        if isinstance(value, bool):
            return str(value).lower()
        if isinstance(value, os.PathLike):
            return os.fsdecode(value)
        if isinstance(value, str | int | float):
            return str(value)
        if value is not None:
            place = f"{source}: {dotted(key)}" if key else source
            raise BadInput(f"{place}: a scenario cannot hold a {type(value).__name__}")
        return None

    return Document(convert(value, ()), origins)


_Entries = dict[str, tuple[yaml.Node, yaml.Node]]


class _Converter:
    def __init__(self, start: Origin) -> None:
        self.document = Document(None, {(): start})
        self._start = start
        self._merged: dict[int, _Entries] = {}

    def at(self, mark: yaml.Mark | None, is_blank: bool = False) -> Origin:
        line = mark.line + 1 if mark and self._start.line else self._start.line
        return Origin(self._start.source, line, self._start.folder, is_blank)

    def convert(self, node: yaml.Node, key: Key) -> Any:
        origins = self.document.origins
        if len(key) > yaml_text.DEEPEST:  # an alias inside its own anchor has no end
            raise SyntaxFault(yaml_text.TOO_DEEP, node.start_mark)
        if len(origins) > yaml_text.MAX_VALUES:
            raise SyntaxFault(yaml_text.TOO_MANY)
        if isinstance(node, yaml.ScalarNode):
            return None if node.tag.endswith(":null") else yaml_text.text_of(node)
        if isinstance(node, yaml.SequenceNode):
            yaml_text.check_punctuation(node)
            items = {(*key, index): item for index, item in enumerate(node.value)}
            origins.update({inner: self.at(item.start_mark) for inner, item in items.items()})
            return [self.convert(item, inner) for inner, item in items.items()]
        mapping = {}
        for name, (name_node, value) in self._entries(node, key, 0).items():
            inner = (*key, name)
            origins[inner] = self.at(name_node.start_mark, yaml_text.is_blank(value))
            mapping[name] = self.convert(value, inner)
        return mapping

    def _entries(self, node: yaml.Node, key: Key, depth: int) -> _Entries:
        """Return a mapping's entries, with those that `<<` brings in."""
        if id(node) in self._merged:
            return self._merged[id(node)]
        if not isinstance(node, yaml.MappingNode) or depth > yaml_text.DEEPEST:
            raise SyntaxFault("<< takes a mapping other than its own", node.start_mark)
        yaml_text.check_punctuation(node)
        own: _Entries = {}
        inherited: _Entries = {}
        for name_node, value in node.value:
            if not isinstance(name_node, yaml.ScalarNode):
                raise SyntaxFault("a key must be a single word", name_node.start_mark)
            if name_node.tag.endswith(":merge"):
                for other in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    inherited = self._entries(other, key, depth + 1) | inherited
            elif (name := yaml_text.text_of(name_node)) in own:
                self.document.faults.append(
                    f"{self.at(name_node.start_mark)}: {dotted((*key, name))}: "
                    f"given twice, first on line {own[name][0].start_mark.line + 1}"
                )
            else:
                own[name] = (name_node, value)
        return self._merged.setdefault(id(node), inherited | own)
