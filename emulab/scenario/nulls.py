"""Keys without a value. `null` is as if the key were not there, but a slip must not pass for it."""

from collections.abc import Iterator
from typing import Any

from pydantic import ValidationError

from emulab.scenario.document import Document, Key
from emulab.scenario.messages import Problem, explain
from emulab.scenario.schema import Scenario


def remove(document: Document) -> set[Key]:
    """Take the keys without a value out of the document, and return them."""
    return set(_removed(document.data, ()))


def _removed(value: Any, key: Key) -> Iterator[Key]:
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _removed(item, (*key, index))
    elif isinstance(value, dict):
        for name, item in list(value.items()):
            if item is None:
                del value[name]
                yield (*key, name)
            else:
                yield from _removed(item, (*key, name))


def check(document: Document, unset: set[Key]) -> Iterator[Problem]:
    """Refuse those that are unknown, and a single value left blank. A section may be empty."""
    if not unset:
        return
    # With empty text in their place, the schema says what each of them is.
    probe = document.part()
    for key in unset:
        if isinstance(parent := probe.get(*key[:-1]), dict):
            parent.setdefault(key[-1], "")
    try:
        Scenario.model_validate(probe.data)
    except ValidationError as error:
        for problem in (each for each in explain(error) if each.key in unset):
            if problem.cause.startswith("unknown key"):
                yield problem
            elif document.origin(problem.key).is_blank and not problem.wants_many:
                yield Problem(problem.key, "has no value; give one, or remove the key")
