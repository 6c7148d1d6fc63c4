"""`execute`, the only loop that starts agents."""

from __future__ import annotations

import collections
import contextlib
import queue
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import attrs

from evx.core import pins, registry, workers
from evx.core.backlog import Backlog
from evx.core.errors import Cancelled, EvxError, out_of_space
from evx.core.plan import Plan, Slot
from evx.core.process import Stop
from evx.core.record import MAX_LOSSES, WORKER_LOST, Line, Record, Run
from evx.core.redaction import known_values
from evx.core.trial import Ending, Status, Trial, Wait
from evx.core.workers import Executor, Sitting, WorkerLost, Workers
from evx.core.workshop import DISK_FULL, Order

if TYPE_CHECKING:
    from evx.core.protocols import Job, Policy

Step = Literal["run_started", "trial_started", "trial_ended", "run_ended"]


@attrs.frozen
class Update:
    """One step of a run, for progress displays and uploads. The run already includes it."""

    kind: Step  # Only listener plugins hear `run_ended`, which follows a stored result.
    run: Run
    slot: Slot | None = None
    folder: Path | None = None  # The record's.


Listener = Callable[[Update], None]
_IF_LOG = "If trials write to it, end its name in .log and start a new run."
_WAKE_SECONDS = 0.2  # A signal that another thread received is handled on waking.


def preflight(plan: Plan, *, agents: bool = True) -> dict[str, str]:
    """Refuse, before any spend, a plan that cannot run. Returns the versions of its parts."""
    name, address = workers.chosen()
    if reach := getattr(registry.get("executor", name), "reach", None):
        reach(address)
    return workers.examine(plan, agents=agents, here=not reach) | workers.plugin_version("executor", name)


def execute(record: Record, listeners: Sequence[Listener] = (), versions: dict[str, str] | None = None) -> Any:
    """Run what the record lacks, store the result and return it. Pass `versions` if `preflight` has just run.

    When it stops early, it still stores a result, with the missing trials as skipped, and then raises.
    """
    job: Job = registry.get("job", record.run.plan.job)
    stop = Stop()
    policies = job.policies(record.run.plan)  # First: it may load secrets, which the record must then watch for.
    with record.writing(), _stopping_on_signals(stop):
        loop = _Loop(record, stop, policies, [*listeners, _tell_plugins])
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
        _tell_plugins(Update("run_ended", record.run, None, record.folder))
    return result


