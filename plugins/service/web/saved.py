"""What an account saved, in the model of the reports. The client redacted it before it was sent."""

import collections
import contextlib
import functools
import gzip
import json
from typing import Any

import attrs
import sqlalchemy as sa

from evx.core.codec import STORED, ShapeError
from evx.core.kit.report import Phrase, Reading, Report, Row, Table, locator, phrase
from evx.core.trace import Trace, Usage
from evx.core.trial import Artifact, Ending, Status
from evx.plugins.experiments import reporting
from evx.plugins.experiments.result import Result
from evx.plugins.inspection import report as inspection
from evx.plugins.packs import scoring
from evx.plugins.packs.results import OracleResult
from evx.plugins.reports.detail import Detail
from evx.plugins.reports.figures import elapsed, number
from evx.plugins.reports.site import Site, trial_page
from evx.plugins.service import tables
from evx.plugins.service.database import Database, unpacked
from evx.plugins.service.evidence import EXPERIMENT


@attrs.frozen(kw_only=True)
class _Trial:
    """What the result of any job may say of one of its `trials`."""

    id: str
    verdict: Status
    locator: str = ""
    task: str = ""
    eval: str = ""  # A suite's word for a task, as `attempt` is for a repeat.
    reason: str = ""
    ending: Ending | None = None
    repeat: int | None = None
    attempt: int = 1
    agent: str | None = None
    experiment: str | None = None
    harness: str | None = None
    model: str | None = None
    effort: str | None = None
    surface: str = ""
    difficulty: str = ""
    scripted: bool | None = None
    score: float | None = None
    seconds: float | None = None
    usage: Usage | None = None
    oracle_results: tuple[OracleResult, ...] = ()


@attrs.frozen(kw_only=True)
class _AnyResult:
    scripted: bool = False
    trials: tuple[_Trial, ...] = ()


class SavedRun:
    def __init__(self, run: Any, result: Any, copies: dict[str, Any]) -> None:
        """Each argument is as the database has it. `copies` are by the hash of their original."""
        self.copies, data = copies, unpacked(result.document)
        self.files: dict[str, dict[str, Artifact]] = collections.defaultdict(dict)  # By trial, of its last try.
        self.unlisted: list[tuple[str, Artifact]] = []  # Those of earlier tries and of controls.
        self._prompts: dict[str, str] = {}
        named = [(each.pop("trial"), Artifact(path="", **each)) for each in unpacked(result.files)]
        if run.kind == EXPERIMENT:
            typed = STORED.typed(data, Result)
            self._prompts = {task.id: task.prompt for task in typed.manifest.keyed_tasks.values()}
            report = reporting.report_of(typed)
        else:
            for trial, artifact in named:
                self.files[trial].setdefault(artifact.name, artifact)
            report = self._plain_report(run, data)
        shown = {(row.slot_id, each.name, each.sha256) for row in report.rows for each in row.artifacts}
        self.unlisted = [(trial, each) for trial, each in named if (trial, each.name, each.sha256) not in shown]
        self.rows = {trial_page(row.id): row for row in report.rows}
        self._read_trace = functools.lru_cache(256)(self._trace)
        self.site = Site(report, self._detail, prefix=f"/experiments/{run.id}/", suffix="")

    def _plain_report(self, run: Any, data: dict[str, Any]) -> Report:
        result = _AnyResult()
        with contextlib.suppress(ShapeError):
            result = STORED.typed(data, _AnyResult)
        rows = tuple(self._row(trial, result, run.id, number) for number, trial in enumerate(result.trials))
        report = Report(name=run.name, kind=run.kind, rows=rows)
        if run.kind == "pack":
            return _with_gate(report, STORED.typed(data, scoring.Result))
        return report if rows else attrs.evolve(report, headline=Phrase("This result has no trials to show."))

    def _row(self, trial: _Trial, result: _AnyResult, id: str, number: int) -> Row:
        agent = " ".join(filter(None, (trial.harness, trial.model, trial.effort)))
        same = ("verdict", "reason", "ending", "difficulty", "model", "score", "seconds")
        return Row(
            **{name: getattr(trial, name) for name in same},
            id=trial.locator or locator(id, str(number)),
            slot_id=trial.id,
            task=trial.task or trial.eval or trial.id,
            repeat=trial.repeat or trial.attempt,
            spare=trial.ending is Ending.UNNEEDED,
            usage=trial.usage or Usage(),
            agent=trial.experiment or trial.agent or agent or "agent",
            column=trial.surface,
            scripted=result.scripted if trial.scripted is None else trial.scripted,
            checks=_readings(trial),
            artifacts=tuple(self.files[trial.id].values()),
        )

    def _detail(self, row: Row) -> Detail:
        hashes = {each.name: each.sha256 for each in row.artifacts}
        prompt = next((sha256 for name, sha256 in hashes.items() if name.startswith("prompt")), "")
        trace = self._read_trace(hashes.get("trace.json", ""))
        lost = "trace.json" in hashes and not trace
        return Detail(
            prompt=self._text(prompt) or self._prompts.get(row.task, ""),
            trace=trace,
            stderr=self._text(hashes.get("agent.stderr", "")),
            problems=("The transcript was not saved, or cannot be read. It is on the machine that ran it.",) * lost,
        )

    def _text(self, sha256: str) -> str:
        copy = self.copies.get(sha256)
        return gzip.decompress(copy.gzip).decode(errors="replace") if copy and copy.gzip else ""

    def _trace(self, sha256: str) -> Trace | None:
        with contextlib.suppress(ValueError, RecursionError):
            return STORED.typed(json.loads(self._text(sha256)), Trace)
        return None


