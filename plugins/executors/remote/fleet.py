"""The driver's side of its outposts."""

import contextlib
import os
import select
import shlex
import socket
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from evx.core import registry
from evx.core.errors import EvxError
from evx.core.kit.output import print_text
from evx.core.plan import Slot
from evx.core.record import Line
from evx.core.scratch import scratch
from evx.core.store import Store
from evx.core.trial import Trial
from evx.core.workers import Sitting, WorkerLost
from evx.core.workshop import Order
from evx.plugins.executors.remote import project
from evx.plugins.executors.remote.channel import Answer, Ask, Brief, Channel, Done, Leave, Part, Shelf, portable

PATIENCE = "EVX_WORKER_WAIT"
_PATIENCE_SECONDS = 600
_NOTICE_SECONDS = 10
_PARTING_SECONDS = 60
_MAX_FALSE_STARTS = 5


class Post:
    """One outpost. `slots` is how many orders it may have at once."""

    def __init__(self, fleet: "Fleet", name: str, stream: socket.socket) -> None:
        self.fleet, self.name, self.slots, self.ready = fleet, name, 0, False
        self.running: dict[str, Future[Trial]] = {}
        self.channel = Channel(stream)
        self._outbox = ThreadPoolExecutor(1, "evx-post")  # A frozen worker must not hold up the loop.
        self.reader = threading.Thread(target=self._listen, daemon=True)

    @property
    def room(self) -> int:
        return self.slots - len(self.running) if self.ready else 0

    def resize(self, slots: int) -> None:
        self.slots = slots
        self.fleet.sitting.report(None)

    def send(self, message: object) -> None:
        with contextlib.suppress(RuntimeError):  # It has just ended.
            self._outbox.submit(self.channel.send, message)

    def _listen(self) -> None:
        try:
            for message in self.channel:
                self._take(message)
        except Exception as error:  # Such as a full disk here.
            self.fleet.fail(error)
        self.channel.close()
        self._outbox.shutdown(wait=False)
        self.fleet.detach(self)

    def _take(self, message: object) -> None:
        sitting = self.fleet.sitting
        match message:
            case Part():
                self.channel.receive(message, sitting.record.store)
            case Done(slot_id, outcome):
                future = self.running.pop(slot_id)
                future.set_result(outcome) if isinstance(outcome, Trial) else future.set_exception(self._its(outcome))
            case list():
                sitting.record.watch.take(message)
            case Line():
                sitting.report(message)
            case Ask():
                threading.Thread(target=self._answer, args=[message], daemon=True).start()
            case "ready":
                self.ready = True
                sitting.report(None)
            case Exception():
                self.fleet.fail(self._its(message))

    def _answer(self, ask: Ask) -> None:
        try:
            if not callable(ask.wanted):
                self._send_files(*ask.wanted)
            self.channel.send(Answer(ask.id, ask.wanted() if callable(ask.wanted) else None))
        except Exception as error:
            self.channel.send(Answer(ask.id, error=portable(error)))

    def _send_files(self, shelf: Shelf, digests: list[str]) -> None:
        for sha256 in digests:
            with self.fleet.stores[shelf].checked(sha256).open("rb") as file:
                self.channel.send_file(shelf, sha256, file)

    def _its(self, error: Exception) -> Exception:
        assert isinstance(error, EvxError)
        fix = error.fix if isinstance(error.fix, str | None) else f"Run there: {shlex.join(error.fix)}."
        return EvxError(error.code, f"On the worker {self.name}: {error}", fix=fix, details=error.details)


