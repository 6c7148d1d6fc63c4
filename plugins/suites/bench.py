"""One attempt under way: its clock, its turns, and how it ended. `Attempt` is the face that evals see."""

import contextlib
import json
import secrets
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import attrs

from evx.core import registry
from evx.core.errors import describe, out_of_space
from evx.core.launch import Stage
from evx.core.text import clip, well_formed
from evx.core.trace import Trace, Usage
from evx.core.trial import Ending
from evx.core.turns import Outcome, Stopwatch, take_turn
from evx.plugins.suites import reads
from evx.plugins.suites.assertions import Sheet, Stopped, Unavailable
from evx.plugins.suites.box import Box
from evx.plugins.suites.exchanges import Exchange
from evx.plugins.suites.own_agents import Request, respond
from evx.plugins.suites.pairs import Pair

MAX_TURNS = 1000
HISTORY = "conversation.json"  # In the home of a `command` agent, which has no memory of its own.


@attrs.define
class Thread:
    """One conversation."""

    exchanges: list[Exchange] = attrs.Factory(list)
    state: dict[str, Any] = attrs.Factory(dict)
    id: str = attrs.Factory(lambda: secrets.token_hex(8))

    def messages(self, prompt: str) -> list[dict[str, str]]:
        said = [pair for each in self.exchanges for pair in (("user", each.prompt), ("assistant", each.trace.answer))]
        return [{"role": role, "content": text} for role, text in (*said, ("user", prompt))]


class Bench:
    def __init__(self, stage: Stage, pair: Pair, clock: Stopwatch) -> None:
        self.stage, self.pair, self.clock = stage, pair, clock
        setup = pair.setup
        self.exchanges: list[Exchange] = []
        self.ending, self.reason = Ending.FINISHED, ""
        self.sandbox_down = self.in_own_agent = self.prepared = self.cut_short = False
        self.deadline = 0.0
        self.sheet = Sheet(setup.project.sources, stage.plan, setup.judge.spec if setup.judge else None, self.alive)
        self.box = Box(stage, Path(setup.definition.file).parent, self.using)
        self._closed = False
        self._busy = threading.RLock()

    def alive(self) -> None:
        if self._closed or self.ending is not Ending.FINISHED:
            self.cut_short = True
            raise Stopped

    def close(self) -> None:
        """Returns once no process of the attempt is alive. Each has the attempt's deadline, so that is soon."""
        self._closed = True
        with self._busy:
            pass

    def end(self, ending: Ending, reason: str) -> None:
        """The first reason stands."""
        if self.ending is Ending.FINISHED:
            self.ending, self.reason = ending, clip(reason)

    @contextlib.contextmanager
    def using(self) -> Iterator[float]:
        with self._busy:
            self.alive()
            yield max(self.deadline - time.monotonic(), 0.001)

    def send(self, thread: Thread, prompt: str) -> Exchange:
        """A turn that the agent does not finish ends the attempt."""
        if not isinstance(prompt, str):
            raise TypeError(f"send() takes text, not {type(prompt).__name__}.")
        if (number := len(self.exchanges) + 1) > MAX_TURNS:
            raise ValueError(f"An attempt may have up to {MAX_TURNS:,} turns.")
        prompt, started = well_formed(prompt), time.monotonic()
        with self.using():
            self.box.begin(self.prepared)
        with self.clock.phase(f"test/turn {number}"):
            turn = self._started if isinstance(self.pair.setup.agent.harness, str) else self._called
            outcome, details = turn(thread, prompt, number)
        exchange = Exchange(prompt=prompt, trace=outcome.trace, seconds=time.monotonic() - started, **details)
        thread.exchanges.append(exchange)
        self.exchanges.append(exchange)
        if outcome.ending is not Ending.FINISHED:
            self.end(outcome.ending, self.late() if outcome.ending is Ending.TIMED_OUT else outcome.reason)
            raise Stopped
        return exchange

    def late(self) -> str:
        return f"The agent timed out after {self.pair.setup.timeout:g} s"

    def _called(self, thread: Thread, prompt: str, number: int) -> tuple[Outcome, dict[str, Any]]:
        setup, arm = self.pair.setup, self.stage.arm
        assert not isinstance(setup.agent.harness, str)
        request = Request(
            prompt=prompt,
            messages=thread.messages(prompt),
            conversation=thread.id,
            model=arm.model,
            effort=arm.effort,
            flags=setup.experiment.flags,
            workspace=self.stage.folder / "workspace",
            state=thread.state,
        )
        self.in_own_agent = True
        outcome, reply = respond(setup.agent.harness, request, self.stage, self.deadline - time.monotonic())
        self.alive()
        self.in_own_agent = False
        if outcome.ending is not Ending.FINISHED:
            self.stage.keep("agent.stderr", reply.data.encode(errors="replace"))
        return outcome, {"data": reply.data, "hidden": "all" if reply.calls is None else None}

    def _started(self, thread: Thread, prompt: str, number: int) -> tuple[Outcome, dict[str, Any]]:
        stage, prefix = self.stage, f"turn-{number}/" if number > 1 else ""
        harness = registry.get("harness", stage.arm.harness)
        resume = thread.exchanges[-1].trace.conversation if thread.exchanges else None
        if thread.exchanges and not resume and harness.can_be_read_only:
            raise Unavailable(f"the harness {stage.arm.harness} cannot go on with a conversation")
        with self.using() as left, reads.paused():
            env = dict(stage.provision.env)
            if not harness.can_be_read_only:
                env["EVX_CONVERSATION_FILE"] = str(file := stage.folder / "home" / HISTORY)
                file.unlink(missing_ok=True)
                with file.open("x") as opened:
                    json.dump(thread.messages(prompt), opened)
            used = Usage.total(each.trace.usage for each in thread.exchanges)
            provision = attrs.evolve(stage.provision, prompt=prompt, resume=resume, used=used, env=env)
            own = attrs.evolve(stage, provision=provision, keep=lambda name, data: stage.keep(prefix + name, data))
            try:
                outcome = take_turn(own, left)
            except Exception as error:
                if out_of_space(error):
                    raise
                reason = f"The agent could not be run: {describe(error)}"
                outcome = Outcome(trace=Trace(complete=False), ending=Ending.OUTAGE, reason=reason, seconds=0)
        self.sandbox_down |= outcome.ending is Ending.OUTAGE and outcome.reason.startswith("The agent could not be run")
        partial = stage.arm.sandbox == "local" and getattr(harness, "hides_commands_unconfined", False)
        return outcome, {"hidden": "all" if not harness.can_be_read_only else "shell" if partial else None}
