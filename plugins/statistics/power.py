"""How many pairs each rule needs, computed with the rules themselves."""

import bisect
import functools
import math
import random
import statistics
from collections.abc import Iterator
from typing import NamedTuple

from evx.plugins.statistics.betting import Counts, exceeds
from evx.plugins.statistics.drops import log_choose
from evx.plugins.statistics.paired import hoeffding
from evx.plugins.statistics.search import edge

MAX_PAIRS = 10_000
_SIMULATED_STEPS = 600_000


class Odds(NamedTuple):
    """The chances that a pair differs in the direction of the effect, and against it."""

    gain: float
    loss: float

    @classmethod
    def of(cls, baseline: float, candidate: float, covariance: float = 0) -> "Odds":
        """`covariance` is that of a pair's two outcomes, which tasks of unequal difficulty make positive."""
        low, high = sorted((baseline, candidate))
        loss = max(0.0, low * (1 - high) - covariance)
        return cls(loss + high - low, loss)


class Need(NamedTuple):
    pairs: int  # To declare.
    expected: float  # To pay for, on average.


def need(rule: str, odds: Odds, power: float) -> Need | None:
    """None when more pairs are needed than a run may have."""
    if rule == "sequential":
        stops = _stops(odds, MAX_PAIRS)
        cap = stops[math.ceil(power * len(stops)) - 1]
        return Need(cap, statistics.fmean(min(stop, cap) for stop in stops)) if cap <= MAX_PAIRS else None
    pairs = bisect.bisect_left(range(MAX_PAIRS + 1), True, 2, key=lambda pairs: chance(rule, odds, pairs) >= power)
    return Need(pairs, pairs) if pairs <= MAX_PAIRS else None


def smallest_effect(
    rule: str, baseline: float, pairs: int, power: float, covariance: float = 0, sign: int = 1
) -> float | None:
    """The least change in the direction of `sign` that so many pairs show. None when no change would do."""

    def seen(effect: float) -> bool:
        return chance(rule, Odds.of(baseline, baseline + effect, covariance), pairs) >= power

    largest = 1 - baseline if sign > 0 else -baseline
    return edge(lambda effect: not seen(effect), 0, largest, 9) if pairs >= 2 and largest and seen(largest) else None


def chance(rule: str, odds: Odds, pairs: int) -> float:
    """The rule's power. Exact for a fixed design, and simulated from a fixed seed for a sequential one."""
    if rule == "sequential":
        stops = _stops(odds, pairs)
        return bisect.bisect_right(stops, pairs) / len(stops)

    def shows(gains: int, losses: int) -> bool:
        counts = Counts(gains, losses, pairs - gains - losses)
        return hoeffding(counts)[0] > 0 if rule == "hoeffding" else exceeds(counts, 0, anytime=False)

    total = 0.0
    for losses, share in _binomial(pairs, odds.loss):
        least = bisect.bisect_left(range(pairs - losses + 1), True, key=functools.partial(shows, losses=losses))
        total += share * sum(
            part for gains, part in _binomial(pairs - losses, odds.gain / (1 - odds.loss)) if gains >= least
        )
    return total


def _binomial(count: int, share: float) -> Iterator[tuple[int, float]]:
    """The outcomes that are not negligible, with their chances."""
    if not 0 < share < 1:
        yield count if share > 0 else 0, 1.0
        return
    reach = 5 * math.sqrt(count * share * (1 - share)) + 3
    for hits in range(max(0, int(count * share - reach)), min(count, int(count * share + reach)) + 1):
        yield hits, math.exp(log_choose(count, hits) + hits * math.log(share) + (count - hits) * math.log1p(-share))


def _stops(odds: Odds, cap: int) -> list[int]:
    """After how many pairs simulated runs showed the effect, in order. One past the cap for a run that did not."""
    stops: list[int] = []
    draw, steps = random.Random(0).random, 0
    while len(stops) < 400 or (len(stops) < 4000 and steps < _SIMULATED_STEPS):
        gains = losses = pairs = 0
        goal = _gains_needed(0)
        while gains < goal and (pairs := pairs + 1) <= cap:
            if (drawn := draw()) < odds.gain:
                gains += 1
            elif drawn < odds.gain + odds.loss:
                goal = _gains_needed(losses := losses + 1)
        stops.append(pairs)
        steps += pairs
    return sorted(stops)


@functools.cache
def _gains_needed(losses: int) -> int:
    """Ties neither win nor lose a bet against no effect."""
    return bisect.bisect_left(
        range(2 * losses + 100), True, key=lambda gains: exceeds(Counts(gains, losses), 0, anytime=True)
    )
