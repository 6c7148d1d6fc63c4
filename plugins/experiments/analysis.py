"""All that follows from a result's trials. Validation computes it again."""

import collections
from collections.abc import Callable, Sequence

import attrs

from evx.core.trace import Usage
from evx.core.trial import Status
from evx.plugins.experiments.manifest import VARIANTS, Manifest
from evx.plugins.experiments.rows import TrialRow
from evx.plugins.statistics.paired import Comparison, compare
from evx.plugins.statistics.repeats import Estimate, Repeats, paired_difference, repeats

RowPair = tuple[TrialRow, TrialRow]  # The baseline's, then the candidate's.
_MEASURES: dict[str, Callable[[TrialRow], float | None]] = {
    "costUsd": lambda row: row.usage.cost_usd,
    "tokens": lambda row: row.usage.tokens,
    "seconds": lambda row: row.seconds,
}


@attrs.frozen(kw_only=True)
class Totals:
    passed: int
    failed: int
    errored: int
    skipped: int
    usage: Usage  # Of every try. A figure that one of them lacks is null.
    repeats: tuple[Repeats, ...] = ()  # Of the pairs that count.


@attrs.frozen(kw_only=True)
class TaskTotals:
    id: str
    pairs: int  # Those that count. The next two are the passes among them.
    baseline: int
    candidate: int


@attrs.frozen(kw_only=True)
class Reach:
    watched: int  # Trials whose model requests were seen.
    reached: int  # Those in which the model was shown the candidate's new text.


@attrs.frozen(kw_only=True)
class Treatment:
    baseline: Reach
    candidate: Reach
    control_saw_it: bool


@attrs.frozen(kw_only=True)
class Analysis:
    comparison: Comparison
    variants: dict[str, Totals]
    differences: dict[str, Estimate] = attrs.Factory(dict)  # Candidate minus baseline, for one trial.
    treatment: Treatment | None = None
    tasks: tuple[TaskTotals, ...]


def analyse(rows: Sequence[TrialRow], tasks: Sequence[str], manifest: Manifest) -> Analysis:
    """`rows` are in planned order."""
    pairs = [(a, b) if a.variant == "baseline" else (b, a) for a, b in zip(rows[::2], rows[1::2], strict=True)]
    outcomes = [_outcome(pair) for pair in pairs]
    comparison = compare([outcomes[at : at + len(tasks)] for at in range(0, len(pairs), len(tasks))], manifest.rule)
    whole, similar = comparison.status != "incomplete", manifest.rule.similar_tasks
    counted = pairs[: comparison.pairs] if whole else pairs
    by_task = [[pair for pair in counted[index :: len(tasks)] if _outcome(pair)] for index in range(len(tasks))]
    passes = {
        name: [sum(pair[side].verdict is Status.PASSED for pair in own) for own in by_task]
        for side, name in enumerate(VARIANTS)
    }
    return Analysis(
        comparison=comparison,
        variants={
            name: _totals(rows, name, repeats(passes[name], len(by_task[0]), similar_tasks=similar) if whole else ())
            for name in VARIANTS
        },
        differences=_differences(by_task, similar) if whole else {},
        treatment=_treatment(rows),
        tasks=tuple(
            TaskTotals(id=id, pairs=len(own), baseline=before, candidate=after)
            for id, own, before, after in zip(tasks, by_task, *passes.values(), strict=True)
        ),
    )


def _outcome(pair: RowPair) -> tuple[bool, bool] | None:
    if any(row.verdict not in (Status.PASSED, Status.FAILED) for row in pair):
        return None
    return pair[0].verdict is Status.PASSED, pair[1].verdict is Status.PASSED


def _totals(rows: Sequence[TrialRow], variant: str, repeats: tuple[Repeats, ...]) -> Totals:
    own = [row for row in rows if row.variant == variant]
    counts = collections.Counter(row.verdict for row in own)
    usage = Usage.total(each.usage for row in own for each in (*row.earlier_tries, row) if each.ending.started)
    return Totals(**{status.value: counts[status] for status in Status}, usage=usage, repeats=repeats)


def _differences(by_task: Sequence[Sequence[RowPair]], similar_tasks: bool) -> dict[str, Estimate]:
    """A measure that any trial lacks is left out: it goes missing mostly for the trials that ran longest."""
    found = {}
    for name, measure in _MEASURES.items():
        if all(measure(row) is not None for own in by_task for pair in own for row in pair):
            changes = [[(measure(after) or 0) - (measure(before) or 0) for before, after in own] for own in by_task]
            found[name] = paired_difference(changes, similar_tasks=similar_tasks)
    return found


def _treatment(rows: Sequence[TrialRow]) -> Treatment | None:
    seen = [[row.treated for row in rows if row.variant == name and row.treated is not None] for name in VARIANTS]
    baseline, candidate = (Reach(watched=len(each), reached=sum(each)) for each in seen)
    return Treatment(baseline=baseline, candidate=candidate, control_saw_it=baseline.reached > 0) if any(seen) else None
