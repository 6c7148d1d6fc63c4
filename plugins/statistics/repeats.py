"""What several tries of a task give: pass@k, that one of k passes, and pass^k, that all k do."""

import math
import statistics
from collections.abc import Sequence

import attrs

from evx.plugins.statistics.betting import ALPHA
from evx.plugins.statistics.means import across_tasks, mean_interval
from evx.plugins.statistics.search import edge


@attrs.frozen(kw_only=True)
class Estimate:
    value: float
    interval: tuple[float, ...] | None


@attrs.frozen(kw_only=True)
class Repeats:
    k: int
    pass_at_k: Estimate
    pass_hat_k: Estimate


def repeats(passes: Sequence[int], tries: int, *, similar_tasks: bool) -> tuple[Repeats, ...]:
    """`passes` has a count for each task, out of `tries`. The estimates are unbiased."""

    def estimate(by_task: list[float], k: int) -> Estimate:
        value = statistics.fmean(by_task)
        within = _chernoff(value, len(passes) * (tries // k))
        return Estimate(value=value, interval=across_tasks(within, by_task if similar_tasks else (), (0, 1)))

    return tuple(
        Repeats(
            k=k,
            pass_at_k=estimate([1 - math.comb(tries - count, k) / math.comb(tries, k) for count in passes], k),
            pass_hat_k=estimate([math.comb(count, k) / math.comb(tries, k) for count in passes], k),
        )
        for k in (1, 2, 3, 5, 10)
        if k <= tries
    )


def paired_difference(by_task: Sequence[Sequence[float]], *, similar_tasks: bool) -> Estimate:
    """The mean of candidate minus baseline, from each task's differences."""
    values = [value for task in by_task for value in task]
    means = [statistics.fmean(task) for task in by_task] if similar_tasks else []
    interval = across_tasks(mean_interval(values), means) if values[1:] else None
    return Estimate(value=statistics.fmean(values), interval=interval)


def _chernoff(share: float, groups: int) -> tuple[float, float]:
    """Hoeffding (1963) shows that an average over all k-subsets is bounded like one over disjoint groups of k."""

    def plausible(true: float) -> bool:
        parts = ((share, true), (1 - share, 1 - true))
        divergence = sum(
            seen * math.log(seen / expected) if expected else math.inf for seen, expected in parts if seen > 0
        )
        return groups * divergence < math.log(2 / ALPHA)

    return edge(plausible, share, 0), edge(plausible, share, 1)
