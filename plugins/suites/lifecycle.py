"""Setup in order, and teardown in reverse whatever has failed or been cancelled."""

import contextlib
import os
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import attrs

from evx.core.errors import describe
from evx.core.launch import Stage
from evx.core.plan import rooted
from evx.core.process import Command, Runner, Stop
from evx.core.text import clip
from evx.core.trial import Ending
from evx.plugins.suites import notices
from evx.plugins.suites.assertions import Unavailable
from evx.plugins.suites.box import Box
from evx.plugins.suites.layers import Plugin, Scope, Shell, Step
from evx.plugins.suites.pairs import Setup
from evx.plugins.suites.supervision import Overdue, called, supervised

STEP_SECONDS = 600  # For a function. A command has a timeout of its own.


class StepFailed(Unavailable):
    """A setup that fails says nothing about the agent."""


@attrs.frozen(kw_only=True)
class Context:
    """What a step that is a function may take."""

    experiment: str
    eval: str | None  # At the scope `eval`.
    flags: dict[str, Any]
    root: Path
    state: dict[str, Any]  # Shared by one plugin's setup and its teardown.
    sandbox: Box | None  # At the scopes `sandbox` and `eval`.


class Scoped:
    """The plugins of one scope. Without a stage, their commands run on this machine, in the project's root."""

    def __init__(self, setup: Setup, scope: Scope, stage: Stage | None = None, eval: str | None = None) -> None:
        self.plugins = [_Steps(setup, plugin, stage, eval) for _, plugin in setup.scope(scope)]
        self.begun: list[_Steps] = []

    def set_up(self, stop: Stop) -> None:
        for each in self.plugins:
            self.begun.append(each)
            each.all(each.plugin.setup, "setup", stop)

    def tear_down(self) -> bool:
        """A failure costs no verdict and stops no other teardown. It is reported, and the run exits 1."""
        clean = True
        for each in reversed(self.begun):
            for step in each.plugin.teardown:
                try:
                    each.all([step], "teardown", Stop())
                except StepFailed as error:
                    where = {"experimentId": each.setup.variant.id, "phase": f"{each.plugin.scope}.teardown"}
                    notices.warn("teardown_failed", str(error), level="error", **where)
                    clean = False
        return clean


@contextlib.contextmanager
def entered(
    setup: Setup, scope: Scope, stop: Stop, stage: Stage | None = None, eval: str | None = None
) -> Iterator[None]:
    scoped = Scoped(setup, scope, stage, eval)
    try:
        scoped.set_up(stop)
        yield
    finally:
        scoped.tear_down()


@attrs.frozen
class _Steps:
    setup: Setup
    plugin: Plugin
    stage: Stage | None
    eval: str | None
    state: dict[str, Any] = attrs.Factory(dict)

    def all(self, steps: Sequence[Step], phase: str, stop: Stop) -> None:
        for step in steps:
            try:
                self._run(step, stop)
            except KeyboardInterrupt:
                raise
            except BaseException as error:
                cause = str(error) if isinstance(error, Unavailable) else describe(error)
                whose = f' of "{self.plugin.name}"' if self.plugin.name else ""
                raise StepFailed(clip(f"The {self.plugin.scope} {phase}{whose} failed: {cause}")) from None

    def _run(self, step: Step, stop: Stop) -> None:
        setup, box = self.setup, None
        if self.stage:
            stage = attrs.evolve(self.stage, runner=attrs.evolve(self.stage.runner, stop=stop))
            box = Box(stage, Path(setup.definition.file).parent, lambda: contextlib.nullcontext(604_800.0))
        if isinstance(step, Shell):
            return _in_box(step, box) if box else _on_host(step, setup.project.root, stop)
        context = Context(
            experiment=setup.variant.id,
            eval=self.eval,
            flags=setup.experiment.flags,
            root=setup.project.root,
            state=self.state,
            sandbox=box,
        )
        return _call(step, context, stop)


def _call(function: Callable[..., object], context: Context, stop: Stop) -> None:
    def work() -> object:
        if hasattr(found := called(function, context), "gi_frame"):
            raise TypeError("a step may not yield. Give the rest as a teardown")
        return found

    try:
        supervised(work, time.monotonic() + STEP_SECONDS, stop)
    except Overdue:
        raise Unavailable("it was cancelled" if stop.requested else f"it took over {STEP_SECONDS} s") from None


def _in_box(step: Shell, box: Box) -> None:
    done = box.run(step.argv, env=step.env, stdin=step.stdin, timeout=step.timeout_seconds)
    if not done.ok:
        ended = "timed out" if done.exit_code is None else f"exited with status {done.exit_code}"
        raise Unavailable(
            ": ".join(filter(None, (f"`{clip(step.text, 200)}` {ended}", "\n".join(done.stderr.splitlines()[-8:]))))
        )


def _on_host(step: Shell, root: Path, stop: Stop) -> None:
    argv = rooted(step.argv, str(root))
    command = Command(argv=argv, cwd=str(root), env={**os.environ, **step.env}, stdin=step.stdin.encode())
    with tempfile.TemporaryDirectory(prefix="evx-step-") as folder:
        exit = Runner(folder=Path(folder), stop=stop).run(command, step.timeout_seconds)
        if exit.ending is not Ending.FINISHED:
            raise Unavailable(f"`{clip(step.text, 200)}` {exit.explained()}")
