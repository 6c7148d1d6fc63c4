"""Pairs, time and dollars before a run: what `evx experiment plan` says."""

import math
import statistics

import attrs

from evx.core.errors import EvxError
from evx.core.kit.output import dollars, duration, points
from evx.core.trial import Status
from evx.plugins.experiments.result import Result
from evx.plugins.statistics import power

_DECLARATIONS = {"sequential": "design: sequential", "betting": "interval: betting", "hoeffding": "the default"}


@attrs.frozen(kw_only=True)
class Assumptions:
    baseline: float
    effect: float | None = None
    effect_from_pilot: bool = False
    covariance: float = 0  # Of a pair's outcomes, from tasks of unequal difficulty.
    power: float = 0.8
    tasks: int = 1
    cost_per_trial: float | None = None
    seconds_per_trial: float | None = None
    concurrency: int = 2
    budget_usd: float | None = None
    scripted: bool = False  # They come from a scripted pilot.


@attrs.frozen(kw_only=True)
class Option:
    """Its figures are null when no effect was stated, or when no run may be long enough."""

    rule: str
    pairs: int | None = None  # To declare, over all tasks.
    repetitions: int | None = None
    expected_pairs: float | None = None
    expected_cost_usd: float | None = None
    max_cost_usd: float | None = None
    expected_seconds: float | None = None
    smallest_effect: float | None = None  # That the budget can show.


@attrs.frozen(kw_only=True)
class Forecast:
    assumptions: Assumptions
    budget_pairs: int | None
    options: tuple[Option, ...]


def from_pilot(result: Result) -> Assumptions:
    tasks = [task for task in result.tasks if task.pairs]
    if not tasks:
        raise EvxError("pilot_empty", "No pair of the pilot was measured.", fix="Mend it, or state --baseline.")
    before, after = ([getattr(task, name) / task.pairs for task in tasks] for name in ("baseline", "candidate"))
    rows = [row for row in result.trials if row.verdict in (Status.PASSED, Status.FAILED)]
    costs = [row.usage.cost_usd for row in rows if row.usage.cost_usd is not None]
    return Assumptions(
        baseline=statistics.fmean(before),
        effect=statistics.fmean(after) - statistics.fmean(before) or None,
        effect_from_pilot=True,
        covariance=max(0.0, statistics.covariance(before, after) * (1 - 1 / len(tasks))) if tasks[1:] else 0,
        tasks=len(result.tasks),
        cost_per_trial=statistics.fmean(costs) if costs else None,
        seconds_per_trial=statistics.fmean(row.seconds or 0 for row in rows),
        concurrency=result.manifest.limits.concurrency,
        scripted=result.scripted,
    )


def forecast(given: Assumptions) -> Forecast:
    if given.effect is None and given.budget_usd is None:
        raise EvxError("usage", "State the change that matters with --effect or --candidate, or a --budget.")
    if given.effect is not None and not (given.effect and -1e-9 <= given.baseline + given.effect <= 1 + 1e-9):
        span = f"between {-given.baseline:.3g} and {1 - given.baseline:.3g}"
        message = f"From a pass rate of {given.baseline:.3g}, the effect must be {span}, and not zero."
        raise EvxError("usage", message)
    affordable = None
    if given.budget_usd is not None:
        if not given.cost_per_trial:
            raise EvxError("price_unknown", "A budget needs the cost of a trial.", fix="Add --cost-per-trial.")
        affordable = int(min(power.MAX_PAIRS, given.budget_usd / (2 * given.cost_per_trial) + 1e-9))
        affordable -= affordable % given.tasks
    options = tuple(_option(rule, given, affordable) for rule in _DECLARATIONS)
    return Forecast(assumptions=given, budget_pairs=affordable, options=options)


def _option(rule: str, given: Assumptions, affordable: int | None) -> Option:
    option = Option(rule=rule)
    if affordable is not None:
        sign = -1 if (given.effect or 0) < 0 or given.baseline == 1 else 1
        smallest = power.smallest_effect(rule, given.baseline, affordable, given.power, given.covariance, sign)
        option = attrs.evolve(option, smallest_effect=smallest)
    odds = power.Odds.of(given.baseline, min(1, max(0, given.baseline + (given.effect or 0))), given.covariance)
    if given.effect is None or not (need := power.need(rule, odds, given.power)):
        return option
    repetitions = max(2, math.ceil(need.pairs / given.tasks))
    pairs = repetitions * given.tasks
    expected = min(pairs, need.expected + (given.tasks - 1) / 2) if rule == "sequential" else pairs
    cost, seconds = given.cost_per_trial, given.seconds_per_trial
    return attrs.evolve(
        option,
        pairs=pairs,
        repetitions=repetitions,
        expected_pairs=round(expected, 1),
        expected_cost_usd=cost and round(2 * expected * cost, 4),
        max_cost_usd=cost and round(2 * pairs * cost, 4),
        expected_seconds=seconds and round(2 * expected * seconds / given.concurrency, 1),
    )


def describe(found: Forecast) -> str:
    given, lines = found.assumptions, []
    start = f"from a pass rate of {given.baseline:.0%}, with a chance of {given.power:.0%}"
    if given.effect is not None:
        lines += [f"To show {points(given.effect)} points {start}:"]
        lines += [f"  {_DECLARATIONS[option.rule]:20}{_price(option)}" for option in found.options]
    if given.budget_usd is not None:
        lines += [
            f"{dollars(given.budget_usd)} buys {found.budget_pairs:,} pairs. The smallest change they show {start}:"
        ]
        for option in found.options:
            change = "none" if option.smallest_effect is None else f"{points(round(option.smallest_effect, 2))} points"
            lines.append(f"  {_DECLARATIONS[option.rule]:20}{change}")
    if given.effect is not None and given.effect_from_pilot:
        lines.append("That change is the pilot's own, and may be luck. State the one that matters with --effect.")
    if given.tasks > 1:
        lines.append(
            f"This takes the change to be the same in all {given.tasks:,} tasks. An uneven one needs more tasks."
        )
    return "\n".join(lines + ["The pilot was scripted."] * given.scripted)


def _price(option: Option) -> str:
    if option.repetitions is None or option.expected_pairs is None:
        return f"over {power.MAX_PAIRS:,} pairs"
    parts = [f"about {option.expected_pairs:,.0f} pairs" if option.rule == "sequential" else f"{option.pairs:,} pairs"]
    parts += [dollars(option.expected_cost_usd)] if option.expected_cost_usd else []
    parts += [duration(option.expected_seconds)] if option.expected_seconds else []
    return f"repetitions: {option.repetitions:<6}{', '.join(parts)}"
