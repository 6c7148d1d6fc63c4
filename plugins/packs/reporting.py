"""A pack's snapshot in the report model."""

import collections
from collections.abc import Iterator
from pathlib import Path

from evx.core.errors import EvxError
from evx.core.kit.report import Call, Lead, Phrase, Reading, Report, Row, Tone, locator, phrase
from evx.core.trial import Ending, Status
from evx.plugins.packs import review
from evx.plugins.packs.loading import as_pack
from evx.plugins.packs.records import counted
from evx.plugins.packs.results import Attempt, Outcome, Snapshot
from evx.plugins.packs.scoring import Result, conclude
from evx.plugins.reports import statics

_FUNNEL = ("official", "misled", "auth", "canonical", "outcome")
_METHOD = Phrase("Each verdict comes from reading the product's live state, never from the agent's own word.")


def report_of(snapshot: Snapshot) -> Report:
    result = conclude(snapshot)
    rows = tuple(
        _row(each, outcome, each.run_id or f"{snapshot.generated_at}/{number}")
        for number, each in enumerate(snapshot.runs)
        for outcome in counted([each])
    )
    headline, tone = _verdict(result, rows)
    facts = {"Task set": str(snapshot.pack.get("standard_set_version", "")), "Generated": snapshot.generated_at}
    facts |= {f"agent {each.harness}": each.harness_version or "" for each in snapshot.runs}
    report = Report(
        name=result.name,
        kind="pack",
        headline=headline,
        tone=tone,
        details=(_gate(result),),
        caveats=tuple(map(Phrase, result.warnings)),
        method=(_METHOD,),
        rows=rows,
        blocked=tuple(cell.gap for cell in snapshot.blocked),
        min_pass_rate=snapshot.min_pass_rate,
        leads=(*_missing_tools(result, rows), *_about_the_method(snapshot, rows)),
        facts={key: value for key, value in (snapshot.facts | facts).items() if value},
        resumable="Run" in snapshot.facts,
        command=snapshot.command,
        flags={"column": "--surface", "task": "--task"},
    )
    return statics.joined(report, snapshot.statics)


def _row(attempt: Attempt, outcome: Outcome, origin: str) -> Row:
    slot = attempt.id or origin
    metrics = {each.id: each for each in attempt.discovery.metrics} if attempt.discovery else {}
    own = [call for call in attempt.calls if call.surface == attempt.surface]
    facts = (
        {"Discovery": f"({attempt.discovery_source}) {' '.join(each.detail for each in metrics.values())}"}
        if metrics
        else {}
    )
    return Row(
        id=locator(origin, f"{slot}/{outcome.task_id}" if attempt.outcomes[1:] else slot),
        run_id=attempt.run_id,
        slot_id=slot,
        task=outcome.task_id,
        agent=attempt.label,
        column=attempt.surface,
        repeat=attempt.repeat,
        verdict=outcome.verdict,
        reason=outcome.reason or outcome.error or "",
        ending=Ending(attempt.ending) if attempt.ending in set(Ending) else None,
        scripted=attempt.scripted,
        difficulty=outcome.difficulty,
        started_at=attempt.started_at,
        seconds=attempt.seconds,
        model=attempt.model,
        usage=attempt.usage,
        checks=tuple(_readings(attempt, outcome)),
        calls=None
        if attempt.surface_evidence == "none" or (not own and attempt.calls)
        else tuple(Call(operation=call.operation, failed=call.failed, error=call.error) for call in own),
        funnel={id: metrics[id].passed for id in _FUNNEL if id in metrics},
        namespace=attempt.ns or "",
        facts={"Surface evidence": attempt.surface_evidence} | facts,
        phases=attempt.phases,
        artifacts=attempt.artifacts,
    )