@functools.lru_cache(4)
def saved_run(database: Database, run: Any) -> SavedRun:
    """`run` is a row that the caller has found to be its account's. It changes whenever a file is attached."""
    with database.reading() as db:
        result = db.execute(sa.select(tables.results).where(tables.results.c.experiment_id == run.id)).one()
        copies = db.execute(sa.select(tables.traces).where(tables.traces.c.experiment_id == run.id))
        return SavedRun(run, result, {copy.sha256: copy for copy in copies.all()})


def _readings(trial: _Trial) -> tuple[Reading, ...]:
    """A result that lists no checks still has their sum."""
    listed = tuple(each.reading for each in trial.oracle_results)
    judged = trial.ending in (None, Ending.FINISHED) and trial.verdict is not Status.SKIPPED
    return listed or (Reading(name="all checks", verdict=trial.verdict, detail=trial.reason),) * judged


def _with_gate(report: Report, result: scoring.Result) -> Report:
    gaps = tuple((gap.target, gap.surface, gap.evidence, f"{len(gap.trials):,}") for gap in result.gaps)
    return attrs.evolve(
        report,
        headline=phrase("The gate passed." if result.gate.passed else "The gate did not pass."),
        tone="good" if result.gate.passed else "bad",
        details=(Phrase(result.gate.reason),),
        caveats=tuple(map(Phrase, result.warnings)),
        min_pass_rate=result.gate.min_pass_rate,
        blocked=tuple(cell.gap for cell in result.blocked),
        tables=(Table(title=Phrase("What got in the way"), rows=(("Gap", "Surface", "Evidence", "Trials"), *gaps)),)
        * bool(gaps),
    )


def interface_report(data: dict[str, Any], title: str) -> Report:
    found = STORED.typed(data, inspection.Report)
    seen = [
        (each.probe, each.outcome, str(each.status or ""), elapsed(each.seconds), number(each.tokens), each.detail)
        for each in found.observations
    ]
    tools = [
        (each.name, {True: "yes", False: "no", None: "?"}[each.writes], number(each.tokens)) for each in found.tools
    ]
    listed: dict[str, list[tuple[str, ...]]] = {
        "Observations": [("Probe", "Outcome", "Status", "Time", "Tokens", "Detail"), *seen],
        "Tools": [("Name", "Writes", "Tokens"), *tools],
    }
    return Report(
        name=title,
        kind=found.kind,
        about=found.target,
        headline=phrase(
            "{observed} of {planned} observations were made.", observed=found.observed, planned=found.planned
        ),
        tone="good" if found.status == "complete" and not found.findings else "unsure",
        method=tuple(map(Phrase, found.limits)),
        tables=tuple(Table(title=Phrase(name), rows=tuple(rows)) for name, rows in listed.items() if rows[1:]),
        findings=found.findings,
        facts={"Status": found.status, "Started": found.created_at, "Plan digest": found.plan_sha256[:16]},
    )
