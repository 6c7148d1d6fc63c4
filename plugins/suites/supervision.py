"""Runs the user's Python under a deadline. A thread cannot be killed, so one that overstays is cut off and left."""

import contextlib
import contextvars
import ctypes
import inspect
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from typing import Any

from evx.core.process import Stop
from evx.plugins.suites.assertions import Stopped

_WAKE_SECONDS = 0.1
_starting = threading.Lock()
_loops: list[Any] = []


class Overdue(Exception):
    """The deadline passed, or the run was cancelled."""


def supervised(
    work: Callable[[], object], deadline: float, stop: Stop, cut_off: Callable[[], None] = lambda: None
) -> object:
    """Ends as the work does. `cut_off` must return only when the work can reach nothing more of evx's."""
    raised: list[BaseException] = []
    returned: list[object] = []

    def run() -> None:
        try:
            if inspect.isawaitable(found := work()):
                import asyncio

                found = asyncio.run(_awaited(found))
            returned.append(found)
        except BaseException as error:
            raised.append(error)

    thread = threading.Thread(target=contextvars.copy_context().run, args=(run,), name="evx-eval", daemon=True)
    thread.start()
    while thread.is_alive() and not stop.requested and (left := deadline - time.monotonic()) > 0:
        thread.join(min(left, _WAKE_SECONDS))
    if thread.is_alive():
        cut_off()
        thread.join(_WAKE_SECONDS)
    if thread.is_alive():
        ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread.ident or 0), ctypes.py_object(Stopped))
        raise Overdue
    if raised:
        raise raised[0]
    return returned[0]


@contextlib.contextmanager
def strays(file: str) -> Iterator[list[BaseException]]:
    """What other threads die of meanwhile, in code of this file. Which attempt started one cannot be told."""
    with _starting:
        if not isinstance(threading.excepthook, _Lookout):
            threading.excepthook = _Lookout(threading.excepthook)
        lookout = threading.excepthook
    errors: list[BaseException] = []
    lookout.watched[id(errors)] = file, errors
    try:
        yield errors
    finally:
        del lookout.watched[id(errors)]


class _Lookout:
    def __init__(self, former: Callable[[Any], object]) -> None:
        self._former = former
        self.watched: dict[int, tuple[str, list[BaseException]]] = {}

    def __call__(self, death: Any) -> None:
        files = {frame.f_code.co_filename for frame, _ in traceback.walk_tb(death.exc_traceback)}
        for file, errors in list(self.watched.values()):
            errors += [death.exc_value] if file in files and isinstance(death.exc_value, Exception) else []
        self._former(death)


def resolved(value: Any, seconds: float) -> Any:
    """Await it if need be. All async agents share one loop, as the clients that they keep expect."""
    if not inspect.isawaitable(value):
        return value
    import asyncio

    with _starting:
        if not _loops:
            _loops.append(asyncio.new_event_loop())
            threading.Thread(target=_loops[0].run_forever, name="evx-agents", daemon=True).start()
    future = asyncio.run_coroutine_threadsafe(_awaited(value), _loops[0])
    try:
        return future.result(seconds)
    finally:
        future.cancel()


def called(function: Callable[..., object], *arguments: object) -> object:
    """With as many of the arguments as it takes."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        return function(*arguments[:1])
    if any(each.kind is each.VAR_POSITIONAL for each in parameters):
        return function(*arguments)
    required = sum(each.default is each.empty and each.kind <= each.POSITIONAL_OR_KEYWORD for each in parameters)
    return function(*arguments[:required])


async def _awaited(awaitable: Any) -> Any:
    return await awaitable
