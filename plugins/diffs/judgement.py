"""The decision, for two sets of cells from any source."""

from collections.abc import Mapping, Sequence
from typing import Literal

import attrs

from evx.core.errors import EvxError
from evx.plugins.statistics.betting import ALPHA
from evx.plugins.statistics.drops import Rate, change_interval, drop_p, holm

Outcome = Literal["regressed", "unmeasured", "inconclusive", "ok"]
EXIT_CODES: dict[Outcome, int] = {"regressed": 3, "unmeasured": 4, "inconclusive": 2, "ok": 0}  # The gravest first.


@attrs.frozen(kw_only=True)
class Cell:
    """One configuration in one run."""

    tasks: Mapping[str, Rate]  # Measured trials only.
    missing: str | None = None  # Why some of it was not measured.


@attrs.frozen(kw_only=True)
class Share:
    passed: int
    trials: int


@attrs.frozen(kw_only=True)
class Row:
    cell: str
    status: Outcome
    base: Share
    head: Share | None = None
    change: float | None = None
    interval: tuple[float, ...] | None = None
    p: float | None = None  # One-sided, and corrected for the number of cells.
    detail: str = ""


@attrs.frozen(kw_only=True)
class Diff:
    schema: Literal["evx.diff/v1"] = "evx.diff/v1"
    status: Outcome
    exit_code: int
    scripted: bool = False
    margin: float | None
    cells: tuple[Row, ...]
    notes: tuple[str, ...]


def refuse_changes(changes: Sequence[str], *, allowed: bool) -> None:
    """After a change to what is asked or how it is checked, a lower pass rate need not mean a worse product."""
    if changes and not allowed:
        message = "\n  ".join(["The runs do not measure the same thing:", *changes[:10]])
        fix = "Run BASE again, bring it up to date with `evx regrade`, or compare anyway with --allow-changes."
        raise EvxError("runs_differ", message, fix=fix, details={"differences": list(changes)})


def decide(base: Mapping[str, Cell], head: Mapping[str, Cell], margin: float | None, notes: Sequence[str] = ()) -> Diff:
    """A cell with a missing trial is not tested: trials do not go missing at random."""
    known = {name: cell for name, cell in base.items() if cell.tasks or cell.missing}
    gaps = {name: gap for name, cell in known.items() if (gap := _gap(cell, head.get(name)))}
    strata = {
        name: {id: (rate, head[name].tasks[id]) for id, rate in cell.tasks.items()}
        for name, cell in known.items()
        if name not in gaps
    }
    p_values = dict(zip(strata, holm([drop_p(list(tasks.values())) for tasks in strata.values()]), strict=True))
    rows = [
        Row(cell=name, status="unmeasured", base=_share(list(cell.tasks.values())), detail=gaps[name])
        if name in gaps
        else _row(name, strata[name], p_values[name], margin)
        for name, cell in known.items()
    ]
    notes = [
        *notes,
        *(
            f"{name} is only measured in HEAD, so it is not compared."
            for name in head
            if name not in known and head[name].tasks
        ),
    ]

    status: Outcome = next((each for each in EXIT_CODES if any(row.status == each for row in rows)), "unmeasured")
    return Diff(status=status, exit_code=EXIT_CODES[status], margin=margin, cells=tuple(rows), notes=tuple(notes))


def _gap(base: Cell, head: Cell | None) -> str | None:
    if base.missing:
        return f"In BASE: {base.missing}"
    if head is None:
        return "HEAD does not have it."
    absent = [id for id in base.tasks if id not in head.tasks]
    return head.missing or (f"HEAD does not have the tasks {', '.join(absent[:5])}." if absent else None)


def _row(name: str, tasks: Mapping[str, tuple[Rate, Rate]], p: float, margin: float | None) -> Row:
    before, after = ([pair[side] for pair in tasks.values()] for side in (0, 1))
    even_before, even_after = _evened(before), _evened(after)
    low, high = change_interval(even_before, even_after)
    changes = {id: new.passed / new.trials - old.passed / old.trials for id, (old, new) in tasks.items()}
    fell = [id for id in sorted(changes, key=changes.__getitem__) if changes[id] < 0][:5] if len(tasks) > 1 else []
    status: Outcome = "regressed" if p <= ALPHA else "inconclusive" if margin is not None and low <= -margin else "ok"
    return Row(
        cell=name,
        status=status,
        base=_share(before),
        head=_share(after),
        change=sum(changes.values()) / len(changes),
        interval=(low, high),
        p=p,
        detail=f"Fell most in {', '.join(fell)}." if fell and status != "ok" else "",
    )


def _share(rates: Sequence[Rate]) -> Share:
    return Share(passed=sum(rate.passed for rate in rates), trials=sum(rate.trials for rate in rates))


def _evened(rates: Sequence[Rate]) -> tuple[float, float]:
    """The passes and trials that give each task the same weight, however often it was tried."""
    trials = len(rates) ** 2 / sum(1 / rate.trials for rate in rates)
    return min(trials, trials * sum(rate.passed / rate.trials for rate in rates) / len(rates)), trials
