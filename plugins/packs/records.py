"""Normalised records, in ax-eval's format: one for each product, surface, harness, model and effort."""

import collections
import re
import statistics
from collections.abc import Iterable, Sequence
from typing import Any

import attrs

from evx.core.kit.pack import digest
from evx.core.trace import Usage
from evx.core.trial import Ending, Status
from evx.plugins.packs import first_action
from evx.plugins.packs.results import Attempt, Cell, Outcome, Snapshot

SCHEMA = "ax.normalized-result/v2"


def by_cell(attempts: Iterable[Attempt]) -> dict[tuple[object, ...], list[Attempt]]:
    cells: dict[tuple[object, ...], list[Attempt]] = {}
    for attempt in attempts:
        cells.setdefault((*attempt.identity, attempt.scripted), []).append(attempt)
    return cells


def counted(attempts: Iterable[Attempt]) -> list[Outcome]:
    return [outcome for attempt in attempts for outcome in attempt.outcomes if not outcome.na]


def records(snapshot: Snapshot) -> list[dict[str, Any]]:
    """`tasks_errored`, `task_scores`, `scripted` and `blocked_reason` are evx's own keys."""
    found = []
    for attempts in by_cell(snapshot.runs).values():
        errored = sum(outcome.verdict in (Status.ERRORED, Status.SKIPPED) for outcome in counted(attempts))
        own = {"tasks_errored": errored, "scripted": attempts[0].scripted, "task_scores": _scores(snapshot, attempts)}
        found.append(record(snapshot, attempts[0], attempts) | own)
    for cell in snapshot.blocked:
        own = {"tasks_errored": 0, "scripted": cell.scripted, "blocked": cell.blocked, "blocked_reason": cell.reason}
        found.append(record(snapshot, cell, []) | own)
    return found


def record(snapshot: Snapshot, cell: Cell, attempts: Sequence[Attempt]) -> dict[str, Any]:
    tries: dict[str, list[bool]] = collections.defaultdict(list)
    profiles: dict[str, list[bool]] = {attempt.profile: [] for attempt in attempts} or {cell.profile: []}
    for attempt in sorted(attempts, key=lambda each: each.repeat):
        for outcome in counted([attempt]):
            tries[outcome.task_id].append(outcome.success)
            profiles[attempt.profile].append(outcome.success)
    first = sum(each[0] for each in tries.values())
    quality = next((each.score for each in snapshot.statics if each.kind == "smells"), None)
    return {
        "schema": SCHEMA,
        "product": str(snapshot.pack.get("name", "")).removesuffix("-generated"),
        "surface": cell.surface,
        "harness": cell.identity[0],
        "model": cell.model,
        "effort": cell.effort,
        "standard_set_version": snapshot.pack.get("standard_set_version", ""),
        "generated_at": snapshot.generated_at,
        "profiles": list(profiles),
        "best_profile": max(profiles, key=lambda name: _mean(profiles[name]) or 0),
        "summary_kind": "single",
        "tasks_total": len(tries),
        "tasks_passed": first,
        "pass_at_1": first / len(tries) if tries else 0,
        "pass_at_k": _mean([any(each) for each in tries.values()]) or 0,
        "attempts": max(map(len, tries.values()), default=0),
        "discovery_score": _mean([attempt.discovery.score for attempt in attempts if attempt.discovery]),
        "content_quality": None if quality is None else quality / 100,
        **_efficiency(attempts),
    }


def file_name(record: dict[str, Any]) -> str:
    parts = (record[key] or "default" for key in ("harness", "surface", "model", "effort"))
    return ".".join(re.sub(r"[^\w.-]+", "-", part) for part in parts)


def validity(attempts: Sequence[Attempt]) -> str | None:
    found = {_validity(attempt) for attempt in attempts if attempt.ending}
    return "partial" if len(found) > 1 else next(iter(found), None)


def _validity(attempt: Attempt) -> str:
    if attempt.ending != Ending.TIMED_OUT:
        return "valid" if attempt.ending == Ending.FINISHED else "invoke_failed"
    idle = first_action.NO_CALL in attempt.phases
    return "runtime_timeout_no_action" if idle else "runtime_timeout_partial"


def _scores(snapshot: Snapshot, attempts: Sequence[Attempt]) -> dict[str, dict[str, Any]]:
    """Every attempt of each task, and what tells whether the task is still the same, for a diff."""
    tasks = {task["id"]: task for task in snapshot.pack.get("tasks", ())}
    scores: dict[str, dict[str, Any]] = {}
    for outcome in counted(attempts):
        if outcome.task_id not in scores:
            asked = {key: tasks.get(outcome.task_id, {}).get(key) for key in ("prompt", "oracles")}
            scores[outcome.task_id] = {"passed": 0, "measured": 0, "digest": digest(asked)}
        scores[outcome.task_id]["passed"] += outcome.verdict is Status.PASSED
        scores[outcome.task_id]["measured"] += outcome.verdict in (Status.PASSED, Status.FAILED)
    return scores


def _efficiency(attempts: Sequence[Attempt]) -> dict[str, Any]:
    """What was not reported stays null."""
    usage = Usage.total(attempt.usage for attempt in attempts)
    seconds = [attempt.seconds for attempt in attempts if attempt.seconds is not None]
    tokens = {name: count for name, count in attrs.asdict(usage).items() if count is not None and name != "cost_usd"}
    version = next((attempt.harness_version for attempt in attempts if attempt.harness_version), None)
    calls = [attempt.tool_calls for attempt in attempts if attempt.tool_calls is not None]
    events = [attempt.events for attempt in attempts if attempt.events]
    waits = [span[1] for attempt in attempts if (span := attempt.phases.get(first_action.PHASE))]
    return {
        "harness_version_raw": version,
        "harness_version_semver": found[0] if (found := re.search(r"\d+\.\d+\.\d+", version or "")) else None,
        "run_batch_id": next((attempt.batch for attempt in attempts if attempt.batch), None),
        "latency_ms": round(1000 * statistics.median(seconds)) if seconds else None,
        "total_duration_ms": round(1000 * sum(seconds)) if seconds else None,
        "tool_call_count": sum(calls) if calls else None,
        "token_usage": tokens or None,
        "token_cost": tokens["input_tokens"] + tokens["output_tokens"]
        if {"input_tokens", "output_tokens"} <= set(tokens)
        else None,
        "cost_usd": usage.cost_usd,
        "tokens_in": usage.input_tokens,
        "tokens_out": usage.output_tokens,
        "validity_status": validity(attempts),
        "first_action_latency_ms": round(1000 * statistics.fmean(waits)) if waits else None,
        "transcript_event_count": sum(events) if calls else None,
        "action_occurred": any(calls) if calls else None,
    }


def _mean(values: Sequence[float]) -> float | None:
    return statistics.fmean(values) if values else None
