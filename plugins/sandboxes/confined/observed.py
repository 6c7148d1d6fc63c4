"""Confinement with strace outside it, and a receipt that ties the observer's logs to their trial."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import attrs

from evx.core.codec import STORED, to_line
from evx.core.errors import EvxError
from evx.core.launch import Observation, Stage
from evx.core.store import Store
from evx.core.trace import Event
from evx.core.trial import Artifact, Status, Trial
from evx.plugins.sandboxes.confined import syscalls
from evx.plugins.sandboxes.confined.sandbox import ConfinedSandbox, ConfinedSession
from evx.plugins.sandboxes.network import Network

RECEIPT = "observer/receipt.json"
SYSCALLS = "observer/syscalls.log"
_SANDBOX_PROGRAMS = 2  # bwrap and init.py.


@attrs.frozen(kw_only=True)
class Receipt:
    schema: Literal["evx.observer-receipt/v1"] = "evx.observer-receipt/v1"
    run_id: str  # The run in which the agent ran. A regrade keeps it.
    trial: str
    attempt: int
    covers: tuple[str, ...] = ("programs started", "connections attempted", "model requests")
    shown: tuple[str, ...]
    hosts: tuple[str, ...]
    artifacts: tuple[Artifact, ...]


class ObservedSession(ConfinedSession):
    def __init__(self, stage: Stage, network: Network) -> None:
        super().__init__(stage, network)
        self._logs: list[Path] = []
        self._events: tuple[Event, ...] = ()

    def watcher(self) -> Sequence[str]:
        self._logs.append(self.stage.folder / f"strace-{len(self._logs)}.log")  # Beside what the agent sees.
        return _strace(self._logs[-1])

    def finish(self) -> None:
        super().finish()
        stage = self.stage
        for number, path in enumerate(self._logs):
            with path.open("rb") as log:
                self._events += tuple(syscalls.events(log, skip=_SANDBOX_PROGRAMS, served=self.network.ports))
                stage.keep(SYSCALLS + (f".{number}" if number else ""), log)
        receipt = Receipt(
            run_id=stage.run_id,
            trial=stage.slot.id,
            attempt=stage.attempt,
            shown=tuple(map(str, self.view.shown)),
            hosts=(*stage.arm.sandbox_options.get("hosts", ()), *stage.provision.hosts),
            artifacts=stage.kept(),
        )
        stage.keep(RECEIPT, to_line(receipt))

    def observation(self) -> Observation:
        seen = super().observation()
        return attrs.evolve(seen, events=(*self._events, *seen.events))


class ObservedSandbox(ConfinedSandbox):
    session = ObservedSession
    tools = (*ConfinedSandbox.tools, ("strace", "strace"))

    def probe_watcher(self, folder: Path) -> Sequence[str]:
        return _strace(folder / "strace.log")

    def audit(self, trial: Trial, store: Store) -> None:
        """Raise unless a measured trial has its own receipt, and every log that the receipt lists."""
        if trial.status not in (Status.PASSED, Status.FAILED):
            return
        kept = trial.artifact(RECEIPT)
        receipt = kept and STORED.typed(json.loads(store.read(kept.sha256)), Receipt)
        if not receipt or (receipt.trial, receipt.attempt) != (trial.id, trial.attempt):
            raise EvxError("receipt_invalid", f"The trial {trial.id} has no observer receipt of its own.")
        if not trial.artifact(SYSCALLS) or not {trial.artifact(SYSCALLS)} <= set(receipt.artifacts) <= set(
            trial.artifacts
        ):
            raise EvxError("receipt_invalid", f"The evidence of {trial.id} is not what its observer receipt lists.")


def _strace(log: Path) -> list[str]:
    return [shutil.which("strace") or "strace", *syscalls.ARGUMENTS, "-o", str(log)]
