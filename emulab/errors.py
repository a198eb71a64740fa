"""The errors that users see as messages, never as tracebacks."""

import difflib
from collections.abc import Collection, Iterable

_MAX_LISTED = 40


class BadInput(Exception):
    """Input or a prerequisite is wrong, and nothing was started. Holds one line for each fault."""

    def __init__(self, *problems: str) -> None:
        super().__init__("\n".join(problems))
        self.problems = problems


class LabError(Exception):
    """A part of a lab did not start, or died."""


def suggest(word: str, known: Iterable[str]) -> str:
    """Return the end of a message about an unknown word: the nearest known one, or all of them."""
    choices = list(known)
    if nearest := difflib.get_close_matches(word.lower(), choices, n=1, cutoff=0.7):
        return f"did you mean {nearest[0]}?"
    more = f" and {len(choices) - _MAX_LISTED:,} more" if choices[_MAX_LISTED:] else ""
    return f"choose from {', '.join(choices[:_MAX_LISTED])}{more}" if choices else "there are none"


def spelled_as(word: str, known: Collection[str]) -> str | None:
    """Return the known word that this one is, in whatever letter case."""
    if word in known:
        return word
    alike = [each for each in known if each.lower() == word.lower()]
    return alike[0] if len(alike) == 1 else None
