"""A suite's run as `result.json`, and as a report. Both come from the record alone."""

import collections
from typing import Literal

import attrs

from evx.core.codec import STORED
from evx.core.kit.report import Phrase, Reading, Report, Row, locator, plain_report
from evx.core.record import Run
from evx.core.trace import Usage
from evx.core.trial import Artifact, Ending, Status, Verdict


@attrs.frozen(kw_only=True)
class Entry:
    id: str
    locator: str  # For a carried attempt, that of the original.
    experiment: str
    eval: str
    attempt: int
    verdict: Status
    reason: str
    ending: Ending
    score: float | None
    origin: str | None  # The run that a carried attempt comes from.
    seconds: float | None
    usage: Usage | None  # None for a carried attempt.
    artifacts: tuple[Artifact, ...]


@attrs.frozen(kw_only=True)
class Result:
    schema: Literal["evx.suite-result/v1"] = "evx.suite-result/v1"
    run_id: str
    name: str
    scripted: bool
    strict: bool
    counts: dict[str, int]  # Of attempts, by verdict.
    trials: tuple[Entry, ...]


def make_result(run: Run) -> Result:
    experiments, entries = _experiments(run), []
    for slot in run.plan.slots:
        trial = run.trial(slot.id)
        entry = Entry(
            id=slot.id,
            locator=locator(trial.origin or run.header.id, slot.id),
            experiment=experiments[slot.arm],
            eval=slot.task,
            attempt=slot.repeat,
            verdict=trial.status,
            reason=trial.reason,
            ending=trial.ending,
            score=trial.score,
            origin=trial.origin,
            seconds=trial.seconds,
            usage=None if trial.origin else trial.usage,
            artifacts=trial.artifacts,
        )
        entries.append(entry)
    counts = collections.Counter(entry.verdict for entry in entries)
    return Result(
        run_id=run.header.id,
        name=run.plan.name,
        scripted=any(arm.scripted for arm in run.plan.arms),
        strict=run.plan.source["options"]["strict"],
        counts={str(status): counts[status] for status in Status},
        trials=tuple(entries),
    )


def summarize(result: Result) -> str:
    counts = ", ".join(f"{count:,} {status}" for status, count in result.counts.items() if count)
    return f"Attempts: {counts}." + " SCRIPTED: no real model took part." * result.scripted


def make_report(run: Run) -> Report:
    plain, experiments = plain_report(run), _experiments(run)
    tasks, strict = {task.id: task.options for task in run.plan.tasks}, run.plan.source["options"]["strict"]

    def completed(row: Row) -> Row:
        trial, about, experiment = run.trial(row.slot_id), tasks[row.task], experiments[row.agent]
        facts = {"Identity": trial.identity, "Tags": ", ".join(about.get("tags", ()))}
        facts["Kind"] = "score" if trial.score is not None else "pass"
        facts["Carried from"] = trial.origin and locator(trial.origin, trial.id)
        facts |= {f"Label {key}": value for key, value in run.plan.source["experiments"][experiment]["labels"].items()}
        return attrs.evolve(
            row,
            agent=experiment,
            score=trial.score,
            checks=tuple(_reading(each, strict) for each in trial.verdicts),
            facts=row.facts | {key: value for key, value in facts.items() if value},
            sources=(STORED.typed(about["source"], Artifact),) if "source" in about and not trial.origin else (),
        )

    rows = tuple(map(completed, plain.rows))
    carried = any("Carried from" in row.facts for row in rows)
    return attrs.evolve(
        plain,
        rows=rows,
        method=(Phrase("A carried attempt has its evidence, time and cost in the run that it comes from."),) * carried,
        command=("evx", "suite", "run"),
        flags={"agent": "", "task": ""},
    )


def _reading(verdict: Verdict, strict: bool) -> Reading:
    role, points = verdict.metrics.get("role"), verdict.metrics.get("points")
    waived = verdict.status is Status.ERRORED and bool(verdict.metrics.get("optional"))
    earned = f"{points * (verdict.score or 0):g} of {points:g} points" if points is not None else ""
    return Reading(
        name=verdict.check,
        verdict=Status.SKIPPED if waived else verdict.status,
        detail="; ".join(filter(None, (verdict.reason, earned))),
        score=None if verdict.score in (0, 1) else verdict.score,
        soft=role == "score" or (role == "soft" and not strict),
        place=verdict.metrics.get("place", ""),
    )


def _experiments(run: Run) -> dict[str, str]:
    return {arm.id: arm.options["experiment"] for arm in run.plan.arms}
