"""The process that works a sitting's orders on one machine. Its standard input is the stream to the driver."""

import contextlib
import itertools
import os
import queue
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import IO, Any

from evx.core import pins, registry, sightings
from evx.core.codec import to_line
from evx.core.documents import write
from evx.core.errors import EvxError
from evx.core.kit import driver
from evx.core.plan import Plan
from evx.core.process import Stop
from evx.core.record import Line
from evx.core.redaction import known_values
from evx.core.scratch import remove, scratch
from evx.core.store import Store
from evx.core.trial import Status, Trial
from evx.core.workers import clear, examine, open_workshop
from evx.core.workshop import Order, Workshop
from evx.plugins.executors.remote.channel import Answer, Ask, Brief, Channel, Done, Leave, Part, Shelf, portable
from evx.plugins.executors.remote.project import lay_out

_SIGNS_OF_SHUTDOWN = ("killed by signal 9", "killed by signal 15", "supervised it was killed")
_SHUTDOWN_SECONDS = 3


class Link:
    """The driver, as an outpost sees it."""

    def __init__(self, channel: Channel) -> None:
        self.channel, self.stop = channel, Stop()
        self.inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self.stores: dict[Shelf, Store] = {}
        self._asked: dict[int, Future[Any]] = {}
        self._numbers = itertools.count()
        self._gone = False

    def ask(self, wanted: tuple[Shelf, list[str]] | Callable[[], Any]) -> Any:
        self._asked[id := next(self._numbers)] = answer = Future[Any]()
        if self._gone:
            raise _driver_gone()
        self.channel.send(Ask(id, wanted))
        return answer.result()

    def listen(self) -> None:
        try:
            for message in self.channel:
                self._take(message)
        except Exception as error:  # Such as a full disk.
            self.channel.send(portable(error))
        self._gone = True
        self.stop.request()
        self.inbox.put(None)
        for answer in list(self._asked.values()):
            answer.set_exception(_driver_gone())

    def _take(self, message: object) -> None:
        if isinstance(message, Part):
            self.channel.receive(message, self.stores[message.shelf])
        elif isinstance(message, Answer):
            answer = self._asked.pop(message.id)
            answer.set_exception(message.error) if message.error else answer.set_result(message.value)
        elif message == "cancel":
            self.stop.request()
        else:
            self.inbox.put(message)


class Cache(Store):
    """Stands in for a store of the driver's. A file is fetched when it is first needed, and sent when it is kept."""

    def __init__(self, folder: Path, link: Link, shelf: Shelf, run_folder: Path) -> None:
        super().__init__(folder, durable=False)
        self.folder.mkdir(parents=True)
        self.run_folder, self._link, self._shelf = run_folder, link, shelf
        self._shared: set[str] = set()  # What both ends have.
        self._fetching, self._sending = threading.Lock(), threading.Lock()
        link.stores[shelf] = self

    def gather(self, digests: Iterable[str]) -> None:
        if lacking := set(digests) - self._shared:
            with self._fetching:
                if lacking := lacking - self._shared:
                    self._link.ask((self._shelf, sorted(lacking)))
                    self._shared |= lacking

    def put(self, content: bytes | IO[bytes]) -> str:
        if (sha256 := super().put(content)) not in self._shared:
            with self._sending:
                if sha256 not in self._shared:
                    self._link.channel.send_file(self._shelf, sha256, content)
                    self._shared.add(sha256)
        return sha256


class Outpost:
    def __init__(self, link: Link, brief: Brief) -> None:
        self.link, self.brief, self.watch = link, brief, sightings.Watch()
        self._learning = threading.Lock()

    def serve(self) -> None:
        with self._opened() as workshop, ThreadPoolExecutor(2 * self.brief.size, "evx-trial") as pool:
            self.link.channel.send("ready")
            while isinstance(told := self.link.inbox.get(), Order | Leave):
                if isinstance(told, Order):
                    pool.submit(self._work, workshop, told)
                else:
                    pool.submit(workshop.leave, told.lane)
        if told == "close":  # Only now is it sure that what is left belongs to no other worker's trial.
            clear(self.brief.header, workshop.plan, sandboxes=self.brief.agents)

    @contextlib.contextmanager
    def _opened(self) -> Iterator[Workshop]:
        brief, link = self.brief, self.link
        for name in brief.redactors:  # One that is missing here would not know this machine's secrets.
            registry.get("redactor", name)
        with scratch(brief.header.id) as folder:
            plan = lay_out(
                brief.project, brief.plan, Cache(folder / "parts", link, "project", brief.folder), folder / "project"
            )
            remove(folder / "parts")
            registry.get("job", plan.job).policies(plan)  # A job asks there for the variables that it needs.
            store = self._watched(Cache(folder / "record", link, "record", brief.folder))
            self._report(Line(versions=examine(plan, agents=brief.agents)))
            with open_workshop(brief.header.id, plan, store, link.stop, self._report, agents=brief.agents) as workshop:
                yield workshop

    def _watched(self, store: Store) -> Store:
        """The driver is told where this machine's secrets lie in the evidence, never what they are."""
        write(store.folder.parent / "plan.json", self.brief.plan)
        (store.folder.parent / sightings.FILE).touch()
        self.watch.on_noted = self.link.channel.send
        self.watch.attach(store)
        self.watch.learn(known_values(self.brief.plan))
        return store

    def _report(self, line: Line) -> None:
        self._see(line)
        self.link.channel.send(line)

    def _see(self, value: object) -> None:
        with self._learning:  # No trial is reported while a secret in its evidence is still being sought.
            self.watch.learn(known_values(self.brief.plan, renewed=True))
        self.watch.see(to_line(value))

    def _work(self, workshop: Workshop, order: Order) -> None:
        outcome: Trial | Exception
        try:
            self._require_pins(workshop.plan)
            self._see(outcome := workshop.work(order))
            if outcome.status is not Status.PASSED and any(sign in outcome.reason for sign in _SIGNS_OF_SHUTDOWN):
                time.sleep(_SHUTDOWN_SECONDS)  # If the whole machine is going down, the try must count as lost.
        except Exception as error:
            outcome = self.told(error)
        self.link.channel.send(Done(order.slot.id, outcome))

    def _require_pins(self, plan: Plan) -> None:
        for path in pins.edited(plan, "check") + (pins.edited(plan, "agent") if self.brief.agents else []):
            raise EvxError("input_changed", f"{os.path.relpath(path, plan.root)} is not as it was when the run began.")

    def told(self, error: Exception) -> Exception:
        """The driver prints an error, so it has to know of any secret in it."""
        with contextlib.suppress(EvxError, OSError):
            self.watch.see(to_line(str(error)))
        return portable(error)


def _driver_gone() -> EvxError:
    return EvxError("driver_lost", "The driver is gone.")


def main() -> None:
    channel = Channel(socket.socket(fileno=os.dup(0)))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    link = Link(channel)
    driver.link = link.ask
    signal.signal(signal.SIGTERM, lambda *_: channel.close())
    threading.Thread(target=link.listen, daemon=True).start()
    if isinstance(brief := link.inbox.get(), Brief):
        outpost = Outpost(link, brief)
        try:
            outpost.serve()
        except Exception as error:
            channel.send(outpost.told(error))


if __name__ == "__main__":
    main()
