"""Turns pydantic's errors into messages that name the place, the cause and the way out."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from emulab.errors import suggest
from emulab.scenario.document import Key
from emulab.scenario.schema import Scenario

_MAPPING = "must hold keys with values"
_PLAIN = {
    "missing": "is missing",
    "dict_type": _MAPPING,
    "model_type": _MAPPING,
    "model_attributes_type": _MAPPING,
    "list_type": "must be a list, such as [a, b]",
    "string_type": "must be a single word or text",
    "string_too_short": "is empty",
    "bool_type": "must be true or false",
    "bool_parsing": "must be true or false",
    "int_type": "must be a whole number",
    "int_parsing": "must be a whole number",
}


@dataclass(frozen=True)
class Problem:
    key: Key
    cause: str
    is_unknown_key: bool = False

    @property
    def wants_many(self) -> bool:
        """Whether a single value stands where a section or a list belongs."""
        return self.cause in (_MAPPING, _PLAIN["list_type"])


def _models_in(annotation: Any) -> list[type[BaseModel]]:
    if isinstance(annotation, type) and not get_args(annotation):
        return [annotation] if issubclass(annotation, BaseModel) else []
    return [model for inner in get_args(annotation) for model in _models_in(inner)]


def _follow(location: Key) -> tuple[Key, list[str]]:
    """Return the key as the file has it, and the keys that its parent section knows."""
    models: list[type[BaseModel]] = [Scenario]
    key: list[str | int] = []
    known: list[str] = []
    is_entry = False  # whether this part is a user's name or an index, not a field
    for part in location:
        if part == "[key]":
            continue
        if not is_entry and len(models) > 1:  # pydantic puts the union's tag in the path
            models = [m for m in models if part in get_args(m.model_fields["kind"].annotation)]
            continue
        key.append(part)
        if is_entry or not models:
            is_entry = False
            continue
        fields = {f.alias or name: f.annotation for name, f in models[0].model_fields.items()}
        known = list(fields)
        annotation = fields.get(str(part))
        models = _models_in(annotation)
        is_entry = getattr(annotation, "__origin__", None) in (dict, list)
    return tuple(key), known


def _explain(error: ErrorDetails) -> Problem:
    key, known = _follow(error["loc"])
    kind, context = error["type"], error.get("ctx", {})
    if kind == "extra_forbidden":
        if len(key) == 1:
            known.append("variants")
        return Problem(key, f"unknown key; {suggest(str(key[-1]), known)}", is_unknown_key=True)
    if kind.startswith("union_tag"):
        key = (*key, context["discriminator"].strip("'"))
    if kind == "union_tag_not_found":
        return Problem(key, _PLAIN["missing"])
    if kind in ("union_tag_invalid", "literal_error"):
        given = str(context.get("tag", error["input"]))
        choices = re.findall("'(.*?)'", context.get("expected_tags") or context["expected"])
        return Problem(key, f"{given} is not supported; {suggest(given, choices)}")
    if kind == "too_short":
        return Problem(key, f"must list at least {context['min_length']}")
    if kind == "too_long":
        return Problem(key, f"must list at most {context['max_length']}")
    return Problem(key, str(context.get("error") or _PLAIN.get(kind) or error["msg"]))


def explain(error: ValidationError) -> Iterator[Problem]:
    return map(_explain, error.errors())
