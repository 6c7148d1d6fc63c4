"""From a snapshot to the gate, and to what got in the agents' way."""

import collections
from collections.abc import Iterator
from typing import Any, Literal

import attrs

from evx.core.kit import shapes
from evx.core.trial import Status
from evx.plugins.packs.records import counted, records
from evx.plugins.packs.results import Blocked, Cell, OracleResult, Snapshot
from evx.plugins.reports.symptoms import likeness


@attrs.frozen(kw_only=True)
class Gate:
    passed: bool
    reason: str
    pass_rate: float | None
    min_pass_rate: float | None


@attrs.frozen(kw_only=True)
class Gap:
    """Something about the product that trials ran into."""

    kind: Literal["missing_tool", "failed_call"]
    surface: str
    target: str
    evidence: str
    trials: tuple[str, ...]
    noun: str = ""  # What no tool makes, and the tasks that need one.
    tasks: tuple[str, ...] = ()


@attrs.frozen(kw_only=True)
class Row(Cell):
    """One task in one attempt."""

    id: str
    task: str
    difficulty: str
    repeat: int
    ns: str | None
    verdict: Status
    reason: str
    surface_evidence: str
    oracle_results: tuple[OracleResult, ...]


@attrs.frozen(kw_only=True)
class Result:
    schema: Literal["evx.pack-result/v1"] = "evx.pack-result/v1"
    name: str
    scripted: bool
    gate: Gate
    counts: dict[str, int]
    warnings: tuple[str, ...]
    blocked: tuple[Blocked, ...]
    gaps: tuple[Gap, ...]
    cells: tuple[dict[str, Any], ...]  # Normalised records.
    trials: tuple[Row, ...]


def conclude(snapshot: Snapshot) -> Result:
    rows = tuple(
        Row(
            **{name: getattr(attempt, name) for name in attrs.fields_dict(Cell)},
            id=attempt.id,
            task=outcome.task_id,
            difficulty=outcome.difficulty,
            repeat=attempt.repeat,
            ns=attempt.ns,
            verdict=outcome.verdict,
            reason=outcome.reason or outcome.error or "",
            surface_evidence=attempt.surface_evidence,
            oracle_results=outcome.oracle_results,
        )
        for attempt in snapshot.runs
        for outcome in counted([attempt])
    )
    counts = collections.Counter(row.verdict for row in rows)
    return Result(
        name=str(snapshot.pack.get("name", "")),
        scripted=any(attempt.scripted for attempt in snapshot.runs),
        gate=gate(counts, snapshot.min_pass_rate, snapshot.blocked),
        counts={str(status): counts[status] for status in Status},
        warnings=tuple(filter(None, (snapshot.pack.get("notice"), *snapshot.warnings, _unseen(rows)))),
        blocked=snapshot.blocked,
        gaps=(*_missing_tools(snapshot), *_failed_calls(snapshot)),
        cells=tuple(records(snapshot)),
        trials=rows,
    )


def gate(counts: collections.Counter[Status], least: float | None, cells: tuple[Blocked, ...]) -> Gate:
    """It fails closed. Only a cell that could never run, such as MCP for an agent without it, is let off."""
    total, passed = counts.total(), counts[Status.PASSED]
    unmeasured = counts[Status.ERRORED] + counts[Status.SKIPPED]
    blocked = [cell for cell in cells if not cell.expected]
    ok, reason = False, f"{passed:,} of {total:,} passed"
    if not total:
        reason = "No task was measured"
    elif unmeasured:
        reason += f", and {unmeasured:,} could not be measured"
    elif blocked:
        reason += f", and {len(blocked)} of the cells could not run"
    else:
        ok = passed / total >= (1 if least is None else least)
        reason += "" if least is None else f"; the gate asks for {100 * least:g}%"
    return Gate(passed=ok, reason=f"{reason}.", pass_rate=passed / total if total else None, min_pass_rate=least)


def _unseen(rows: tuple[Row, ...]) -> str | None:
    unseen = sum(row.verdict is Status.PASSED and row.surface_evidence != "observed" for row in rows)
    return (
        f"For {unseen:,} of the passes evx read the state back, but did not see which surface was used."
        if unseen
        else None
    )


def _missing_tools(snapshot: Snapshot) -> Iterator[Gap]:
    """A task that nobody solved on a surface, none of whose tools is named for what the task makes."""
    for surface, tools in snapshot.tools.items():
        writing = [name for name, writes in tools.items() if writes]
        tried = collections.defaultdict(list)
        for attempt in snapshot.runs:
            for outcome in attempt.outcomes if attempt.surface == surface else ():
                tried[outcome.task_id].append((attempt.id, outcome.verdict))
        lacking: dict[str, list[tuple[str, str]]] = collections.defaultdict(list)
        for task in snapshot.pack.get("tasks", ()):
            verdicts, noun = {verdict for _, verdict in tried[task["id"]]}, _noun(task)
            if noun and Status.PASSED not in verdicts and not any(_is_named_for(noun, name) for name in writing):
                lacking[noun] += [(id, task["id"]) for id, verdict in tried[task["id"]] if verdict is Status.FAILED]
        for noun, failures in lacking.items():
            if tasks := ", ".join(dict.fromkeys(task for _, task in failures)):
                evidence = (
                    f'No agent solved {tasks}, and no tool that writes has "{noun}" in its name: {", ".join(writing)}.'
                )
                trials = tuple(id for id, _ in failures)
                yield Gap(
                    kind="missing_tool",
                    surface=surface,
                    target=f"No tool makes a {noun}",
                    evidence=evidence,
                    trials=trials,
                    noun=noun,
                    tasks=tuple(dict.fromkeys(task for _, task in failures)),
                )


def _is_named_for(noun: str, tool: str) -> bool:
    return "".join(shapes.words(noun)) in "".join(map(shapes.singular, shapes.words(tool))) or noun in tool.lower()


def _noun(task: dict[str, Any]) -> str:
    path = task.get("create_path") or ""
    words = [word for word in path.partition("?")[0].lower().split("/") if word and "{" not in word]
    return shapes.singular(words[-1]) if words else ""


def _failed_calls(snapshot: Snapshot) -> Iterator[Gap]:
    """Those of trials that went on to pass count too: the next agent may not recover."""
    groups: dict[tuple[str, str, str], tuple[str, dict[str, None]]] = {}
    for attempt in snapshot.runs:
        for call in attempt.calls:
            if call.failed and call.surface == attempt.surface:
                operation, error, alike = likeness(call.operation, call.error, attempt.ns or "")
                groups.setdefault((call.surface, operation, alike), (error, {}))[1][attempt.id] = None
    for (surface, operation, _), (error, trials) in sorted(groups.items(), key=lambda group: -len(group[1][1]))[:20]:
        yield Gap(
            kind="failed_call", surface=surface, target=f"{operation} fails", evidence=error, trials=tuple(trials)
        )
