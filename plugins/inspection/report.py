"""What an inspection saw. It holds measures of each reply, and text only from those that were not as expected."""

import collections
import statistics
from collections.abc import Iterator
from typing import Literal

import attrs

from evx.core.kit.findings import Finding, Priority, listed

COSTLY_TOKENS = 25_000
Outcome = Literal["observed", "timed-out", "too-large", "unreachable", "not-run"]


@attrs.frozen(kw_only=True)
class Observation:
    probe: str
    repeat: int = 1
    outcome: Outcome
    expected: bool | None = None  # None unless it was observed.
    status: int | None = None  # Of the reply, or the exit code.
    seconds: float | None = None
    bytes: int | None = None
    tokens: int | None = None
    media: str | None = None
    failed: bool = False  # An HTTP error, or an exit code other than 0.
    styled: bool = False  # It holds a terminal's escape codes.
    detail: str = ""


@attrs.frozen(kw_only=True)
class Tool:
    name: str
    writes: bool | None
    tokens: int


@attrs.frozen(kw_only=True)
class Report:
    schema: Literal["evx.interface-report/v1"] = "evx.interface-report/v1"
    id: str
    name: str
    title: str
    kind: Literal["api", "cli", "mcp"]
    target: str
    created_at: str
    plan_sha256: str
    status: Literal["complete", "partial", "interrupted", "failed"]
    planned: int
    observed: int
    observations: tuple[Observation, ...]
    tools: tuple[Tool, ...] = ()
    findings: tuple[Finding, ...]
    limits: tuple[str, ...]


def findings(observations: list[Observation]) -> Iterator[Finding]:
    for probe, group in _by_probe(observations).items():
        for rule, priority, said, fix in {fault[0]: fault for each in group for fault in _faults(each)}.values():
            yield Finding(rule=rule, priority=priority, place=probe, evidence=said, fix=fix)
        if len(statuses := sorted({each.status for each in group if each.status is not None})) > 1:
            said, fix = f"Its repeats ended with {statuses}.", "Find out why the same call gets different answers."
            yield Finding(rule="unstable", priority="med", place=probe, evidence=said, fix=fix)


def summarize(report: Report) -> str:
    lines = [f"{report.title}: {report.status}, {report.observed:,} of {report.planned:,} observations."]
    for probe, group in _by_probe(list(report.observations)).items():
        ends = ", ".join(dict.fromkeys(str(each.outcome if each.status is None else each.status) for each in group))
        if seen := [each for each in group if each.outcome == "observed"]:
            seconds = statistics.median(each.seconds or 0 for each in seen)
            ends += f" in {seconds * 1000:,.0f} ms, about {seen[0].tokens:,} tokens"
        lines.append(f"  {probe}: {ends}")
    lines += [f"  {len(report.tools):,} tools"] * bool(report.tools)
    return "\n\n".join(filter(None, map("\n".join, (lines, listed(report.findings, 10), report.limits))))


def _by_probe(observations: list[Observation]) -> dict[str, list[Observation]]:
    grouped = collections.defaultdict(list)
    for each in observations:
        grouped[each.probe].append(each)
    return grouped


def _faults(seen: Observation) -> Iterator[tuple[str, Priority, str, str]]:
    if seen.outcome in ("timed-out", "too-large", "unreachable"):
        yield seen.outcome, "high", seen.detail, "Check the product, or raise the plan's limit."
    if seen.expected is False:
        yield (
            "unexpected",
            "high",
            f"It ended with {seen.status}. {seen.detail}".strip(),
            "Correct the product, or the plan.",
        )
    if seen.failed and seen.bytes == 0:
        yield (
            "silent-error",
            "med",
            f"It ended with {seen.status} and said nothing.",
            "Say what was wrong and what to do.",
        )
    if seen.failed and seen.media == "text/html":
        yield "html-error", "med", f"Its {seen.status} reply is a web page.", "Answer errors in the API's own format."
    if (seen.tokens or 0) > COSTLY_TOKENS:
        yield (
            "costly-reply",
            "med",
            f"It costs about {seen.tokens:,} tokens.",
            "Page it, or return fewer fields by default.",
        )
    if seen.styled:
        yield "escape-codes", "low", "It prints escape codes into a pipe.", "Use colour only in a terminal."
