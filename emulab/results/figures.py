"""Figures as the result file spells them."""

import statistics
from collections.abc import Sequence

SAMPLES_FOR_P99 = 100


def us(seconds: float) -> float:
    return round(seconds * 1e6, 3)


def gbps(size: float, seconds: float) -> float | None:
    return round(size * 8 / seconds / 1e9, 4) if seconds > 0 else None


def p99(values: Sequence[float]) -> float | None:
    if len(values) < SAMPLES_FOR_P99:
        return None
    return round(statistics.quantiles(values, n=100, method="inclusive")[-1], 3)
