"""Trials on this machine, one thread each. The threads mostly wait for processes."""

import contextlib
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from evx.core.hookspecs import hookimpl
from evx.core.protocols import Executor
from evx.core.trial import Trial
from evx.core.workshop import Order, Workshop


class LocalExecutor:
    @contextlib.contextmanager
    def start(self, workshop: Workshop) -> Iterator[Callable[[Order], Future[Trial]]]:
        _allow_open_files()
        with ThreadPoolExecutor(workshop.plan.limits.concurrency, "evx-trial") as pool:
            yield lambda order: pool.submit(workshop.work, order)


def _allow_open_files() -> None:
    """Each running trial holds several descriptors, and the usual soft limit is as low as 256."""
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 10_240 if hard == resource.RLIM_INFINITY else min(hard, 10_240)
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


@hookimpl
def evx_executor() -> Executor:
    return LocalExecutor()
