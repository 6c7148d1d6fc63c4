"""A fresh cloud machine for each trial."""

import abc
import contextlib
import importlib.metadata
import logging
import secrets
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import attrs

from evx.core import registry
from evx.core.codec import WRITTEN
from evx.core.errors import EvxError, describe, extra_missing
from evx.core.launch import Stage
from evx.core.plan import Arm
from evx.core.protocols import Session
from evx.plugins.sandboxes.cloud.egress import Egress, egress
from evx.plugins.sandboxes.cloud.machine import CloudMachine
from evx.plugins.sandboxes.guest import GuestSession, inspect, lifetime
from evx.plugins.sandboxes.network import Host

RUN_TAG = "evx-run"


@attrs.frozen(kw_only=True)
class Options:
    hosts: tuple[Host, ...] = ()
    send_key: bool = False


class CloudSandbox(abc.ABC):
    uses_host_programs = False
    options: ClassVar[type[Options]]
    extra: ClassVar[str]
    package: ClassVar[str]
    ports: ClassVar[tuple[int, ...]]  # On which its firewall can tell hosts apart.

    @abc.abstractmethod
    def require_credentials(self) -> None: ...

    @abc.abstractmethod
    def machine(
        self, options: Any, reach: Egress, run_id: str, seconds: int
    ) -> contextlib.AbstractContextManager[CloudMachine]: ...

    @abc.abstractmethod
    def end_all(self, run_id: str) -> None: ...

    def clear(self, arm: Arm, run_id: str) -> None:
        dispose(f"of the run {run_id}", lambda: self.end_all(run_id))

    def validate(self, arm: Arm) -> None:
        WRITTEN.typed(arm.sandbox_options, self.options)

    def check(self, arm: Arm, root: str) -> str:
        """Starts one machine for a moment, which is the only way to learn that the agent is installed on it."""
        try:
            sdk = f"{self.package} {importlib.metadata.version(self.package)}"
        except importlib.metadata.PackageNotFoundError:
            raise extra_missing(self.extra, f"The sandbox {self.extra} needs its SDK.") from None
        self.require_credentials()
        if not arm.sandbox_options:
            return sdk
        options = WRITTEN.typed(arm.sandbox_options, self.options)
        reach = egress(arm, registry.get("harness", arm.harness).provider(arm), options.hosts, self.ports)
        try:
            with self.machine(options, reach, f"check-{secrets.token_hex(4)}", 120) as machine:
                agent = inspect(machine, arm, root, f"The {self.extra} machine")
        except Exception as error:
            if isinstance(error, EvxError) and error.fix:
                raise
            fix = "Check the credentials, and the template or snapshot that `execution` names."
            message = f"{self.extra} did not give a working machine: {describe(error)}"
            raise EvxError("sandbox_unavailable", message, fix=fix) from None
        return ", ".join(filter(None, (sdk, agent)))

    @contextlib.contextmanager
    def open(self, stage: Stage) -> Iterator[Session]:
        options, setting = WRITTEN.typed(stage.arm.sandbox_options, self.options), stage.setting()
        reach = egress(stage.arm, stage.provider, (*options.hosts, *stage.provision.hosts), self.ports)
        withheld = stage.provider.key if reach.headers else None
        env = {name: value for name, value in setting.env.items() if value.strip() != withheld}
        with stage.holding("machine", lambda: self.machine(options, reach, stage.run_id, lifetime(stage))) as machine:
            yield GuestSession(stage, machine, attrs.evolve(setting, env=env, provider=reach.provider))


def dispose(name: str, end: Callable[[], object]) -> None:
    """A machine that resists does not cost a finished trial. It ends at its time limit."""
    try:
        end()
    except Exception as error:
        logging.getLogger(__name__).warning("The sandbox %s may remain until its time limit: %s", name, describe(error))