class Fleet:
    """The Workers of a sitting. A transport calls `attach` for each outpost that it has started."""

    def __init__(self, sitting: Sitting, parts: Store) -> None:
        record = sitting.record
        self.sitting, self.closing = sitting, False
        self.stores: dict[Shelf, Store] = {"record": record.store, "project": parts}
        self._patience = _patience()
        self._brief = Brief(
            header=record.run.header,
            plan=record.run.plan,
            project=project.freeze(record.run.plan, parts),
            folder=record.folder.absolute(),
            agents=sitting.agents,
            size=sitting.size,
            redactors=registry.names("redactor"),
        )
        self._posts: list[Post] = []
        self._lanes: dict[str | None, Post] = {}
        self._lock = threading.Lock()
        self._fault: Exception | None = None
        self._alone_since, self._noticed, self._false_starts = time.monotonic(), False, 0

    def attach(self, name: str, stream: socket.socket) -> Post:
        post = Post(self, name, stream)
        with self._lock:
            self._posts = [*self._posts, post]
            post.channel.close() if self.closing else post.send(self._brief)
            post.reader.start()
        return post

    def detach(self, post: Post) -> None:
        with self._lock:
            self._posts = [each for each in self._posts if each is not post]
            self._alone_since, self._noticed = time.monotonic(), False
            self._false_starts = 0 if post.ready else self._false_starts + 1
            post.ready = False
        if self._false_starts >= _MAX_FALSE_STARTS and not any(each.ready for each in self._posts):
            self.fail(EvxError("worker_failed", f"evx does not start on the worker {post.name}.", fix="See its log."))
        for future in post.running.values():
            future.set_exception(WorkerLost(post.name))

    def fail(self, error: Exception) -> None:
        if isinstance(error, EvxError) and error.code != "verifier_unqualified":
            error.fix = f"{error.fix or ''} Then: evx resume {shlex.quote(str(self.sitting.record.folder))}".lstrip()
        self._fault = self._fault or error
        self.sitting.report(None)

    def have_room(self, slot: Slot) -> bool:
        self._check()
        return (post := self._post_for(slot)) is not None and post.room > 0

    def submit(self, order: Order) -> Future[Trial]:
        future: Future[Trial] = Future()
        with self._lock:
            if post := self._post_for(order.slot):
                post.running[order.slot.id] = future
                post.send(order)
                if order.slot.lane:
                    self._lanes[order.slot.lane] = post
            else:
                future.set_exception(WorkerLost("it left as the trial was to start"))
        return future

    def leave(self, lane: str) -> None:
        if post := self._lanes.pop(lane, None):
            post.send(Leave(lane))

    @contextlib.contextmanager
    def working(self) -> Iterator["Fleet"]:
        """Once a transport is bringing outposts: waits for the first, and in the end sees them all off."""
        threading.Thread(target=self._pass_on_stop, daemon=True).start()
        try:
            while not any(post.ready for post in self._posts) and not self.sitting.stop.requested:
                self._check()
                time.sleep(0.01)
            yield self
        finally:
            self.closing = True
            idle = not any(post.running for post in self._posts)
            for post in self._posts:
                post.send("close") if post.ready and idle else post.channel.close()
            self._part()

    def _post_for(self, slot: Slot) -> Post | None:
        if (own := self._lanes.get(slot.lane)) and own.ready:
            return own
        return max((post for post in self._posts if post.ready), key=lambda post: post.room, default=None)

    def _check(self) -> None:
        waited = 0 if self._posts else time.monotonic() - self._alone_since
        if waited > self._patience:
            message = f"No worker had a free thread within {self._patience:g} s."
            self.fail(EvxError("no_workers", message, fix=f"Start one, or set {PATIENCE} to more seconds."))
        if self._fault:
            raise self._fault
        if waited > _NOTICE_SECONDS and not self._noticed:
            self._noticed = True
            with contextlib.suppress(OSError):
                print_text(f"Waiting up to {self._patience:g} s for a worker with a free thread.", err=True)

    def _pass_on_stop(self) -> None:
        poll = select.poll()
        poll.register(self.sitting.stop, select.POLLIN)
        while not self.closing:
            if poll.poll(200):
                for post in self._posts:
                    post.send("cancel")
                self._part()
                return

    def _part(self) -> None:
        """Outposts that do not leave in time are cut off."""
        deadline = time.monotonic() + _PARTING_SECONDS
        with self._lock:
            posts = self._posts
        for post in posts:
            post.reader.join(max(0, deadline - time.monotonic()))
            post.channel.close()
            post.reader.join()


@contextlib.contextmanager
def fleet_for(sitting: Sitting) -> Iterator[Fleet]:
    with scratch(sitting.record.run.header.id) as folder:
        (parts := Store(folder, durable=False)).folder.mkdir()
        yield Fleet(sitting, parts)


def _patience() -> float:
    said = os.environ.get(PATIENCE, "").strip() or _PATIENCE_SECONDS
    try:
        return float(said)
    except ValueError:
        raise EvxError("usage", f'{PATIENCE} must be a number of seconds, not "{said}".') from None
