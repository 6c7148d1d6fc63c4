"""The `--out` file, a line for each row, from which a run goes on after it was stopped.

While a run is unfinished, `<out>.resume` lies beside it and holds the rows of the try before. A row is reused if it
has no error and its `key`, a digest of the sample, the evals and the backend, is unchanged.
"""

import contextlib
import fcntl
import hashlib
import json
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, Any

import msgspec

from evx.core import __version__
from evx.core.asking import Bill
from evx.core.errors import EvxError
from evx.plugins.judge.datasets import Item
from evx.plugins.judge.evaluating import Report
from evx.plugins.judge.rows import Row
from evx.verifiers.decisions.base import Eval, Result

_SYNC_SECONDS = 1.0


class Out:
    def __init__(self, file: IO[bytes], earlier: IO[bytes] | None, identity: object, eager: bool) -> None:
        self.reused = 0
        self._file, self._earlier, self._eager = file, earlier, eager
        self._digest = hashlib.blake2b(repr((__version__, identity)).encode(), digest_size=8)
        self._encode = msgspec.json.Encoder(enc_hook=str).encode
        self._due = time.monotonic() + _SYNC_SECONDS

    def known(self, rows: Iterable[Row]) -> Iterator[Item]:
        """Both files are in order, so neither is held in memory."""
        stored = _stored(self._earlier) if self._earlier else iter(())
        held = next(stored, None)
        for index, row in enumerate(rows):
            while held and held[0]["index"] < index:
                held = next(stored, None)
            same = held and held[0]["index"] == index and held[0].get("key") == self._key(row)
            report = _report(held[0]) if held and same else None
            self.reused += report is not None
            yield row, report

    def write(self, index: int, row: Row, report: Report) -> None:
        line = {"index": index, "id": row.id, "line": row.line, "passed": report.passed, **report.to_dict()}
        line["key"] = self._key(row)
        try:
            data = self._encode(line)
        except (ValueError, TypeError, OverflowError):
            data = json.dumps(line, default=str).encode()
        self._file.write(data + b"\n")
        if self._eager:
            self._file.flush()
        if time.monotonic() > self._due:
            _sync(self._file)
            self._due = time.monotonic() + _SYNC_SECONDS

    def _key(self, row: Row) -> str:
        digest = self._digest.copy()
        digest.update(row.content.strip())
        return digest.hexdigest()


@contextlib.contextmanager
def writing(path: str, evals: Sequence[Eval], backend: str, source: str | None, resume: bool) -> Iterator[Out]:
    """`backend` is the whole spec, since its settings may change the answers."""
    identity, eager = ([each.identity for each in evals], backend), not backend.startswith("mock")
    if os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path):  # A pipe, or /dev/stdout.
        with open(path, "wb") as pipe:
            yield Out(pipe, None, identity, eager)
        return
    _refuse_other(path, source)
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    marker = f"{path}.resume"
    resume = resume or os.path.exists(marker)
    with open(path, "a+b", 1 << 18) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise EvxError(
                "output_busy", f"Another run is writing {path}.", fix="Wait, or name another file."
            ) from None
        _set_aside(file if resume else None, marker)
        file.truncate(0)
        with open(marker, "rb") as earlier:
            yield Out(file, earlier, identity, eager)
        _sync(file)
        os.unlink(marker)


def _refuse_other(path: str, source: str | None) -> None:
    if not os.path.exists(path):
        return
    if os.path.isdir(path) or (source and os.path.exists(source) and os.path.samefile(path, source)):
        what = "a folder" if os.path.isdir(path) else "the input"
        raise EvxError("output_exists", f"{path} is {what}.", fix="Name another output file.")
    with open(path, "rb") as file:
        start = file.readline(1 << 20)
    if start.strip() and not (b'{"index":'.startswith(start[:9]) or b'"results"' in start):
        raise EvxError("output_exists", f"{path} holds something other than results.", fix="Name another output file.")


def _set_aside(file: IO[bytes] | None, marker: str) -> None:
    """The rows of the last try, then those of the try before that it did not reach."""
    with open(f"{marker}.new", "wb") as merged:
        last = -1
        for row, line in _stored(file) if file else ():
            last = row["index"]
            merged.write(line)
        if file and os.path.exists(marker):
            with open(marker, "rb") as earlier:
                merged.writelines(line for row, line in _stored(earlier) if row["index"] > last)
        if merged.tell():
            _sync(merged)
    os.replace(f"{marker}.new", marker)


def _stored(file: IO[bytes]) -> Iterator[tuple[dict[str, Any], bytes]]:
    """A line that a kill cut off is passed over."""
    file.seek(0)
    for line in file:
        with contextlib.suppress(ValueError):
            row = msgspec.json.decode(line)
            if line.endswith(b"\n") and isinstance(row, dict) and isinstance(row.get("index"), int):
                yield row, line


def _report(row: dict[str, Any]) -> Report | None:
    results, bill = [Result(name) for name in row["results"]], Bill()
    for result in results:
        result.__dict__.update(row["results"][result.name])
    for key, value in row["usage"].items():
        setattr(bill, key, value)
    return None if any(result.error for result in results) else Report(results, bill)


def _sync(file: IO[bytes]) -> None:
    file.flush()
    if file.seekable():
        with contextlib.suppress(OSError):  # Some devices cannot.
            os.fsync(file.fileno())
