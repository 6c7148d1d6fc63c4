"""The output of a command: in memory while it is short, on disk after that, and never past its limit."""

import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import IO


class Capture:
    def __init__(self, folder: Path, limit: int, noise: bytes = b"") -> None:
        self.file: IO[bytes] = tempfile.SpooledTemporaryFile(1 << 20, dir=str(folder))  # noqa: SIM115
        weakref.finalize(self, self.file.close)
        self.size = 0
        self.flooded = False
        self._limit = limit
        self._noise = noise
        self._undecided = b""  # The start of a line, too short to tell whether it is noise.
        self._keeping: bool | None = None

    def add(self, chunk: bytes) -> bool:
        """Take the next bytes. False at the end of the stream."""
        self._write(self._without_noise(chunk) if self._noise else chunk)
        return bool(chunk)

    def finish(self) -> None:
        self._write(self._undecided)
        self._undecided = b""

    def read(self) -> bytes:
        self.file.seek(0)
        return self.file.read()

    def lines(self) -> Iterator[str]:
        """The text, line by line. Of a flood, only the first MiB."""
        self.file.seek(0)
        for line in self.file.read(1 << 20).splitlines(keepends=True) if self.flooded else self.file:
            yield line.decode(errors="replace")

    def tail(self, size: int = 500) -> str:
        """The last whole lines that fit. Part of a line could be part of a secret, which no redactor would know."""
        self.file.seek(max(0, self.size - size))
        data = self.file.read()
        return (data if self.size <= size else data.partition(b"\n")[2]).decode(errors="replace")

    def _write(self, data: bytes) -> None:
        room = self._limit - self.size
        self.flooded |= len(data) > room
        if data:
            self.size += self.file.write(data[:room])

    def _without_noise(self, chunk: bytes) -> bytes:
        data, self._undecided = self._undecided + chunk, b""
        kept, start = [], 0
        while start < len(data):
            end = data.find(b"\n", start) + 1
            if self._keeping is None:
                if not end and len(data) - start < len(self._noise):
                    self._undecided = data[start:]
                    break
                self._keeping = not data.startswith(self._noise, start)
            if self._keeping:
                kept.append(data[start : end or None])
            if not end:
                break
            start, self._keeping = end, None
        return b"".join(kept)
