"""Paired pass-or-fail outcomes: the effect, its interval and the exact test."""

import math
from collections.abc import Sequence
from typing import Literal

import attrs

ALPHA = 0.05
Pair = tuple[bool, bool]  # Whether the baseline passed, and whether the candidate did.


@attrs.frozen(kw_only=True)
class Comparison:
    """Every figure but `pairs` is None when the status is `incomplete`."""

    status: Literal["improved", "regressed", "inconclusive", "incomplete"]
    pairs: int  # Those in which both trials were measured.
    effect: float | None = None
    hoeffding: tuple[float, ...] | None = None
    interval: tuple[float, ...] | None = None  # The one that the status is read from.
    discordant_p: float | None = None


def compare(pairs: Sequence[Pair], planned: int) -> Comparison:
    """Pairs go missing for reasons that may depend on the outcome, so nothing is inferred unless all are there."""
    if len(pairs) < planned:
        return Comparison(status="incomplete", pairs=len(pairs))
    gains, losses = pairs.count((False, True)), pairs.count((True, False))
    effect = (gains - losses) / len(pairs)
    low, high = interval = hoeffding(effect, len(pairs))
    return Comparison(
        status="improved" if low > 0 else "regressed" if high < 0 else "inconclusive",
        pairs=len(pairs),
        effect=effect,
        hoeffding=interval,
        interval=interval,
        discordant_p=discordant_p(gains, losses),
    )


def hoeffding(effect: float, pairs: int) -> tuple[float, float]:
    """A 95% interval for the mean of independent differences that lie between -1 and 1."""
    radius = math.sqrt(2 * math.log(2 / ALPHA) / pairs)
    return max(-1.0, effect - radius), min(1.0, effect + radius)


def discordant_p(gains: int, losses: int) -> float:
    """The two-sided chance of so uneven a split, if a pair that differs is as likely to go either way."""
    count = gains + losses
    tail = ways = 1
    for chosen in range(min(gains, losses)):
        ways = ways * (count - chosen) // (chosen + 1)
        tail += ways
    return min(1.0, 2 * tail / (1 << count))
