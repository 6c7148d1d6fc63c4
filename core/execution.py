"""`execute`, the only loop that starts agents."""

from __future__ import annotations

import collections
import contextlib
import datetime
import queue
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import attrs

from evx.core import __version__, pins, registry
from evx.core.errors import Cancelled, EvxError, out_of_space
from evx.core.launch import environment
from evx.core.plan import Plan, Slot
from evx.core.process import Stop
from evx.core.record import Line, Record, Run
from evx.core.scratch import clear_remnants, scratch
from evx.core.trial import Status, Trial
from evx.core.workshop import DISK_FULL, Order, Workshop

if TYPE_CHECKING:
    from evx.core.protocols import Executor, Job, Policy


@attrs.frozen
class Update:
    """One step of a run, for progress displays and uploads. The run already includes it."""

    kind: Literal["run_started", "trial_started", "trial_ended"]
    run: Run
    slot: Slot | None = None
    folder: Path | None = None  # The record's.


Listener = Callable[[Update], None]
_IF_LOG = "If trials write to it, end its name in .log and start a new run."


def preflight(plan: Plan, *, agents: bool = True) -> dict[str, str]:
    """Refuse, before any spend, a plan that cannot run here. Returns the versions of its parts."""
    versions = {"evx": __version__}
    used = {("verifier", check.verifier) for task in plan.tasks for check in task.checks}
    for arm in {repr(attrs.evolve(arm, id="", overlay=None)): arm for arm in plan.arms if agents}.values():
        environment(arm, "", "")
        harness = registry.get("harness", arm.harness)
        sandbox = registry.get("sandbox", arm.sandbox)
        if sandbox.uses_host_programs:
            versions[f"agent {arm.harness}"] = harness.check(arm, plan.root)
        harness.provider(arm)
        versions[f"sandbox {arm.sandbox}"] = sandbox.check(arm, plan.root)
        used |= {("harness", arm.harness), ("sandbox", arm.sandbox)}
    for kind, name in sorted({*used, ("executor", plan.executor)}):
        registry.get(kind, name)
        versions[f"plugin {kind}:{name}"] = registry.packages(kind, name)[0]
    return {part: version for part, version in versions.items() if version}


def execute(record: Record, listeners: Sequence[Listener] = (), versions: dict[str, str] | None = None) -> Any:
    """Run what the record lacks, store the result and return it. Pass `versions` if `preflight` has just run.

    When it stops early, it still stores a result, with the missing trials as skipped, and then raises.
    """
    job: Job = registry.get("job", record.run.plan.job)
    stop = Stop()
    with record.writing(), _stopping_on_signals(stop):
        loop = _Loop(record, stop, job.policies(record.run.plan), listeners)
        try:
            loop.finish(versions)
            result = job.result(record.run)
            record.conclude(result)
        except Exception as error:
            with contextlib.suppress(OSError):
                record.conclude(job.result(record.run))
            if out_of_space(error):
                raise loop.halt("disk_full", "The disk is full. Free some space.") from error
            raise
    return result


