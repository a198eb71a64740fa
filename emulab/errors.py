"""The errors that users see as messages, never as tracebacks."""

import difflib
from collections.abc import Iterable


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
    return f"choose from {', '.join(choices)}" if choices else "there are none"
