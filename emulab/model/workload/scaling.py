"""How a job shrinks.

Delays do not shrink, so a smaller job first has fewer operations, and only then smaller ones.
"""

import math

FEWEST_OVERLAPPED = 8  # with fewer, the last one, which nothing hides, would weigh too much


def shrunk(size: float, scale: float) -> int:
    return max(round(size * scale), 1 if size else 0)


def pieces(count: float, scale: float, fewest: int = 1) -> int:
    """Return how many operations stand for `count` that follow each other."""
    return min(math.ceil(count), max(math.ceil(count * scale), fewest))