class _Loop:
    def __init__(self, record: Record, stop: Stop, policies: Sequence[Policy], listeners: Sequence[Listener]) -> None:
        self.record, self.run, self.plan = record, record.run, record.run.plan
        self.stop, self.policies, self.listeners = stop, policies, listeners
        self.starts_agents = not self.run.header.cites or self.run.header.cites.purpose != "regrade"
        self.waiting = collections.deque(slot for slot in self.plan.slots if self._open(self.run.trial(slot.id)))
        self.fault: BaseException | None = None

    def finish(self, versions: dict[str, str] | None) -> None:
        header = self.run.header
        clear_remnants(header.id, datetime.datetime.fromisoformat(header.created_at).timestamp())
        if not self.waiting:
            return
        if obstacle := self._obstacle():
            raise obstacle
        self.record.append(Line(versions=versions or preflight(self.plan, agents=self.starts_agents)))
        for arm in {arm.sandbox: arm for arm in self.plan.arms if self.starts_agents}.values():
            registry.get("sandbox", arm.sandbox).clear(arm, header.id)
        inherited = {name for arm in self.plan.arms for name in registry.get("harness", arm.harness).inherited}
        executor: Executor = registry.get("executor", self.plan.executor)
        with scratch(header.id, inherited if self.starts_agents else ()) as folder:
            workshop = Workshop(header.id, self.plan, self.record.store, folder, self.stop)
            self._qualify(workshop)
            self._tell("run_started")
            with executor.start(workshop) as submit:
                try:
                    self._work(submit)
                except BaseException:
                    self.stop.request()
                    raise
        if (obstacle := self._obstacle()) and not self.run.settled:
            raise obstacle

    def halt(self, code: str, cause: str, kind: type[EvxError] = EvxError) -> EvxError:
        done = sum(self.run.trial(slot.id).status is not Status.SKIPPED for slot in self.plan.slots)
        folder = str(self.record.folder)
        message = f"{cause} {done:,} of {len(self.plan.slots):,} trials are kept in {folder}."
        return kind(code, message, fix=["evx", "resume", folder], details={"output": folder})

    def _work(self, submit: Callable[[Order], Future[Trial]]) -> None:
        """After a fault nothing new starts, but trials that are running finish and are kept."""
        ended: queue.SimpleQueue[Future[Trial]] = queue.SimpleQueue()
        running: dict[Future[Trial], Slot] = {}
        while True:
            while self.waiting and len(running) < self.plan.limits.concurrency and not self._obstacle():
                if order := self._admit(self.waiting.popleft()):
                    future = submit(order)
                    running[future] = order.slot
                    future.add_done_callback(ended.put)
                    self._tell("trial_started", order.slot)
            if not running:
                return
            try:
                future = ended.get(timeout=0.2)  # A signal that another thread received is handled on waking.
            except queue.Empty:
                continue
            try:
                self._keep(running.pop(future), future.result())
            except Exception as error:
                self.fault = self.fault or error

    def _admit(self, slot: Slot) -> Order | None:
        last = self.run.trial(slot.id)
        if last.awaits_verdict:
            return Order(slot=slot, attempt=last.attempt, kept=last)
        for policy in self.policies:
            if stand_in := policy(slot, self.run):
                self.record.append(
                    Line(trial=attrs.evolve(stand_in, attempt=stand_in.attempt or last.attempt)), sync=False
                )
                self._tell("trial_ended", slot)
                return None
        return Order(slot=slot, attempt=last.attempt + 1)

    def _keep(self, slot: Slot, trial: Trial) -> None:
        self.record.append(Line(trial=trial))
        self.record.full |= trial.reason == DISK_FULL
        if self.starts_agents and self.run.will_retry(trial):
            self.waiting.appendleft(slot)
        self._tell("trial_ended", slot)

    def _open(self, trial: Trial) -> bool:
        """Whether a slot still has work to do."""
        return (not trial.settled or self.run.will_retry(trial)) if self.starts_agents else trial.awaits_verdict

    def _obstacle(self) -> BaseException | None:
        if self.stop.requested:
            return self.halt("cancelled", "Cancelled.", Cancelled)
        if self.record.full:
            return self.halt("disk_full", "The disk is full. Free some space.")
        edited = pins.edited(self.plan, "check") + (pins.edited(self.plan, "agent") if self.starts_agents else [])
        if edited:
            return self.halt(
                "input_changed", f"{edited[0]} is not as it was when the run began. Put it back. {_IF_LOG}"
            )
        return self.fault

    def _qualify(self, workshop: Workshop) -> None:
        for control in self.plan.controls:
            expected = Status.PASSED if control.passes else Status.FAILED
            trial = workshop.control(control)
            self.record.append(Line(control=trial))
            if obstacle := self._obstacle():
                raise obstacle
            if trial.status is not expected:
                message = f'The control "{control.id}" should have {expected}, but it {trial.status}: {trial.reason}'
                fix = "Correct the verifier or the control, then run again with a new output folder."
                raise EvxError("verifier_unqualified", message, fix=fix, details={"output": str(self.record.folder)})

    def _tell(self, kind: Literal["run_started", "trial_started", "trial_ended"], slot: Slot | None = None) -> None:
        for listener in self.listeners:
            with contextlib.suppress(OSError):  # A closed terminal must not cost a trial.
                listener(Update(kind, self.run, slot, self.record.folder))


@contextlib.contextmanager
def _stopping_on_signals(stop: Stop) -> Iterator[None]:
    """Turn Ctrl-C into a request, so that it cannot land in the middle of keeping a trial."""
    numbers = [signal.SIGINT, signal.SIGTERM] if threading.current_thread() is threading.main_thread() else []
    if numbers and signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:
        numbers.append(signal.SIGHUP)
    before = {number: signal.signal(number, lambda *_: stop.request()) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
