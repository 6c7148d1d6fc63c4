"""The figures of one cell of the matrix."""

import collections
import math
from collections.abc import Callable, Iterable, Sequence

import attrs

from evx.core.kit.report import Row
from evx.core.trial import Status
from evx.plugins.statistics.drops import wilson
from evx.plugins.statistics.means import across_tasks


@attrs.frozen
class Share:
    count: int
    total: int

    @property
    def rate(self) -> float:
        return self.count / self.total if self.total else 0

    def __str__(self) -> str:
        return f"{self.count:,}/{self.total:,}"


@attrs.frozen(kw_only=True)
class Cell:
    """Errored and skipped trials stay in the total and never pass. With any of them there is no interval."""

    agent: str
    column: str
    passed: Share
    errored: int
    skipped: int
    interval: tuple[float, ...] | None
    tries: int  # The most of any task.
    any_passed: Share  # Tasks, so pass@k for k tries.
    all_passed: Share
    levels: dict[str, Share]
    funnel: dict[str, Share]
    score: float | None  # This and the next three are means for a trial, and None unless every trial has one.
    cost_usd: float | None
    tokens: float | None
    seconds: float | None
    traced: Share  # Trials whose calls to the product are known. The next two count those calls.
    failed_calls: Share
    repeated_calls: int

    @property
    def name(self) -> str:
        return " · ".join(filter(None, (self.agent, self.column)))


def grouped(rows: Iterable[Row], key: Callable[[Row], str]) -> dict[str, list[Row]]:
    groups = collections.defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return dict(groups)


def by_cell(rows: Iterable[Row]) -> dict[tuple[str, str], list[Row]]:
    return {
        (agent, column): own
        for agent, line in grouped(rows, lambda row: row.agent).items()
        for column, own in grouped(line, lambda row: row.column).items()
    }


def passes(rows: Iterable[Row]) -> Share:
    return _share(row.verdict is Status.PASSED for row in rows if not row.spare)


def cell_of(every: Sequence[Row]) -> Cell:
    rows = [row for row in every if not row.spare]
    counts = collections.Counter(row.verdict for row in rows)
    tasks = [passes(own) for own in grouped(rows, lambda row: row.task).values()]
    ran = [row for row in rows if row.verdict is not Status.SKIPPED]
    starts = list({(row.run_id, row.slot_id): row for row in ran}.values())  # One start may have done several tasks.
    calls = [row.calls for row in starts if row.calls is not None]

    def mean(values: Sequence[float | None]) -> float | None:
        return math.fsum(each or 0 for each in values) / len(ran) if values and None not in values else None

    return Cell(
        agent=every[0].agent,
        column=every[0].column,
        passed=passes(rows),
        errored=counts[Status.ERRORED],
        skipped=counts[Status.SKIPPED],
        interval=_interval(tasks) if rows and not counts[Status.ERRORED] + counts[Status.SKIPPED] else None,
        tries=max((task.total for task in tasks), default=0),
        any_passed=_share(task.count > 0 for task in tasks),
        all_passed=_share(task.count == task.total for task in tasks),
        levels={name: passes(own) for name, own in sorted(grouped(rows, lambda row: row.difficulty).items()) if name},
        funnel={
            step: _share(row.funnel[step] for row in starts if step in row.funnel)
            for step in dict.fromkeys(step for row in starts for step in row.funnel)
        },
        score=mean([row.score for row in ran]),
        cost_usd=mean([row.usage.cost_usd for row in starts]),
        tokens=mean([row.usage.tokens for row in starts]),
        seconds=mean([row.seconds for row in starts]),
        traced=Share(len(calls), len(starts)),
        failed_calls=_share(call.failed for own in calls for call in own),
        repeated_calls=sum(len(own) - len({call.operation for call in own}) for own in calls),
    )


def _share(flags: Iterable[bool]) -> Share:
    found = list(flags)
    return Share(sum(found), len(found))


def _interval(tasks: Sequence[Share]) -> tuple[float, float]:
    """Wilson's 95% interval. Tries of one task are alike, so with repeats it also covers how tasks disagree."""
    total = sum(task.total for task in tasks)
    within = wilson(sum(task.count for task in tasks), total)
    return across_tasks(within, [task.rate for task in tasks], (0, 1)) if total > len(tasks) else within
