"""Whether a pass rate fell between two separate runs."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from evx.plugins.statistics.betting import ALPHA, Interval

_NEGLIGIBLE = 1e-40


class Rate(NamedTuple):
    passed: int
    trials: int


def drop_p(tasks: Sequence[tuple[Rate, Rate]]) -> float:
    """The exact chance of so few passes in the second run, if each task is as hard as before.

    Each task is compared with itself, so unequal difficulty does no harm. For one task this is Fisher's test.
    """
    chances = {0: 1.0}
    for base, head in tasks:
        own = _hypergeometric(base.trials, head.trials, base.passed + head.passed)
        summed: dict[int, float] = {}
        for total, chance in chances.items():
            for passed, share in own.items():
                summed[total + passed] = summed.get(total + passed, 0) + chance * share
        chances = {total: chance for total, chance in summed.items() if chance > _NEGLIGIBLE}
    seen = sum(head.passed for _, head in tasks)
    return min(1.0, math.fsum(chance for total, chance in chances.items() if total <= seen))


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusted so that the chance of any false alarm among them stays within the level."""
    adjusted, highest = [1.0] * len(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        adjusted[index] = highest = max(highest, min(1.0, p_values[index] * (len(p_values) - rank)))
    return adjusted


def change_interval(base: tuple[float, float], head: tuple[float, float]) -> Interval:
    """Newcombe's 95% interval for the second rate minus the first, each given as passes and trials."""
    before, after = base[0] / base[1], head[0] / head[1]
    (base_low, base_high), (head_low, head_high) = wilson(*base), wilson(*head)
    change = after - before
    return change - math.hypot(after - head_low, base_high - before), change + math.hypot(
        head_high - after, before - base_low
    )


def wilson(passed: float, trials: float) -> Interval:
    z = statistics.NormalDist().inv_cdf(1 - ALPHA / 2)
    centre, radius = passed + z * z / 2, z * math.sqrt(passed * (trials - passed) / trials + z * z / 4)
    return max(0.0, (centre - radius) / (trials + z * z)), min(1.0, (centre + radius) / (trials + z * z))


def log_choose(total: int, chosen: int) -> float:
    return math.lgamma(total + 1) - math.lgamma(chosen + 1) - math.lgamma(total - chosen + 1)


def _hypergeometric(first: int, second: int, passes: int) -> dict[int, float]:
    """How many of the passes fall in the second run."""
    whole = log_choose(first + second, passes)
    counts = range(max(0, passes - first), min(second, passes) + 1)
    shares = {
        count: math.exp(log_choose(second, count) + log_choose(first, passes - count) - whole) for count in counts
    }
    return {count: share for count, share in shares.items() if share > _NEGLIGIBLE}
