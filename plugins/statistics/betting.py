"""Intervals by betting on pairs, after Waudby-Smith and Ramdas (2023).

To test "the effect is at most m", stake part of your wealth on each pair's difference being above m. If the claim is
true the bet is at best fair, so wealth reaches 40 with a chance of at most 1 in 40, however long you play (Ville's
inequality). The same holds over tasks of unequal effect, provided wealth is read only after whole rounds of them: the
geometric mean of the tasks' expected returns is at most their arithmetic mean.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from evx.plugins.statistics.search import edge

ALPHA = 0.05
Interval = tuple[float, float]
Pair = tuple[bool, bool]  # Whether the baseline passed, and whether the candidate did.

_GOAL = math.log(2 / ALPHA)
# The share of wealth staked, and the share of the first wealth given to that stake. Small stakes find small effects.
_STAKES = ((0.05, 0.03), (0.12, 0.05), (0.25, 0.10), (0.4, 0.15), (0.55, 0.22), (0.7, 0.22), (0.85, 0.18), (0.97, 0.05))
_USUAL_VARIANCE = 0.36  # Of a pair's difference. It tunes the fixed bet; the interval is valid at any variance.


class Counts(NamedTuple):
    gains: int = 0
    losses: int = 0
    ties: int = 0

    def plus(self, pairs: Iterable[Pair]) -> "Counts":
        differences = [candidate - baseline for baseline, candidate in pairs]
        return Counts(
            self.gains + differences.count(1), self.losses + differences.count(-1), self.ties + differences.count(0)
        )

    @property
    def pairs(self) -> int:
        return self.gains + self.losses + self.ties

    @property
    def effect(self) -> float:
        return (self.gains - self.losses) / self.pairs

    @property
    def mirrored(self) -> "Counts":
        return Counts(self.losses, self.gains, self.ties)


def exceeds(counts: Counts, bound: float, *, anytime: bool) -> bool:
    """Whether the pairs show an effect above the bound. Unless `anytime`, their number was fixed in advance."""
    if not counts.pairs or counts.effect <= bound:
        return False
    if bound <= -1:
        return True
    stakes: Sequence[tuple[float, float]] = _STAKES
    if not anytime:
        stakes = [(min(0.9, (1 + bound) * math.sqrt(2 * _GOAL / (counts.pairs * _USUAL_VARIANCE))), 1)]
    wealth = 0.0
    for stake, weight in stakes:
        unit = stake / (1 + bound)
        growth = counts.gains * math.log1p(unit * (1 - bound)) + counts.losses * math.log1p(-stake)
        wealth += weight * math.exp(min(700, growth + counts.ties * math.log1p(-unit * bound) - _GOAL))
    return wealth >= 1


def interval(counts: Counts, *, anytime: bool) -> Interval:
    def lower(counts: Counts) -> float:
        return edge(lambda bound: not exceeds(counts, bound, anytime=anytime), counts.effect, -1)

    return lower(counts), -lower(counts.mirrored)
