"""An experiment's result in the report model."""

from collections.abc import Iterator, Sequence

import attrs

from evx.core.kit.output import points
from evx.core.kit.report import Effect, Lead, Phrase, Point, Reading, Report, Row, Tone, locator, phrase, provenance
from evx.core.record import Run
from evx.core.trial import Ending, Status
from evx.plugins.experiments.manifest import VARIANTS
from evx.plugins.experiments.result import Result, make_result
from evx.plugins.experiments.rows import TrialRow
from evx.plugins.experiments.summary import alike, cautions, inference
from evx.plugins.statistics.paired import Evidence

_POINTS = 60
_HEADLINES: dict[str, tuple[Phrase, Tone]] = {
    "improved": (Phrase("The change helps: the candidate passes more often than the baseline."), "good"),
    "regressed": (Phrase("The change hurts: the candidate passes less often than the baseline."), "bad"),
    "inconclusive": (Phrase("No answer yet: these trials neither show a difference nor rule one out."), "unsure"),
    "incomplete": (Phrase("No answer: some trials were not measured, so nothing is concluded."), "unsure"),
}
_METHOD = Phrase("Each pair runs one task with the baseline and with the candidate. The verifier is not told which.")


def report_of(result: Result) -> Report:
    """From the result alone. Its evidence is not needed."""
    comparison, manifest = result.comparison, result.manifest
    agents = {name: manifest.agent_of(name) for name in VARIANTS}
    names = {name: " ".join(filter(None, (each.harness, each.model, each.effort))) for name, each in agents.items()}
    counted = len(result.trials) if comparison.status == "incomplete" else comparison.pairs
    rows = tuple(_row(result, trial, names[trial.variant], trial.pair > counted) for trial in result.trials)
    headline, tone = _HEADLINES[comparison.status]
    if alike(result):
        margin = points(manifest.margin or 0)[1:]
        headline, tone = phrase("No difference beyond the margin of {margin} points.", margin=margin), "good"
    return Report(
        name=manifest.name,
        kind="experiment",
        about=manifest.hypothesis,
        headline=headline,
        tone=tone,
        details=tuple(inference(result)),
        caveats=tuple(cautions(result)),
        method=(_METHOD,),
        rows=rows,
        effect=_effect(result),
        leads=tuple(_leads(result, rows)),
        facts={"Run": result.run_id, "Started": result.created_at, "Plan digest": result.plan_digest[:16]},
        resumable=True,
        command=("evx", "experiment", "run", "manifest.json", "--output", "retest"),
    )


def report_of_run(run: Run) -> Report:
    """The journal adds every check, and the phases."""
    report = report_of(make_result(run))
    rows = []
    for row in report.rows:
        trial = run.trial(row.slot_id)
        checks = tuple(Reading(name=each.check, verdict=each.status, detail=each.reason) for each in trial.verdicts)
        rows.append(attrs.evolve(row, checks=checks, phases=trial.phases))
    command = (*report.command[:3], run.plan.source["manifestFile"], *report.command[4:])
    return attrs.evolve(report, rows=tuple(rows), facts=provenance(run), command=command)


def _row(result: Result, trial: TrialRow, agent: str, late: bool) -> Row:
    judged = trial.ending is Ending.FINISHED and trial.verdict is not Status.SKIPPED
    facts = {f"Try {each.attempt}": f"{each.verdict}: {each.reason}" for each in trial.earlier_tries}
    facts |= trial.metrics
    return Row(
        id=locator(result.run_id, trial.id),
        run_id=result.run_id,
        slot_id=trial.id,
        task=trial.task,
        agent=agent,
        column=trial.variant,
        repeat=(trial.pair - 1) // len(result.tasks) + 1,
        verdict=trial.verdict,
        reason=trial.reason,
        ending=trial.ending,
        spare=late or trial.ending is Ending.UNNEEDED,
        scripted=result.scripted,
        pair=trial.pair,
        started_at=trial.started_at,
        seconds=trial.seconds,
        model=trial.model,
        usage=trial.usage,
        checks=(Reading(name="verifier", verdict=trial.verdict, detail=trial.reason),) if judged else (),
        facts=facts,
        artifacts=trial.artifacts,
    )


def _effect(result: Result) -> Effect | None:
    comparison, size = result.comparison, len(result.tasks)
    if comparison.interval is None:
        return None
    passed = {(trial.pair, trial.variant): trial.verdict is Status.PASSED for trial in result.trials}
    evidence, rounds, found = Evidence(result.manifest.rule), comparison.pairs // size, []
    drawn = {max(1, round(rounds * (step / _POINTS) ** 2)) for step in range(1, _POINTS + 1)}  # Denser at the start.
    for number in range(1, rounds + 1):
        pairs = range((number - 1) * size + 1, number * size + 1)
        evidence.add([(passed[pair, "baseline"], passed[pair, "candidate"]) for pair in pairs])
        if number in drawn:
            low, high = evidence.interval()
            found.append(Point(pairs=evidence.counts.pairs, effect=evidence.counts.effect, low=low, high=high))
    anytime = comparison.rule == "sequential"
    return Effect(rule=comparison.rule, anytime=anytime, margin=result.manifest.margin, points=tuple(found))


def _leads(result: Result, rows: Sequence[Row]) -> Iterator[Lead]:
    unreached = tuple(
        row.id
        for row, trial in zip(rows, result.trials, strict=True)
        if (trial.variant, trial.treated, trial.verdict) == ("candidate", False, Status.FAILED) and not row.spare
    )
    if unreached:
        yield Lead(
            rule="docs-not-reached",
            target=Phrase("The candidate's new text never reached the model"),
            evidence=Phrase("These candidate trials failed, and none of their requests to the model held that text."),
            fix=Phrase("Put it where agents look first, or point to it from there."),
            trials=unreached,
        )
