"""What came of running a pack. A snapshot holds all of it, so a report never needs the product again."""

from collections.abc import Sequence
from typing import Any, Literal

import attrs

from evx.core.codec import STORED
from evx.core.judging import overall
from evx.core.kit.pack import PackTask
from evx.core.kit.report import Gap, Reading
from evx.core.trace import Usage
from evx.core.trial import Artifact, Status, Verdict
from evx.plugins.reports.detail import Detail
from evx.plugins.reports.statics import Static

TASK_CHECK = "task:"  # Starts the name of each task's read-back.


@attrs.frozen(kw_only=True)
class Cell:
    """Results of two cells are never averaged."""

    surface: str = "api"
    harness: str | None = None
    model: str | None = None
    effort: str | None = None
    profile: str = "medium"
    scripted: bool = False

    @property
    def identity(self) -> tuple[str, str, str, str]:
        return self.harness or "host-agent", self.model or "", self.effort or "", self.surface

    @property
    def label(self) -> str:
        return " ".join(filter(None, self.identity[:3]))

    @property
    def agent(self) -> str:
        return self.label + " (scripted)" * self.scripted


@attrs.frozen(kw_only=True)
class Blocked(Cell):
    blocked: str
    reason: str = ""

    @property
    def expected(self) -> bool:
        """It never could run, such as MCP for an agent without it, so nothing is amiss."""
        return self.blocked == "unsupported-surface"

    @property
    def gap(self) -> Gap:
        return Gap(agent=self.label, column=self.surface, reason=self.reason or self.blocked, expected=self.expected)


@attrs.frozen(kw_only=True)
class OracleResult:
    type: str
    passed: bool
    detail: str = ""

    @property
    def reading(self) -> Reading:
        status = Status.PASSED if self.passed else Status.ERRORED if self.type == "unmeasured" else Status.FAILED
        return Reading(name=self.type, verdict=status, detail=self.detail)


@attrs.frozen(kw_only=True)
class Outcome:
    task_id: str
    difficulty: str = "L1"
    profile: str = ""
    success: bool
    verdict: Status = attrs.Factory(lambda self: Status.PASSED if self.success else Status.FAILED, takes_self=True)
    reason: str = ""
    error: str | None = None
    na: bool = False
    oracle_results: tuple[OracleResult, ...] = ()
    reported: dict[str, str] = attrs.Factory(dict)


@attrs.frozen(kw_only=True)
class Call:
    surface: str
    operation: str
    failed: bool = False
    error: str = ""


@attrs.frozen(kw_only=True)
class Metric:
    id: str
    passed: bool
    detail: str = ""


@attrs.frozen(kw_only=True)
class Funnel:
    hops: int = 0
    metrics: tuple[Metric, ...] = ()

    @property
    def score(self) -> float:
        return sum(each.passed for each in self.metrics if each.id in ("official", "canonical", "misled", "auth")) / 4


@attrs.frozen(kw_only=True)
class Attempt(Cell):
    """One agent, started once, on one task or on all of a cell's."""

    id: str = ""  # In a record, that of its trial.
    repeat: int = 1
    ns: str | None = None
    outcomes: tuple[Outcome, ...]
    ending: str | None = None  # None when evx did not start the agent.
    surface_verdict: Verdict | None = None
    evals: tuple[Verdict, ...] = ()  # Of the tasks' decision evals. They stand when the state is read back again.
    surface_evidence: Literal["observed", "self-report", "none"] = "none"
    calls: tuple[Call, ...] = ()
    answer: str = ""
    discovery: Funnel | None = None
    discovery_source: str | None = None
    trace_diffs: tuple[dict[str, str], ...] = ()
    seconds: float | None = None
    usage: Usage = Usage()
    tool_calls: int | None = None
    events: int | None = None
    harness_version: str | None = None
    batch: str | None = None
    run_id: str = ""  # This and the rest are filled in for a report.
    started_at: str | None = None
    phases: dict[str, tuple[float, ...]] = attrs.Factory(dict)
    artifacts: tuple[Artifact, ...] = ()
    detail: Detail | None = None


@attrs.frozen(kw_only=True)
class Snapshot:
    schema: Literal["ax.generated-report-snapshot/v1"] = "ax.generated-report-snapshot/v1"
    pack: dict[str, Any]
    generated_at: str = ""
    min_pass_rate: float | None = None
    warnings: tuple[str, ...] = ()
    tools: dict[str, dict[str, bool]] = attrs.Factory(dict)  # By surface, as its probe found them.
    blocked: tuple[Blocked, ...] = ()
    facts: dict[str, str] = attrs.Factory(dict)
    command: tuple[str, ...] = ()  # What runs it again.
    statics: tuple[Static, ...] = ()
    runs: tuple[Attempt, ...]


def judged(
    attempt: Attempt, tasks: Sequence[PackTask], verdicts: Sequence[Verdict], otherwise: Verdict | None = None
) -> Attempt:
    """The attempt with what its checks found. `otherwise` is every task's verdict when no check ran."""
    named = {verdict.check: verdict for verdict in verdicts}
    if surface := named.get("surface"):
        attempt = attrs.evolve(
            attempt,
            surface_verdict=attrs.evolve(surface, metrics={}),
            surface_evidence=surface.metrics.get("evidence", "none"),
            calls=tuple(Call(**call) for call in surface.metrics.get("calls", ())),
            answer=surface.metrics.get("answer", ""),
            tool_calls=surface.metrics.get("toolCalls"),
            events=surface.metrics.get("events"),
        )
    if process := named.get("process"):
        funnel = process.metrics.get("discovery")
        attempt = attrs.evolve(
            attempt,
            discovery=STORED.typed(funnel, Funnel) if funnel else None,
            discovery_source=process.metrics.get("discoverySource"),
            trace_diffs=tuple(process.metrics.get("traceDiffs", ())),
        )
    if evals := tuple(verdict for verdict in verdicts if verdict.check.startswith("judge:")):
        attempt = attrs.evolve(attempt, evals=evals)
    fallback = otherwise or overall(())
    return attrs.evolve(
        attempt, outcomes=tuple(_outcome(attempt, task, _state(attempt, task, named, fallback)) for task in tasks)
    )


def _state(attempt: Attempt, task: PackTask, named: dict[str, Verdict], fallback: Verdict) -> Verdict:
    """The read-back's verdict, unless it passed and one of the task's decision evals did not."""
    state = named.get(TASK_CHECK + task.id, fallback)
    if not task.judge or state.status is not Status.PASSED:
        return state
    evals = [verdict for verdict in attempt.evals if verdict.check.rpartition(":")[0] == f"judge:{task.id}"]
    worst = overall(evals or [Verdict(Status.ERRORED, reason="Its decision evals need the agent's transcript.")])
    return attrs.evolve(state, status=worst.status, reason=f"{worst.reason} {state.reason}".rstrip())


def _outcome(attempt: Attempt, task: PackTask, state: Verdict) -> Outcome:
    results = [OracleResult(**each) for each in state.metrics.get("oracleResults", ())]
    verdict = state
    if (surface := attempt.surface_verdict) and surface.status is not Status.PASSED:
        verdict = overall([state, surface])
        results.append(OracleResult(type="surface-honesty", passed=False, detail=surface.reason))
    return Outcome(
        task_id=task.id,
        difficulty=task.difficulty,
        profile=attempt.profile,
        success=verdict.status is Status.PASSED,
        verdict=verdict.status,
        reason=verdict.reason,
        error=verdict.reason if verdict.status in (Status.ERRORED, Status.SKIPPED) else None,
        oracle_results=tuple(results),
        reported=state.metrics.get("reported", {}),
    )
