"""Figures as the result file spells them."""

import statistics
from collections.abc import Sequence

from emulab.results import format as fmt

SAMPLES_FOR_P99 = 100


def us(seconds: float) -> float:
    return round(seconds * 1e6, 3)


def gbps(size: float, seconds: float) -> float | None:
    return round(size * 8 / seconds / 1e9, 4) if seconds > 0 else None


def p99(values: Sequence[float]) -> float | None:
    if len(values) < SAMPLES_FOR_P99:
        return None
    return round(statistics.quantiles(values, n=100, method="inclusive")[-1], 3)


def jitter(times_us: Sequence[float]) -> fmt.Jitter | None:
    if not times_us:
        return None
    return fmt.Jitter(
        count=len(times_us),
        median_us=round(statistics.median(times_us), 3),
        worst_us=max(times_us),
        spread_us=round(max(times_us) - min(times_us), 3),
        p99_us=p99(times_us),
    )
