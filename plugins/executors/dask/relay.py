# mypy: disable-error-code="no-untyped-call"
"""What runs in Dask's own processes: a stream from the driver, through the scheduler, to an outpost on each worker.

A trial is no Dask task, since Dask runs a task again, unasked, whenever it doubts that it ran. A task only holds one
thread of a worker for the sitting, so Dask still decides who gets how much, and the driver alone starts trials.
"""

import asyncio
import contextlib
import socket
import subprocess
import sys
import uuid
from collections.abc import Awaitable, Callable
from typing import Any

from distributed import SchedulerPlugin, get_worker
from distributed.comm.core import connect

from evx.core import __version__

_OUTPOST = "evx.plugins.executors.remote.outpost"
_PIECE = 1 << 20
_WINDOW = 8 * _PIECE


class Pipe:
    """Joins a socket to a comm, whose `write` never waits. So a sender pauses until the far end has caught up."""

    def __init__(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, send: Callable[[Any], Awaitable[Any]]
    ):
        self._reader, self._writer, self._send = reader, writer, send
        self._caught_up, self._closed = asyncio.Event(), False
        self._reply: asyncio.Task[None] | None = None

    async def pump(self) -> None:
        """Until the socket or the comm ends."""
        sent = 0
        with contextlib.suppress(OSError):
            while not self._closed and (data := await self._reader.read(_PIECE)):
                await self._send(data)
                if (sent := sent + len(data)) >= _WINDOW:
                    await self._send("flush")
                    await self._caught_up.wait()
                    self._caught_up.clear()
                    sent = 0
        self.close()

    def take(self, message: bytes | str) -> None:
        if message == "flush":
            self._reply = asyncio.create_task(self._flush())
        elif isinstance(message, str):
            self._caught_up.set()
        elif not self._closed:
            self._writer.write(message)

    def close(self) -> None:
        self._closed = True
        self._caught_up.set()
        self._writer.close()

    async def _flush(self) -> None:
        with contextlib.suppress(OSError):
            await self._writer.drain()
            await self._send("flushed")


class Relay(SchedulerPlugin):
    """Passes messages between each sitting's driver and its outposts. It keeps none."""

    name = f"evx-relay-{__version__}"
    idempotent = True

    async def start(self, scheduler: Any) -> None:
        self._drivers: dict[str, Any] = {}
        self._posts: dict[str, tuple[str, str, Any]] = {}  # By id: its sitting, its worker's address, and its comm.
        scheduler.handlers.update(evx_drive=self._drive, evx_join=self._join)

    def remove_worker(self, scheduler: Any, worker: str, **_: Any) -> None:
        """Also for a worker that froze, whose comm is still open."""
        self._cut(lambda sitting, address: address == worker)

    async def _drive(self, comm: Any, sitting: str) -> None:
        self._drivers[sitting] = comm
        with contextlib.suppress(OSError):
            await comm.write("ready")
            while True:
                post, message = await comm.read()
                if post in self._posts:
                    with contextlib.suppress(OSError):
                        await self._posts[post][2].write(message)
        del self._drivers[sitting]
        self._cut(lambda own, address: own == sitting)

    async def _join(self, comm: Any, sitting: str, address: str, name: str) -> None:
        if not (driver := self._drivers.get(sitting)):
            comm.abort()
            return
        self._posts[post := uuid.uuid4().hex] = sitting, address, comm
        with contextlib.suppress(OSError):
            await driver.write((post, {"name": name}))
            while True:
                await driver.write((post, await comm.read()))
        del self._posts[post]
        comm.abort()
        with contextlib.suppress(OSError):
            await driver.write((post, None))

    def _cut(self, doomed: Callable[[str, str], bool]) -> None:
        for sitting, address, comm in list(self._posts.values()):
            if doomed(sitting, address):
                comm.abort()


_hosted: dict[tuple[str, str], tuple[asyncio.Task[None], asyncio.Queue[int]]] = {}


async def hold(sitting: str, version: str) -> None:
    """The task. It gives this worker's outpost one more slot, and lasts as long as the outpost."""
    if version != __version__:
        raise RuntimeError(f"it has evx {__version__}, and the driver has {version}")
    worker = get_worker()
    if (key := (worker.address, sitting)) not in _hosted:
        gained: asyncio.Queue[int] = asyncio.Queue()
        _hosted[key] = asyncio.create_task(_host(worker, sitting, gained)), gained
        _hosted[key][0].add_done_callback(lambda _: _hosted.pop(key))
    hosting, gained = _hosted[key]
    gained.put_nowait(1)
    await asyncio.shield(hosting)


async def _host(worker: Any, sitting: str, gained: asyncio.Queue[int]) -> None:
    comm = await connect(worker.scheduler.address, **worker.connection_args)
    await comm.write(
        {"op": "evx_join", "sitting": sitting, "address": worker.address, "name": str(worker.name), "reply": False}
    )
    ours, theirs = socket.socketpair()
    with theirs:  # In a session of its own, it outlives a killed worker for long enough to clean up.
        outpost = subprocess.Popen(
            [sys.executable, "-P", "-m", _OUTPOST], stdin=theirs.fileno(), start_new_session=True
        )
    pipe = Pipe(*await asyncio.open_connection(sock=ours, limit=_PIECE), comm.write)

    async def announce() -> None:
        with contextlib.suppress(OSError):
            while True:
                await comm.write(await gained.get())

    async def listen() -> None:
        with contextlib.suppress(OSError):
            while (message := await comm.read()) is not None:
                pipe.take(message)
        pipe.close()

    helpers = [asyncio.create_task(announce()), asyncio.create_task(listen())]
    try:
        await pipe.pump()
        await comm.close()
        while outpost.poll() is None:
            await asyncio.sleep(0.02)
    finally:
        pipe.close()
        for helper in helpers:
            helper.cancel()
