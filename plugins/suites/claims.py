"""Locks between the runs of one record root. The system drops them when their process ends, however it ends."""

import contextlib
import fcntl
import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

_FILE = ".claims"


class Claims(contextlib.AbstractContextManager["Claims"]):
    """Each name is one byte of one file, far past its end. The file grows by a byte for each journaled attempt."""

    def __init__(self, root: Path) -> None:
        root.mkdir(0o700, parents=True, exist_ok=True)
        self._descriptor = os.open(root / _FILE, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600)
        self._known = -1

    def take(self, name: str) -> bool:
        try:
            fcntl.lockf(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, _offset(name))
        except (BlockingIOError, PermissionError):
            return False
        return True

    def drop(self, name: str, *, news: bool = False) -> None:
        if news:
            with contextlib.suppress(OSError):
                self._known += os.write(self._descriptor, b".")
        fcntl.lockf(self._descriptor, fcntl.LOCK_UN, 1, _offset(name))

    def have_news(self) -> bool:
        """Whether another run has journaled an attempt since this was last asked."""
        known, self._known = self._known, os.fstat(self._descriptor).st_size
        return known != self._known

    def __exit__(self, *error: object) -> None:
        os.close(self._descriptor)


@contextlib.contextmanager
def writers(root: Path, *, alone: bool) -> Iterator[None]:
    """Held together by runs that are drafting, and alone by whoever removes the drafts of dead ones."""
    descriptor = os.open(root, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX if alone else fcntl.LOCK_SH)
        yield
    finally:
        os.close(descriptor)


def _offset(name: str) -> int:
    return (1 << 40) + (int.from_bytes(hashlib.sha256(name.encode(errors="replace")).digest()[:8]) >> 4)
