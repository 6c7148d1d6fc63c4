"""No isolation: the agent runs as the user, with a fresh workspace and a fresh home."""

import contextlib
from collections.abc import Callable, Iterator

import attrs

from evx.core.hookspecs import hookimpl
from evx.core.launch import Observation, Setting, Stage
from evx.core.plan import Arm
from evx.core.process import Command, Exit
from evx.core.protocols import Sandbox, Session
from evx.plugins.sandboxes.logins import lent


@attrs.define
class LocalSession:
    setting: Setting
    _run: Callable[[Command, float], Exit]

    def run(self, command: Command, timeout: float) -> Exit:
        return self._run(command, timeout)

    def observation(self) -> Observation:
        return Observation()


class LocalSandbox:
    uses_host_programs = True

    def validate(self, arm: Arm) -> None:
        for key in arm.sandbox_options:
            raise ValueError(f"{key} is not a known key. The local sandbox takes only `kind`.")

    def check(self, arm: Arm, root: str) -> str:
        return ""

    @contextlib.contextmanager
    def open(self, stage: Stage) -> Iterator[Session]:
        with lent(stage):
            yield LocalSession(stage.setting(), stage.runner.run)

    def clear(self, arm: Arm, run_id: str) -> None:
        """The kernel clears processes and files, and there is nothing else."""


@hookimpl
def evx_sandbox() -> Sandbox:
    return LocalSandbox()
