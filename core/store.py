"""Files of evidence, each kept once under the SHA-256 of its bytes."""

import contextlib
import hashlib
import io
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO

from evx.core.errors import EvxError, out_of_space
from evx.core.trial import Artifact

FOLDER = "evidence"


class Store:
    def __init__(self, run_folder: Path, *, durable: bool = True) -> None:
        self.folder = run_folder / FOLDER
        self.run_folder = run_folder  # On the driver, even where a worker's store stands in for the record's.
        self._durable = durable
        self.on_full: Callable[[], None] = lambda: None  # Called on a full disk, before one more try.
        self.on_new: Callable[[str, IO[bytes]], None] = lambda sha256, file: None  # Called once a file is kept.
        self._held: set[str] = set()
        self._unsynced = False

    def put(self, content: bytes | IO[bytes]) -> str:
        """Keep the content and return its digest. It is sure to outlast a power cut after the next `sync`."""
        source = io.BytesIO(content) if isinstance(content, bytes) else content
        digest = hashlib.sha256()
        for chunk in chunks(source):
            digest.update(chunk)
        sha256 = digest.hexdigest()
        if sha256 not in self._held:
            if not self.intact(sha256):
                self.retrying(lambda: self._write(sha256, source))
            self.on_new(sha256, source)
            self._held.add(sha256)
        return sha256

    def sync(self) -> None:
        if self._unsynced:
            self._unsynced = False
            sync_folder(self.folder)

    def keep(self, name: str, content: bytes | IO[bytes]) -> Artifact:
        sha256 = self.put(content)
        size = len(content) if isinstance(content, bytes) else content.seek(0, os.SEEK_END)
        return Artifact(name=name, path=f"{FOLDER}/{sha256}", sha256=sha256, bytes=size)

    def path(self, sha256: str) -> Path:
        if not re.fullmatch("[0-9a-f]{64}", sha256):
            raise EvxError("evidence_damaged", f"{self.folder.parent} names evidence by something that is no SHA-256.")
        return self.folder / sha256

    def intact(self, sha256: str) -> bool:
        path = self.path(sha256)
        return path.is_file() and not path.is_symlink() and sha256_of(path) == sha256

    def gather(self, digests: Iterable[str]) -> None:
        """These are about to be read. A worker's store fetches them together."""

    def checked(self, sha256: str) -> Path:
        """The path of a file whose bytes were just found unchanged."""
        path = self.path(sha256)
        self.gather([sha256])
        if not self.intact(sha256):
            problem = "no longer has its recorded hash" if path.exists() else "is missing"
            raise EvxError("evidence_damaged", f"{path} {problem}.")
        return path

    def read(self, sha256: str) -> bytes:
        return self.checked(sha256).read_bytes()

    def adopt(self, other: "Store") -> None:
        """Take copies of another run's evidence, so that either run can be deleted."""
        for path in other.files():
            with path.open("rb") as file:
                self.put(file)

    def files(self) -> list[Path]:
        return [path for path in self.folder.glob("[0-9a-f]" * 64) if path.is_file() and not path.is_symlink()]

    def retrying(self, write: Callable[[], None]) -> None:
        try:
            write()
        except OSError as error:
            if not out_of_space(error):
                raise
            self.on_full()
            write()

    def _write(self, sha256: str, source: IO[bytes]) -> None:
        source.seek(0)
        with replacing(self.folder / sha256, sync=self._durable, sync_name=False) as file:
            shutil.copyfileobj(source, file)
        self._unsynced = True


def chunks(file: IO[bytes]) -> Iterator[bytes]:
    file.seek(0)
    while chunk := file.read(1 << 20):
        yield chunk


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextlib.contextmanager
def replacing(path: Path, *, sync: bool = True, sync_name: bool = True) -> Iterator[IO[bytes]]:
    """A private file that takes the place of `path` once it is whole and on disk."""
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=".partial-")
    try:
        with open(descriptor, "w+b") as file:
            yield file
            file.flush()
            if sync:
                os.fsync(file.fileno())
        os.replace(temporary, path)
    except BaseException:
        os.unlink(temporary)
        raise
    if sync_name:
        sync_folder(path.parent)


def sync_folder(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
