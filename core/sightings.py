"""Where known secrets lie in a record, so that a later export can know them again without a list of them."""

import json
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, Literal

import attrs

from evx.core.codec import STORED, to_line
from evx.core.errors import EvxError
from evx.core.redaction import windows
from evx.core.spellings import Known, Spelling, read_back
from evx.core.store import Store, chunks

FILE = "sightings.jsonl"


@attrs.frozen(kw_only=True)
class Sighting:
    schema: Literal["evx.sighting/v1"] = "evx.sighting/v1"
    sha256: str
    start: int
    end: int
    shift: int | None = None  # For base64.
    copied: bool = False  # The file is a copy of the plan or of a journal line.


class Watch:
    """Notes the first place of each known value in each file of a store, before anything refers to the file."""

    def __init__(self) -> None:
        self._known = Known(())
        self._noted: set[Sighting] = set()
        self._lock = threading.Lock()
        self.on_noted: Callable[[list[Sighting]], None] = lambda sightings: None  # A worker tells its driver.

    def attach(self, store: Store) -> None:
        """Call it as the record's one writer."""
        self._store, self._path = store, store.folder.parent / FILE
        self._noted = set(_read(self._path))
        os.truncate(self._path, self._path.read_bytes().rfind(b"\n") + 1)  # Drop a line that a crash cut off.
        store.on_new = lambda sha256, file: self._scan(self._known, sha256, file)

    def learn(self, values: set[str]) -> None:
        """Look for new values from now on, and in what is kept already."""
        if fresh := values - self._known.values:
            self._known = Known(self._known.values | fresh)
            known = self._known if fresh == self._known.values else Known(fresh)
            for path in self._store.files():
                with path.open("rb") as file:
                    self._scan(known, path.name, file)
            self.see((self._path.parent / "plan.json").read_bytes())

    def see(self, data: bytes) -> None:
        """For the plan and journal lines. A derived run has others, so one that holds a secret joins the store."""
        if self._known.values and (places := list(_places(self._known, [data]))):
            self._note(self._store.put(data), places, copied=True)

    def adopt(self, folder: Path) -> None:
        """Take over the sightings of a run whose evidence the store has adopted."""
        self.take(_read(folder / FILE))

    def _scan(self, known: Known, sha256: str, file: IO[bytes]) -> None:
        if known.values:
            self._note(sha256, _places(known, chunks(file)), copied=False)

    def _note(self, sha256: str, places: Iterable[tuple[int, int, int | None]], copied: bool) -> None:
        self.take([Sighting(sha256=sha256, start=a, end=b, shift=shift, copied=copied) for a, b, shift in places])

    def take(self, sightings: list[Sighting]) -> None:
        with self._lock:
            if fresh := [each for each in sightings if each not in self._noted]:
                self._store.retrying(_appending(self._path, b"".join(map(to_line, fresh))))
                self._noted.update(fresh)
                self.on_noted(fresh)


def recall(folder: Path) -> set[str]:
    """The values that were known when the run's evidence was captured, and that occur in it."""
    store, spelled = Store(folder), set()
    for each in _read(folder / FILE):
        # Lost evidence leaves the record no more. A lost copy matters, as the plan or journal still has the secret.
        path = store.checked(each.sha256) if each.copied else store.path(each.sha256)
        if path.is_file():
            with path.open("rb") as file:
                spelled.add((os.pread(file.fileno(), each.end - each.start, each.start), each.shift))
    return {value for each in spelled for value in read_back(*each)} - {""}


def _places(known: Known, stream: Iterable[bytes]) -> Iterator[tuple[int, int, int | None]]:
    placed: set[Spelling] = set()
    for offset, data, own_start, own_end in windows(stream):
        for spelling in set(known.candidates(data)) - placed:
            for start, end in spelling.find(data):
                if own_start <= start < own_end:
                    placed.add(spelling)
                    yield offset + start, offset + end, spelling.shift
                    break


def _appending(path: Path, data: bytes) -> Callable[[], None]:
    size = path.stat().st_size

    def write() -> None:
        with path.open("r+b") as file:
            file.truncate(size)  # A first try may have left a part.
            file.seek(size)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())

    return write


def _read(path: Path) -> list[Sighting]:
    try:
        return [STORED.typed(json.loads(line), Sighting) for line in path.read_bytes().split(b"\n")[:-1]]
    except (FileNotFoundError, ValueError):
        message = f"{path} is missing or damaged, so evx cannot tell which secrets the run holds."
        raise EvxError("record_damaged", message, fix="Get an undamaged copy of the run.") from None
