# mypy: disable-error-code="no-untyped-call"
"""The driver's use of Dask: a client, and the tasks and streams that bring outposts to its fleet."""

import asyncio
import contextlib
import functools
import logging
import math
import os
import socket
import uuid
from collections.abc import Iterator
from typing import Any

import dask.config
import distributed
from distributed.comm.core import connect

from evx.core import __version__
from evx.core.errors import EvxError, describe
from evx.core.text import clip
from evx.plugins.executors.dask.relay import Pipe, Relay, hold
from evx.plugins.executors.remote.fleet import Fleet, Post

_SAME_INSTALL = f"Install evx {__version__} with its dask extra on the scheduler and on every worker."
_CONNECT_SECONDS = 15
_NO_PAGES = {f"distributed.{node}.http.routes": list[str]() for node in ("scheduler", "worker")}


@functools.cache
def reach(address: str | None) -> None:
    if _named(address):
        with connected(address, 0):
            pass


@contextlib.contextmanager
def connected(address: str | None, size: int) -> Iterator[Any]:
    """To the scheduler that is named, here or in Dask's configuration. Without one, to a cluster on this machine."""
    with contextlib.ExitStack() as stack:
        for log in map(logging.getLogger, ("distributed", "distributed.client")):
            stack.callback(log.setLevel, log.level)
            log.setLevel(logging.CRITICAL)  # What matters of it comes back as an error or a lost worker.
        target = _named(address)
        try:
            target = target or stack.enter_context(_own_cluster(size))
            client = distributed.Client(target, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            message = f"No Dask scheduler could be reached at {target or 'this machine'}: {clip(str(error), 300)}"
            raise EvxError("scheduler_unreachable", message, fix="Check the address, and that it runs.") from None
        stack.callback(client.close)
        try:
            client.register_plugin(Relay())
        except Exception as error:
            message = f"The scheduler at {target} cannot load evx: {clip(describe(error), 300)}"
            raise EvxError("scheduler_unfit", message, fix=_SAME_INSTALL) from None
        yield client


def _named(address: str | None) -> str | None:
    return address or dask.config.get("scheduler-address", None)


@contextlib.contextmanager
def _own_cluster(size: int) -> Iterator[Any]:
    """With keys that no other process has, since whoever can reach a scheduler can run code on its workers."""
    count = min(size, os.cpu_count() or 1)
    with (
        dask.config.set(_NO_PAGES | {"distributed.nanny.pre-spawn-environ": {}}),
        distributed.LocalCluster(
            n_workers=count,
            threads_per_worker=math.ceil(size / count),
            host="127.0.0.1",
            security=True,
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            memory_limit=0,
            preload=["import os\nos.setpgid(0, 0)"],  # Ctrl-C is for the driver, which ends the trials in good order.
            silence_logs=logging.CRITICAL,
        ) as cluster,
    ):
        yield cluster


@contextlib.contextmanager
def recruiting(client: Any, fleet: Fleet) -> Iterator[None]:
    recruiter = _Recruiter(client, fleet)
    client.sync(recruiter.open)
    try:
        recruiter.reserve(fleet.sitting.size)
        yield
    finally:
        client.loop.add_callback(recruiter.comm.abort)


class _Recruiter:
    comm: Any

    def __init__(self, client: Any, fleet: Fleet) -> None:
        self.client, self.fleet, self.sitting = client, fleet, uuid.uuid4().hex
        self._holds: set[Any] = set()
        self._pumps: set[asyncio.Task[None]] = set()

    def reserve(self, count: int) -> None:
        sittings, name = [self.sitting] * count, f"evx_slot-{uuid.uuid4().hex}"
        for future in self.client.map(hold, sittings, version=__version__, key=name, pure=False):
            self._holds.add(future)
            future.add_done_callback(self._released)

    def _released(self, future: Any) -> None:
        """Its outpost has ended, or Dask gave the task up because several of its workers died."""
        self._holds.discard(future)
        if self.fleet.closing or future.cancelled():
            return
        error = future.exception()
        if error is None or isinstance(error, distributed.KilledWorker | OSError):
            self.reserve(1)
        else:
            self.fleet.fail(EvxError("worker_unfit", f"A worker cannot run evx: {error}.", fix=_SAME_INSTALL))

    async def open(self) -> None:
        self.comm = await connect(self.client.scheduler.address, **self.client.connection_args)
        await self.comm.write({"op": "evx_drive", "sitting": self.sitting, "reply": False})
        await self.comm.read()
        self._listening = asyncio.create_task(self._listen())

    async def _listen(self) -> None:
        posts: dict[str, tuple[Pipe, Post]] = {}
        with contextlib.suppress(OSError):
            while True:
                id, message = await self.comm.read()
                if isinstance(message, dict):
                    posts[id] = await self._attach(id, message["name"])
                elif message is None:
                    posts.pop(id)[0].close()
                elif isinstance(message, int):
                    posts[id][1].resize(posts[id][1].slots + message)
                else:
                    posts[id][0].take(message)
        self.fleet.fail(EvxError("scheduler_lost", "The Dask scheduler is gone.", fix="Start it again."))
        for pipe, _ in posts.values():
            pipe.close()

    async def _attach(self, id: str, name: str) -> tuple[Pipe, Post]:
        ours, theirs = socket.socketpair()
        pipe = Pipe(*await asyncio.open_connection(sock=ours), lambda message: self.comm.write((id, message)))

        async def pump() -> None:
            await pipe.pump()
            with contextlib.suppress(OSError):
                await self.comm.write((id, None))

        self._pumps.add(task := asyncio.create_task(pump()))
        task.add_done_callback(self._pumps.discard)
        return pipe, self.fleet.attach(name, theirs)
