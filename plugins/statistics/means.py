"""Student's interval for a mean. Approximate, unlike the intervals for pass rates."""

import functools
import math
import statistics
from collections.abc import Sequence

from evx.plugins.statistics.betting import ALPHA, Interval
from evx.plugins.statistics.search import edge


def mean_interval(values: Sequence[float], alpha: float = ALPHA) -> Interval:
    """Needs two values."""
    mean = statistics.fmean(values)
    variance = math.fsum((value - mean) ** 2 for value in values) / (len(values) - 1)
    radius = t_quantile(len(values) - 1, alpha) * math.sqrt(variance / len(values))
    return mean - radius, mean + radius


def across_tasks(
    within: Interval, by_task: Sequence[float], limits: Interval = (-math.inf, math.inf), alpha: float = ALPHA
) -> Interval:
    """Widen an interval to cover how much the tasks disagree. More trials of the same tasks cannot narrow that part."""
    if len(by_task) < 2:
        return within
    low, high = mean_interval(by_task, alpha)
    return max(limits[0], min(low, within[0])), min(limits[1], max(high, within[1]))


@functools.cache
def t_quantile(freedom: int, alpha: float = ALPHA) -> float:
    """The two-sided point. SciPy has it too, but would double a run's memory and start-up time."""
    angle = edge(lambda angle: _central(angle, freedom) < 1 - alpha, 0, math.pi / 2)
    return math.sqrt(freedom) * math.tan(angle)


def _central(angle: float, freedom: int) -> float:
    """P(|t| < sqrt(freedom) * tan(angle)), by Abramowitz and Stegun 26.7.3 and 26.7.4."""
    odd, cosine = freedom % 2, math.cos(angle)
    term, series = cosine if odd else 1.0, 0.0
    for power in range(odd, freedom - 1, 2):
        series += term
        term *= cosine * cosine * (power + 1) / (power + 2)
    return 2 / math.pi * (angle + math.sin(angle) * series) if odd else math.sin(angle) * series