def _readings(attempt: Attempt, outcome: Outcome) -> Iterator[Reading]:
    for oracle in outcome.oracle_results:
        if oracle.type != "surface-honesty" or not attempt.surface_verdict:
            yield oracle.reading
    if surface := attempt.surface_verdict:
        yield Reading(name="surface", verdict=surface.status, detail=surface.reason)
    for verdict in attempt.evals:
        if verdict.check.rpartition(":")[0] == f"judge:{outcome.task_id}":
            yield Reading(name=verdict.check, verdict=verdict.status, detail=verdict.reason, score=verdict.score)
    tasks = {each.task_id for each in attempt.outcomes} - {outcome.task_id}
    for diff in attempt.trace_diffs:
        if diff.get("taskId") not in tasks:
            name = f"trace check: {diff.get('kind')}"
            yield Reading(name=name, verdict=Status.FAILED, detail=diff.get("detail", ""), soft=True)


def _verdict(result: Result, rows: tuple[Row, ...]) -> tuple[Phrase, Tone]:
    passed, failed = result.counts[Status.PASSED], result.counts[Status.FAILED]
    values = {"name": result.name, "passed": passed, "n": len(rows)}
    if not passed + failed:
        return phrase("Nothing was measured on {name}.", **values), "unsure"
    if result.gate.passed:
        return phrase("Agents can use {name}: {passed} of {n} trial{s} passed.", **values), "good"
    if passed + failed < len(rows) or not failed:
        said = phrase("{passed} of {n} trial{s} passed on {name}, and not everything could be measured.", **values)
        return said, "bad" if failed else "unsure"
    if not passed:
        return phrase("Agents could not use {name}: none of {n} trial{s} passed.", **values), "bad"
    misses = collections.Counter(row.column for row in rows if row.verdict is Status.FAILED)
    where = ", ".join(surface for surface, _ in misses.most_common())
    return phrase(
        "Agents passed {passed} of {n} trial{s} on {name}, with failures on {where}.", where=where, **values
    ), "bad"


def _gate(result: Result) -> Phrase:
    least = f"{100 * (1 if result.gate.min_pass_rate is None else result.gate.min_pass_rate):g}%"
    if result.gate.passed:
        return phrase("The gate passed. It asks for {least}.", least=least)
    return phrase(
        "The gate did not pass. It asks for {least}, with every cell run and every trial measured.", least=least
    )


def _missing_tools(result: Result, rows: tuple[Row, ...]) -> Iterator[Lead]:
    for gap in result.gaps:
        if gap.kind == "missing_tool":
            slots = set(gap.trials)
            own = [
                row for row in rows if row.slot_id in slots and row.task in gap.tasks and row.verdict is Status.FAILED
            ]
            yield Lead(
                rule="missing-tool",
                target=phrase("No {surface} tool makes a {noun}", surface=gap.surface.upper(), noun=gap.noun),
                evidence=Phrase(gap.evidence),
                fix=phrase("Add a tool that makes a {noun}, with that word in its name.", noun=gap.noun),
                trials=tuple(row.id for row in own),
            )


def _about_the_method(snapshot: Snapshot, rows: tuple[Row, ...]) -> Iterator[Lead]:
    """No trial is behind these, so they rank last."""
    if weak := _weak_oracles(snapshot, {row.task for row in rows}):
        yield Lead(
            rule="weak-oracles",
            target=Phrase("Some oracles may misjudge"),
            evidence=Phrase(" ".join(weak[:3])),
            fix=Phrase("Tighten them. evx pack review lists each concern."),
        )
    if rows and all(row.verdict is Status.PASSED for row in rows):
        yield Lead(
            rule="all-passed",
            target=Phrase("Every trial passed"),
            evidence=Phrase("These tasks cannot show where agents struggle."),
            fix=Phrase("Add harder tasks, or try a lower effort."),
        )
    if rows and all(row.repeat == 1 for row in rows):
        yield Lead(
            rule="no-repeats",
            target=Phrase("Each task ran only once"),
            evidence=Phrase("One try cannot tell a lucky pass from a reliable one."),
            fix=Phrase("Run it with --attempts 3 before you rely on it."),
        )


def _weak_oracles(snapshot: Snapshot, tasks: set[str]) -> list[str]:
    try:
        concerns = review.concerns(as_pack(snapshot.pack, Path("snapshot")))
    except EvxError:  # Another tool's snapshot may hold a pack that evx would refuse.
        return []
    return [f"{each.task}: {each.message}" for each in concerns if each.task in tasks and "oracle" in each.code]
