"""One turn of an agent in its sandbox, and whose fault an early end was."""

import contextlib
import time
from collections.abc import Callable, Iterator

import attrs

from evx.core import registry
from evx.core.capture import Capture
from evx.core.errors import describe
from evx.core.launch import Stage
from evx.core.process import Exit
from evx.core.protocols import Harness, Sandbox
from evx.core.text import clip, well_formed
from evx.core.trace import Trace, Usage
from evx.core.trial import Ending, Verdict


@attrs.frozen(kw_only=True)
class Outcome:
    """What an agent did in one turn, or in all the turns of a trial."""

    trace: Trace
    ending: Ending
    reason: str = ""  # Why it did not finish.
    seconds: float
    exit_code: int | None = None
    verdict: Verdict | None = None  # From a job that has called `judge` between turns. It stands for the trial.
    verdicts: tuple[Verdict, ...] = ()


class Stopwatch:
    """Times the phases of a trial, from when it is made."""

    def __init__(self) -> None:
        self._start = time.monotonic()
        self._spans: dict[str, tuple[float, float]] = {}

    @property
    def phases(self) -> dict[str, tuple[float, ...]]:
        return dict(sorted(self._spans.copy().items(), key=lambda span: (span[1][0], span[0].count("/"))))

    def lap(self, name: str, since: float | None = None) -> None:
        since = since or self._start
        self._spans[name] = round(since - self._start, 4), round(time.monotonic() - since, 4)

    @contextlib.contextmanager
    def phase(self, name: str) -> Iterator[None]:
        since = time.monotonic()
        try:
            yield
        finally:
            self.lap(name, since)


def take_turn(stage: Stage, timeout: float, overdue: Callable[[Capture], bool] | None = None) -> Outcome:
    """Give the agent the provision's prompt. When this returns, none of its processes is alive."""
    harness: Harness = registry.get("harness", stage.arm.harness)
    sandbox: Sandbox = registry.get("sandbox", stage.arm.sandbox)
    with sandbox.open(stage) as session:
        exit = session.run(attrs.evolve(harness.command(session.setting), overdue=overdue), timeout)
        stage.keep("agent.stdout", exit.stdout.file)
        stage.keep("agent.stderr", exit.stderr.file)
    seen = session.observation()
    try:
        trace = harness.decode(exit.stdout.lines(), exit, stage.arm)
    except Exception as error:
        trace = Trace(complete=False, outage=f"its stream could not be read: {describe(error)}")
    # An agent that got to its end has outlived whatever outage was seen.
    outage = seen.outage if exit.ending is not Ending.FINISHED or not trace.complete else None
    running_total = stage.provision.resume and trace.complete and getattr(harness, "totals_conversation", False)
    usage = _reconciled(trace.usage.beyond(stage.provision.used) if running_total else trace.usage, seen.usage)
    trace = attrs.evolve(
        trace,
        answer=well_formed(trace.answer),
        events=(*trace.events, *seen.events),
        usage=stage.arm.price.applied(usage) if stage.arm.price else usage,
        treated=seen.treated,
        outage=trace.outage or (None if trace.failure else outage),
    )
    ending, reason = _ending(exit, trace)
    return Outcome(trace=trace, ending=ending, reason=clip(reason), seconds=exit.seconds, exit_code=exit.code)


def _reconciled(own: Usage, seen: Usage | None) -> Usage:
    """Tokens counted outside win. Where the agent agrees on them, it knows the price better."""
    if seen and own.cost_usd and (own.input_tokens, own.output_tokens) == (seen.input_tokens, seen.output_tokens):
        return attrs.evolve(seen, cost_usd=own.cost_usd)
    return seen or own


def _ending(exit: Exit, trace: Trace) -> tuple[Ending, str]:
    """An outage comes first, since agents report one by any exit status, or by hanging."""
    if trace.outage and exit.ending not in (Ending.INTERRUPTED, Ending.OUTAGE):
        return Ending.OUTAGE, f"The agent could not be measured: {trace.outage}"
    if trace.failure and exit.ending in (Ending.FINISHED, Ending.CRASHED):
        return Ending.CRASHED, f"The agent gave up: {trace.failure}"
    if exit.ending is not Ending.FINISHED:
        return exit.ending, f"The agent {exit.explained()}"
    if not trace.complete:
        return Ending.OUTAGE, "The agent exited normally, but its stream has no closing event."
    return Ending.FINISHED, ""
