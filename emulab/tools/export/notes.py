"""What the equipment cannot express, and the rounding that finds it."""

import math
from dataclasses import dataclass, field

CAUTION = "This configuration was not run on hardware. Review it before you apply it."


def printable(text: str) -> str:
    """Escape what could end a comment's line or steer a terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


@dataclass
class Notes:
    """Each names a key of the scenario. One that many ports share is kept once."""

    _lines: dict[str, None] = field(default_factory=dict)

    def add(self, key: str, text: str) -> None:
        self._lines[printable(f"{key}: {text}")] = None

    @property
    def lines(self) -> list[str]:
        return sorted(self._lines)

    def fit(self, key: str, value: float, target: str, unit: str, least: int, most: int) -> int:
        """Return the nearest whole number that `target` takes, and note any difference."""
        fitted = min(max(round(value), least), most)
        if not math.isclose(fitted, value):
            self.add(
                key,
                f"{value:,.10g}{unit} is exported as {fitted:,}{unit}; {target} is a whole number "
                f"from {least:,} to {most:,}",
            )
        return fitted


def header(*lines: str) -> list[str]:
    """Return the comment that opens a shell file."""
    return [f"# {printable(line)}" for line in (*lines, CAUTION)]
