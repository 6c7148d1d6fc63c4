"""An executor that works one trial at a time, whatever the plan's concurrency."""

import contextlib
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from evx.core import Executor, Order, Sitting, Slot, Trial, Workers, Workshop, clear, hookimpl, open_workshop


class OneWorker:
    def __init__(self, workshop: Workshop, pool: ThreadPoolExecutor) -> None:
        self._workshop, self._pool = workshop, pool
        self._latest: Future[Trial] | None = None

    def have_room(self, slot: Slot) -> bool:
        return self._latest is None or self._latest.done()

    def submit(self, order: Order) -> Future[Trial]:
        self._latest = self._pool.submit(self._workshop.work, order)
        return self._latest

    def leave(self, lane: str) -> None:
        self._pool.submit(self._workshop.leave, lane)


class MyPluginExecutor:
    @contextlib.contextmanager
    def start(self, sitting: Sitting) -> Iterator[Workers]:
        run, store, agents = sitting.record.run, sitting.record.store, sitting.agents
        clear(run.header, run.plan, sandboxes=agents)
        opening = open_workshop(run.header.id, run.plan, store, sitting.stop, sitting.report, agents=agents)
        with opening as workshop, ThreadPoolExecutor(1) as pool:
            yield OneWorker(workshop, pool)


@hookimpl
def evx_executor() -> Executor:
    return MyPluginExecutor()
