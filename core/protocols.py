"""What the hooks return. Verifiers and backends are in `judging`."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from evx.core.launch import Observation, Provider, Setting, Stage
    from evx.core.plan import Arm, Plan, Slot
    from evx.core.process import Command, Exit
    from evx.core.record import Run
    from evx.core.store import Store
    from evx.core.trace import Trace
    from evx.core.trial import Trial, Wait

    # Asked before each slot starts. None lets it run; a trial, skipped or carried from elsewhere, takes its place.
    Policy = Callable[[Slot, Run], Trial | Wait | None]


class Harness(Protocol):
    @property
    def inherited(self) -> Collection[str]:
        """Names of files that the agent loads from folders above its workspace."""

    @property
    def can_be_read_only(self) -> bool:
        """Whether the agent leaves its workspace alone unless the arm has `write`."""

    @property
    def attaches_mcp(self) -> bool:
        """Whether `command` passes on the setting's MCP servers."""

    def validate(self, arm: Arm) -> None:
        """Raise a ValueError, starting with the key at fault, if the arm could run on no machine."""

    def check(self, arm: Arm, root: str) -> str:
        """Before any spend: the agent's version, or an EvxError that says why the arm cannot run here."""

    def provider(self, arm: Arm) -> Provider:
        """Where the model is and which credential opens it, or an EvxError when there is none."""

    def command(self, setting: Setting) -> Command:
        """How to start the agent."""

    def decode(self, lines: Iterable[str], exit: Exit, arm: Arm) -> Trace:
        """Read the agent's stdout, which may be cut off anywhere and may hold anything."""


class Session(Protocol):
    """One open sandbox."""

    setting: Setting

    def run(self, command: Command, timeout: float) -> Exit:
        """Run to the end. When this returns, nothing that the command started is alive."""

    def observation(self) -> Observation:
        """Asked once, after the sandbox has closed."""


class Sandbox(Protocol):
    """A sandbox may also have `audit(trial, store)`, which raises an EvxError when its own evidence is wrong."""

    @property
    def uses_host_programs(self) -> bool:
        """False when the agent is installed in the sandbox's own image, so the host cannot tell its version."""

    def validate(self, arm: Arm) -> None:
        """Raise a ValueError, starting with the key at fault, if the arm's `sandbox_options` are wrong."""

    def check(self, arm: Arm, root: str) -> str:
        """Before any spend: the version of what it runs on, or an EvxError that names the fix."""

    def open(self, stage: Stage) -> AbstractContextManager[Session]:
        """When the block ends, the stage's workspace holds the agent's work and the sandbox is gone.

        A machine with files of its own goes through `stage.holding`, so that they are there for the next turn.
        """

    def clear(self, arm: Arm, run_id: str) -> None:
        """Remove whatever a killed run of this id left. Called before a run and before each resume."""


class Job(Protocol):
    """A job may also have `provision(stage)`: a context manager that yields a Provision, open until the verdict.

    With `drive(stage, stopwatch) -> Outcome` it takes the agent's turns itself, through `turns.take_turn`.
    It may also have `report(record)` and `current(root, experiments)`: see `kit.report`.
    With `examine(plan)` it raises an EvxError when the machine that is to run the trials lacks something.
    """

    def policies(self, plan: Plan) -> Sequence[Policy]:
        """What may stop a slot from starting."""

    def revise(self, plan: Plan, store: Store, source: Path | None) -> Plan:
        """The same plan with its checks as they are now declared, in `source` or where they first were."""

    def result(self, run: Run) -> Any:
        """The attrs value to store as `result.json`."""

    def summary(self, result: Any) -> str:
        """The result in plain words."""
