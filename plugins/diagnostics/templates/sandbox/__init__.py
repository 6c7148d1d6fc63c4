"""A sandbox that isolates nothing: it runs the agent on this machine, at a low priority."""

import contextlib
import shutil
from collections.abc import Iterator

import attrs

from evx.core import Arm, Command, EvxError, Exit, Observation, Sandbox, Session, Stage, hookimpl


class MyPluginSession:
    def __init__(self, stage: Stage) -> None:
        self.setting, self._runner = stage.setting(), stage.runner

    def run(self, command: Command, timeout: float) -> Exit:
        """A missing program is left to the runner, since `nice` would report it as the agent's own exit status."""
        found = shutil.which(command.argv[0], path=command.env.get("PATH"))
        return self._runner.run(attrs.evolve(command, argv=("nice", *command.argv)) if found else command, timeout)

    def observation(self) -> Observation:
        return Observation()


class MyPluginSandbox:
    uses_host_programs = True

    def validate(self, arm: Arm) -> None:
        for key in arm.sandbox_options:
            raise ValueError(f"{key} is not a known key.")

    def check(self, arm: Arm, root: str) -> str:
        if not shutil.which("nice"):
            raise EvxError("sandbox_missing", "nice is not installed.", fix="Install coreutils.")
        return ""

    @contextlib.contextmanager
    def open(self, stage: Stage) -> Iterator[Session]:
        yield MyPluginSession(stage)

    def clear(self, arm: Arm, run_id: str) -> None:
        """Remove any container or machine that a killed run of this id left."""


@hookimpl
def evx_sandbox() -> Sandbox:
    return MyPluginSandbox()
