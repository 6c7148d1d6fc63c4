"""What a fleet and an outpost tell each other. Messages arrive in the order in which they were sent."""

import contextlib
import io
import pickle
import socket
import tempfile
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any, Literal

import attrs

from evx.core.errors import EvxError, describe
from evx.core.plan import Plan
from evx.core.record import Header
from evx.core.store import Store, chunks
from evx.core.trial import Trial
from evx.plugins.executors.remote.project import Project

Shelf = Literal["record", "project"]


@attrs.frozen(kw_only=True)
class Brief:
    """The first message to an outpost. After it come orders, parts and answers, then "cancel" or "close"."""

    header: Header
    plan: Plan
    project: Project
    folder: Path  # The record's, on the driver.
    agents: bool
    size: int
    redactors: list[str]


@attrs.frozen
class Leave:
    lane: str


@attrs.frozen
class Part:
    """A piece of a file. The last one is empty."""

    shelf: Shelf
    sha256: str
    data: bytes


@attrs.frozen
class Ask:
    """For the driver to send these files, or to call this function."""

    id: int
    wanted: tuple[Shelf, list[str]] | Callable[[], Any]


@attrs.frozen
class Answer:
    id: int
    value: Any = None
    error: Exception | None = None


@attrs.frozen
class Done:
    """Follows all the evidence of the try."""

    slot_id: str
    outcome: Trial | Exception


class Channel:
    """Any thread may send. One reads, by iterating until the other end is gone."""

    def __init__(self, stream: socket.socket) -> None:
        self._stream, self._sending = stream, threading.Lock()
        self._arriving: dict[tuple[Shelf, str], IO[bytes]] = {}

    def send(self, message: object) -> None:
        data = pickle.dumps(message, 5)
        with self._sending, contextlib.suppress(OSError):  # The reader learns that the other end is gone.
            self._stream.sendall(len(data).to_bytes(8) + data)

    def __iter__(self) -> Iterator[Any]:
        with contextlib.suppress(OSError), self._stream.makefile("rb") as file:
            while (size := int.from_bytes(file.read(8))) and len(data := file.read(size)) == size:
                yield pickle.loads(data)

    def send_file(self, shelf: Shelf, sha256: str, content: bytes | IO[bytes]) -> None:
        for data in chunks(io.BytesIO(content) if isinstance(content, bytes) else content):
            self.send(Part(shelf, sha256, data))
        self.send(Part(shelf, sha256, b""))

    def receive(self, part: Part, store: Store) -> None:
        """Add a part to its file, and the whole file to the store."""
        key = part.shelf, part.sha256
        if key not in self._arriving:
            self._arriving[key] = tempfile.SpooledTemporaryFile(4 << 20, dir=str(store.folder))  # noqa: SIM115
        self._arriving[key].write(part.data)
        if not part.data:
            with self._arriving.pop(key) as file:
                if Store.put(store, file) != part.sha256:
                    raise EvxError("evidence_damaged", f"The file {part.sha256} changed on its way.")

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._stream.shutdown(socket.SHUT_RDWR)
        self._stream.close()


def portable(error: Exception) -> Exception:
    """The same cause, in a form that the other end is sure to unpickle."""
    if isinstance(error, EvxError):
        return EvxError(error.code, error.message, fix=error.fix, details=error.details)
    return EvxError("worker_failed", describe(error))