class _Loop:
    hired: Workers

    def __init__(self, record: Record, stop: Stop, policies: Sequence[Policy], listeners: Sequence[Listener]) -> None:
        self.record, self.run, self.plan = record, record.run, record.run.plan
        self.stop, self.policies, self.listeners = stop, policies, listeners
        self.starts_agents = not self.run.header.cites or self.run.header.cites.purpose != "regrade"
        self.waiting = Backlog(slot for slot in self.plan.slots if self._open(self.run.trial(slot.id)))
        self.begun: set[str] = set()  # The lanes that have a place on some worker.
        self.running: dict[Future[Trial], Order] = {}
        self.news: queue.SimpleQueue[Future[Trial] | Line | None] = queue.SimpleQueue()
        self.rejudged: collections.Counter[str] = collections.Counter()
        self.next_start = 0.0
        self.fault: BaseException | None = None

    def finish(self, versions: dict[str, str] | None) -> None:
        workers.clear(self.run.header, self.plan, sandboxes=False)
        if not self.waiting:
            return
        if obstacle := self._obstacle():
            raise obstacle
        name, address = workers.chosen(self.run if self.starts_agents else None)
        self.record.append(Line(versions=versions or preflight(self.plan, agents=self.starts_agents)))
        executor: Executor = registry.get("executor", name)
        size, agents = min(self.plan.limits.concurrency, len(self.waiting)), self.starts_agents
        sitting = Sitting(
            record=self.record, stop=self.stop, agents=agents, size=size, address=address, report=self.news.put
        )
        try:
            with executor.start(sitting) as self.hired:
                self._work()
        except EvxError as error:
            self.fault = self.fault or error
        self._hear(0)
        if (obstacle := self._obstacle()) and not self.run.settled:
            if isinstance(obstacle, EvxError):
                obstacle.details.setdefault("output", str(self.record.folder))
            raise obstacle

    def halt(self, code: str, cause: str, kind: type[EvxError] = EvxError) -> EvxError:
        done = sum(self.run.trial(slot.id).status is not Status.SKIPPED for slot in self.plan.slots)
        folder = str(self.record.folder)
        message = f"{cause} {done:,} of {len(self.plan.slots):,} trials are kept in {folder}."
        return kind(code, message, fix=["evx", "resume", folder], details={"output": folder})

    def _work(self) -> None:
        """After a fault nothing new starts, but trials that are running finish and are kept."""
        try:
            self._hear(0)
            self._tell("run_started")
            while self.running or (self.waiting and not self._obstacle()):
                try:
                    self._start_more()
                except EvxError as error:
                    self.fault = self.fault or error
                if self.running or self.waiting:
                    pause = self.next_start - time.monotonic()
                    self._hear(pause if 0 < pause < _WAKE_SECONDS else _WAKE_SECONDS)
        except BaseException:
            self.stop.request()
            raise

    def _start_more(self) -> None:
        for line in self.waiting.lines():
            while line and self._within_limits() and not self._obstacle() and self._advance(line):
                pass

    def _advance(self, line: collections.deque[Slot]) -> bool:
        """Deal with the head of a line. The policies are asked only about a slot that could start at once."""
        slot = line[0]
        if not self.hired.have_room(slot):
            return slot.lane in self.begun and self.waiting.step_aside(line, ("lane", slot.lane))
        admitted = self._admit(slot)
        if isinstance(admitted, Wait):
            return self.waiting.step_aside(line, admitted.on)
        line.popleft()
        if isinstance(admitted, Trial):
            self.record.append(Line(trial=admitted), sync=False)
            self._ended(slot, again=False)
            return True
        self.running[future := self.hired.submit(admitted)] = admitted
        future.add_done_callback(self.news.put)
        self.begun.update(filter(None, [slot.lane]))
        if (rate := self.plan.limits.trials_per_minute) and not admitted.kept:
            self.next_start = time.monotonic() + 60 / rate
        self._tell("trial_started", slot)
        return True

    def _within_limits(self) -> bool:
        limits, running = self.plan.limits, len(self.running)
        if running >= limits.concurrency or time.monotonic() < self.next_start:
            return False
        return not self.starts_agents or self.run.spend.leaves_room(limits.budget_usd, running)

    def _admit(self, slot: Slot) -> Order | Trial | Wait:
        last = self.run.trial(slot.id)
        if last.awaits_verdict:
            return Order(slot=slot, attempt=last.attempt, kept=last)
        for policy in self.policies:
            if isinstance(said := policy(slot, self.run), Trial):
                return attrs.evolve(said, attempt=said.attempt or last.attempt)
            if said:
                return said
        return Order(slot=slot, attempt=last.attempt + 1)

    def _hear(self, seconds: float) -> None:
        """Journal all that has come in. Trials that ended together share one sync."""
        heard: list[Future[Trial] | Line | None] = []
        with contextlib.suppress(queue.Empty):
            heard.append(self.news.get(timeout=seconds))
            while True:
                heard.append(self.news.get_nowait())
        entries: list[tuple[Line, Slot | None]] = []
        for each in heard:
            if isinstance(each, Line):
                entries.append((each, None))
            elif each and (trial := self._outcome(order := self.running.pop(each), each)):
                entries.append((Line(trial=trial), order.slot))
        try:
            self._keep(entries)
        except Exception as error:
            self.fault = self.fault or error

    def _outcome(self, order: Order, future: Future[Trial]) -> Trial | None:
        error, slot = future.exception(), order.slot
        if not error:
            return future.result()
        if not isinstance(error, WorkerLost):
            self.fault = self.fault or error
        elif order.kept:  # The agent's work is safe, so there is no try to record.
            self.rejudged[slot.id] += 1
            self.waiting.again(slot)
            if self.rejudged[slot.id] > MAX_LOSSES:
                self.fault = self.halt("worker_lost", f"Each worker that judged {slot.id} was lost.")
        elif self.stop.requested:
            return attrs.evolve(Trial.skipped(slot.id, "It was cancelled.", Ending.INTERRUPTED), attempt=order.attempt)
        else:
            reason = f"{WORKER_LOST}: {error}"
            return Trial(id=slot.id, attempt=order.attempt, status=Status.ERRORED, reason=reason, ending=Ending.OUTAGE)
        return None

    def _keep(self, entries: list[tuple[Line, Slot | None]]) -> None:
        if len(entries) > 1:  # Only a synced line asks for renewed secrets by itself.
            self.record.watch.learn(known_values(self.plan, renewed=True))
        for line, _ in entries:
            self.record.append(line, sync=line is entries[-1][0])
        for line, slot in entries:
            if slot and line.trial:
                self.record.full |= line.trial.reason == DISK_FULL
                self._ended(slot, again=self.starts_agents and self.run.will_retry(line.trial))

    def _ended(self, slot: Slot, *, again: bool) -> None:
        if again:
            self.waiting.again(slot)
        elif slot.lane and not self.waiting.pass_turn(slot.lane) and slot.lane in self.begun:
            self.hired.leave(slot.lane)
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

    def _tell(self, kind: Step, slot: Slot | None = None) -> None:
        for listener in self.listeners:
            with contextlib.suppress(OSError):  # A closed terminal must not cost a trial.
                listener(Update(kind, self.run, slot, self.record.folder))


def _tell_plugins(update: Update) -> None:
    for name in registry.names("listener"):
        with contextlib.suppress(Exception):  # No trial needs a listener. `evx doctor` names one that does not load.
            registry.get("listener", name)(update)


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
