"""Paired pass-or-fail outcomes: the effect, its intervals, the exact test, and when a sequential design may stop."""

import math
from collections.abc import Sequence
from typing import Literal

import attrs

from evx.plugins.statistics import betting
from evx.plugins.statistics.betting import ALPHA, Counts, Interval, Pair
from evx.plugins.statistics.means import across_tasks

Round = Sequence[Pair | None]  # One pair for each task. None where a trial was not measured.
Stop = Literal["improved", "regressed", "within_margin"]
# Student's interval is not anytime-valid. In simulations this level keeps its false alarms under 5% over all looks.
_LOOKED_AT_OFTEN = 0.005


@attrs.frozen(kw_only=True)
class Rule:
    """How to decide, declared before the run."""

    interval: Literal["hoeffding", "betting", "sequential"] = "hoeffding"
    margin: float | None = None
    similar_tasks: bool = True  # Conclude about tasks like these, not only about these.


@attrs.frozen(kw_only=True)
class Comparison:
    """The figures after `rule` are None when the status is `incomplete`."""

    status: Literal["improved", "regressed", "inconclusive", "incomplete"]
    pairs: int  # Those that count, in which both trials were measured.
    rule: Literal["hoeffding", "betting", "sequential"] = "hoeffding"
    effect: float | None = None
    hoeffding: tuple[float, ...] | None = None
    betting: tuple[float, ...] | None = None
    interval: tuple[float, ...] | None = None  # The one that the status is read from.
    discordant_p: float | None = None
    within_margin: bool | None = None
    stopped_early: bool = False
    descriptive: tuple[str, ...] = ()  # The figures that hold only for a number of pairs fixed in advance.


class Evidence:
    """Whole rounds, taken in their planned order."""

    def __init__(self, rule: Rule) -> None:
        self.rule = rule
        self.rounds = 0
        self.counts = Counts()
        self._by_task: list[int] = []

    def add(self, pairs: Sequence[Pair]) -> None:
        self.rounds += 1
        self.counts = self.counts.plus(pairs)
        sums = self._by_task or [0] * len(pairs)
        self._by_task = [total + after - before for total, (before, after) in zip(sums, pairs, strict=True)]

    def stop(self) -> Stop | None:
        """What a sequential design can say by now. Agrees with `interval`, without the cost of finding its ends."""
        if self.rule.interval != "sequential":
            return None
        if self._above(0, 1):
            return "improved"
        if self._above(0, -1):
            return "regressed"
        margin = self.rule.margin
        return "within_margin" if margin and self._above(-margin, 1) and self._above(-margin, -1) else None

    def interval(self) -> Interval:
        if self.rule.interval == "hoeffding":
            return self._widened(hoeffding(self.counts))
        return self._widened(betting.interval(self.counts, anytime=self.rule.interval == "sequential"))

    def _above(self, bound: float, sign: int) -> bool:
        if not betting.exceeds(self.counts if sign > 0 else self.counts.mirrored, bound, anytime=True):
            return False
        return min(sign * end for end in self._widened((self.counts.effect,) * 2)) > bound

    def _widened(self, within: Interval) -> Interval:
        effects = [total / self.rounds for total in self._by_task] if self.rule.similar_tasks else []
        return across_tasks(within, effects, (-1, 1), _LOOKED_AT_OFTEN if self.rule.interval == "sequential" else ALPHA)


def compare(rounds: Sequence[Round], rule: Rule) -> Comparison:
    """Pairs may go missing for reasons that depend on the outcome, so nothing is inferred past a missing one."""
    evidence = Evidence(rule)
    for pairs in rounds:
        if None in pairs:
            measured = sum(pair is not None for pairs in rounds for pair in pairs)
            return Comparison(status="incomplete", pairs=measured, rule=rule.interval)
        evidence.add([pair for pair in pairs if pair])
        if evidence.stop():
            break
    counts, (low, high) = evidence.counts, evidence.interval()
    return Comparison(
        status="improved" if low > 0 else "regressed" if high < 0 else "inconclusive",
        pairs=counts.pairs,
        rule=rule.interval,
        effect=counts.effect,
        hoeffding=hoeffding(counts),
        betting=betting.interval(counts, anytime=False),
        interval=(low, high),
        discordant_p=discordant_p(counts.gains, counts.losses),
        within_margin=None if rule.margin is None else -rule.margin < low and high < rule.margin,
        stopped_early=evidence.rounds < len(rounds),
        descriptive=("hoeffding", "betting", "discordantP") if rule.interval == "sequential" else (),
    )


def hoeffding(counts: Counts) -> Interval:
    """A 95% interval for the mean of independent differences that lie between -1 and 1."""
    radius = math.sqrt(2 * math.log(2 / ALPHA) / counts.pairs)
    return max(-1.0, counts.effect - radius), min(1.0, counts.effect + radius)


def discordant_p(gains: int, losses: int) -> float:
    """The two-sided chance of so uneven a split, if a pair that differs is as likely to go either way."""
    count = gains + losses
    tail = ways = 1
    for chosen in range(min(gains, losses)):
        ways = ways * (count - chosen) // (chosen + 1)
        tail += ways
    return min(1.0, 2 * tail / (1 << count))
