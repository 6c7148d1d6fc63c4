"""Trials on this machine, one thread each. The threads mostly wait for processes."""

import contextlib
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import attrs

from evx.core.hookspecs import hookimpl
from evx.core.plan import Slot
from evx.core.trial import Trial
from evx.core.workers import Executor, Sitting, Workers, clear, open_workshop
from evx.core.workshop import Order, Workshop


@attrs.frozen
class Threads:
    workshop: Workshop
    pool: ThreadPoolExecutor

    def have_room(self, slot: Slot) -> bool:
        return True

    def submit(self, order: Order) -> Future[Trial]:
        return self.pool.submit(self.workshop.work, order)

    def leave(self, lane: str) -> None:
        self.pool.submit(self.workshop.leave, lane)


class LocalExecutor:
    @contextlib.contextmanager
    def start(self, sitting: Sitting) -> Iterator[Workers]:
        run, store, agents = sitting.record.run, sitting.record.store, sitting.agents
        clear(run.header, run.plan, sandboxes=agents)
        with (
            open_workshop(run.header.id, run.plan, store, sitting.stop, sitting.report, agents=agents) as workshop,
            ThreadPoolExecutor(2 * sitting.size, "evx-trial") as pool,  # Lanes that are ending need threads too.
        ):
            yield Threads(workshop, pool)


@hookimpl
def evx_executor() -> Executor:
    return LocalExecutor()
