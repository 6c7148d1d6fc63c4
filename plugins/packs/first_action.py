"""When an agent makes its first call, and `--first-action-timeout`, which ends one that makes none."""

import time

import attrs

from evx.core import registry
from evx.core.capture import Capture
from evx.core.launch import Stage
from evx.core.process import Exit
from evx.core.trial import Ending
from evx.core.turns import Outcome, Stopwatch, take_turn

PHASE, NO_CALL = "agent/until the first call", "agent/without a call"
_QUICK_BYTES = 1 << 16  # A longer stream is read again only when it has grown by a tenth, or at the limit.


def timed_turn(stage: Stage, clock: Stopwatch, limit: float) -> Outcome:
    """A `limit` of 0 is none."""
    watch = Watch(stage, clock, limit)
    with clock.phase("agent"):
        outcome = take_turn(stage, stage.plan.limits.timeout_seconds, watch if shows_calls(stage.arm.harness) else None)
    if watch.started and not any(event.tool for event in outcome.trace.events):
        clock.lap(NO_CALL, watch.started)
    if watch.gave_up and outcome.ending is Ending.TIMED_OUT:
        return attrs.evolve(outcome, reason=f"The agent made no call in its first {limit:g} s")
    return outcome


def shows_calls(harness: str) -> bool:
    """evx can keep an agent read-only just where it knows the agent's tools."""
    return bool(registry.get("harness", harness).can_be_read_only)


@attrs.define
class Watch:
    """Asked while the agent runs whether it is overdue."""

    stage: Stage
    clock: Stopwatch
    limit: float
    started: float = 0
    read: int = 0
    acted: bool = False
    gave_up: bool = False

    def __call__(self, stdout: Capture) -> bool:
        self.started = self.started or time.monotonic()
        if self.acted:
            return False
        late = 0 < self.limit <= time.monotonic() - self.started
        if stdout.size > self.read * (1 if late or stdout.size <= _QUICK_BYTES else 1.1):
            self.read, self.acted = stdout.size, self._has_call(stdout)
            if self.acted:
                self.clock.lap(PHASE, self.started)
        self.gave_up = late and not self.acted
        return self.gave_up

    def _has_call(self, stdout: Capture) -> bool:
        lines, nothing = list(stdout.lines()), Capture(self.stage.folder, 0)
        so_far = Exit(ending=Ending.INTERRUPTED, seconds=0, stdout=nothing, stderr=nothing)
        try:
            trace = registry.get("harness", self.stage.arm.harness).decode(lines, so_far, self.stage.arm)
        except Exception:  # The turn reports a stream that cannot be read, as an outage.
            return False
        return any(event.tool for event in trace.events)
