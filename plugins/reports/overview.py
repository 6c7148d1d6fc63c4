"""What a report comes to. Pages, the terminal and JSON all show this, and its size does not grow with the trials."""

import collections

import attrs

from evx.core.kit.findings import Finding, ranked
from evx.core.kit.report import Effect, Gap, Phrase, Report, Row, Table, Tone, phrase
from evx.core.text import clip
from evx.core.trial import Status
from evx.plugins.reports.advice import Advice, Traces, advise
from evx.plugins.reports.cells import Cell, by_cell, cell_of

LISTED = 200
SCRIPTED = Phrase("SCRIPTED: no real model took part, so this says nothing about real agents.")
_USUAL_COLUMNS = ("api", "cli", "sdk", "mcp", "baseline", "candidate")
_GRAVITY = {status: rank for rank, status in enumerate((Status.FAILED, Status.ERRORED, Status.SKIPPED, Status.PASSED))}


@attrs.frozen(kw_only=True)
class Line:
    """A trial in a list."""

    locator: str
    task: str
    agent: str
    column: str
    repeat: int
    verdict: Status
    reason: str
    score: float | None

    @classmethod
    def of(cls, row: Row) -> "Line":
        same = {name: getattr(row, name) for name in ("task", "agent", "column", "repeat", "verdict", "score")}
        return cls(locator=row.id, reason=clip(row.reason, 300), **same)


@attrs.frozen(kw_only=True)
class Overview:
    name: str
    kind: str
    about: str
    headline: Phrase
    tone: Tone
    scripted: bool
    details: tuple[Phrase, ...]
    caveats: tuple[Phrase, ...]
    counts: dict[str, int]  # Of the trials that count.
    spare: int
    cost_usd: float | None
    min_pass_rate: float | None
    cells: tuple[Cell, ...]
    blocked: tuple[Gap, ...]
    effect: Effect | None
    advice: tuple[Advice, ...]
    tables: tuple[Table, ...]
    findings: tuple[Finding, ...]  # The most pressing.
    findings_total: int
    facts: dict[str, str]
    trials: tuple[Line, ...]  # The gravest.
    trials_total: int

    @property
    def columns(self) -> list[str]:
        names = {each.column for each in self.cells} | {each.column for each in self.blocked}
        return sorted(names, key=column_order)

    @property
    def agents(self) -> list[str]:
        return list(dict.fromkeys([*(each.agent for each in self.cells), *(each.agent for each in self.blocked)]))

    def at(self, agent: str, column: str) -> Cell | Gap | None:
        everything: tuple[Cell | Gap, ...] = (*self.cells, *self.blocked)
        return next((each for each in everything if (each.agent, each.column) == (agent, column)), None)

    def trimmed(self) -> "Overview":
        """With only the first trials of each piece of advice."""
        return attrs.evolve(self, advice=tuple(attrs.evolve(each, trials=each.trials[:20]) for each in self.advice))


def column_order(name: str) -> tuple[int, str]:
    return (*_USUAL_COLUMNS, name).index(name), name


def gravest_first(rows: tuple[Row, ...] | list[Row]) -> list[Row]:
    """Among passes, those with a failed call come first."""
    return sorted(rows, key=lambda row: (row.spare, _GRAVITY[row.verdict], not stumbled(row)))


def stumbled(row: Row) -> bool:
    return any(call.failed for call in row.calls or ())


def overview_of(report: Report, traces: Traces) -> Overview:
    counts = collections.Counter(row.verdict for row in report.rows if not row.spare)
    headline, tone = (report.headline, report.tone) if report.headline else _verdict(counts)
    scripted = any(row.scripted for row in report.rows)
    started = {(row.run_id, row.slot_id): row for row in report.rows if row.verdict is not Status.SKIPPED}
    costs = [row.usage.cost_usd for row in started.values()]
    cells = sorted(by_cell(report.rows).items(), key=lambda cell: (cell[0][0], column_order(cell[0][1])))
    return Overview(
        name=report.name,
        kind=report.kind,
        about=report.about,
        headline=headline,
        tone=tone,
        scripted=scripted,
        details=report.details,
        caveats=(SCRIPTED,) * scripted + report.caveats,
        counts={str(status): counts[status] for status in Status},
        spare=len(report.rows) - counts.total(),
        cost_usd=sum(each or 0 for each in costs) if costs and None not in costs and not scripted else None,
        min_pass_rate=report.min_pass_rate,
        cells=tuple(cell_of(rows) for _, rows in cells),
        blocked=report.blocked,
        effect=report.effect,
        advice=advise(report, traces),
        tables=report.tables,
        findings=ranked(report.findings)[:20],
        findings_total=len(report.findings),
        facts=report.facts,
        trials=tuple(map(Line.of, gravest_first(report.rows)[:LISTED])),
        trials_total=len(report.rows),
    )


def _verdict(counts: collections.Counter[Status]) -> tuple[Phrase, Tone]:
    total, passed = counts.total(), counts[Status.PASSED]
    if not total:
        return Phrase("There are no results to show."), "unsure"
    if unmeasured := counts[Status.ERRORED] + counts[Status.SKIPPED]:
        said = phrase(
            "{passed} of {n} trial{s} passed, and {left} went unmeasured.", passed=passed, n=total, left=unmeasured
        )
        return said, "bad" if counts[Status.FAILED] else "unsure"
    return phrase("{passed} of {n} trial{s} passed.", passed=passed, n=total), "good" if passed == total else "bad"
