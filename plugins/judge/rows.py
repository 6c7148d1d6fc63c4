"""Reads a dataset one row at a time: JSONL, a JSON list, or the trials of a run. A bad row is a row like any other."""

import codecs
import contextlib
import itertools
import json
import os
import sys
from collections.abc import Iterable, Iterator
from typing import IO, Any, NamedTuple

import msgspec

from evx.core.errors import EvxError
from evx.plugins.judge.single import MAX_SAMPLE_BYTES, parsed

Source = str | os.PathLike[str] | Iterable[Any]
_IDS = ("id", "sample_id", "trace_id")


class Row(NamedTuple):
    data: Any
    content: bytes = b""  # As it is stored.
    line: int | None = None
    problem: str | None = None

    @property
    def id(self) -> Any:
        if isinstance(self.data, dict):
            for key in _IDS:
                if key in self.data:
                    return self.data[key]
        return None


class Dataset:
    """`share` is how much of it has been read, where that can be told."""

    def __init__(self, source: Source) -> None:
        self.source, self.share = source, 0.0
        self.path = os.fspath(source) if isinstance(source, str | os.PathLike) else None
        if self.path not in (None, "-") and not os.access(self.path or "", os.R_OK):
            raise EvxError("file_unreadable", f"{self.path} does not exist, or cannot be read.")

    def __iter__(self) -> Iterator[Row]:
        if not isinstance(self.source, str | os.PathLike):
            return (each if isinstance(each, Row) else Row(each) for each in self.source)
        path = os.fspath(self.source)
        return self._trials(path) if os.path.isdir(path) else self._file(path)

    def _file(self, path: str) -> Iterator[Row]:
        with contextlib.nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as file:
            size, read = os.fstat(file.fileno()).st_size, 0
            lines = _lines(file)
            first = list(itertools.islice(((n, line) for n, line in lines if line.strip()), 2))
            if first and _is_document([line for _, line in first], path):
                yield from _document(itertools.chain(first, lines), path)
                return
            decode = msgspec.json.decode
            for number, line in itertools.chain(first, lines):
                read += len(line)
                self.share = read / size if size else 0
                try:
                    yield Row(decode(line), line, number)
                except (ValueError, RecursionError):
                    if line.strip():
                        yield _leniently(line, number)

    def _trials(self, path: str) -> Iterator[Row]:
        from evx.plugins.judge.trials import samples

        for self.share, data, problem in samples(path):
            yield Row(data, json.dumps(data).encode(), None, problem)


def _lines(file: IO[bytes]) -> Iterator[tuple[int, bytes]]:
    """In UTF-8. Of a line past the limit, enough is kept to refuse it."""
    start = file.peek(4)[:4]  # type: ignore[attr-defined]
    if start.startswith(b"\x1f\x8b"):
        raise EvxError("dataset_invalid", "The dataset is compressed.", fix="Pipe it in: zcat FILE | evx judge run -")
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        import io

        text = io.TextIOWrapper(file, "utf-16", "replace")
        yield from enumerate((line.encode() for line in iter(lambda: text.readline(MAX_SAMPLE_BYTES + 1), "")), 1)
        return
    number = 0
    while line := file.readline(MAX_SAMPLE_BYTES + 1):
        number += 1
        if len(line) > MAX_SAMPLE_BYTES:
            rest = line
            while rest and not rest.endswith(b"\n"):
                rest = file.readline(1 << 20)
            yield number, b"?" + line
        elif number == 1 and b"}\r{" in line:  # The line ends of an old Mac.
            yield from enumerate(line.split(b"\r"), 1)
        else:
            yield number, line.removeprefix(codecs.BOM_UTF8) if number == 1 else line


def _leniently(line: bytes, number: int) -> Row:
    """Data frames write NaN, which is read as null."""
    try:
        return Row(parsed(line), line, number)
    except ValueError as error:
        return Row(None, line, number, f"Line {number} {error}.")


def _is_document(lines: list[bytes], path: str) -> bool:
    """One JSON value over many lines, or one list on the only line."""
    first = lines[0].strip()
    if path.lower().endswith((".csv", ".tsv", ".xlsx", ".parquet")) and not first.startswith(b"{"):
        raise EvxError("dataset_invalid", f"{path} is not JSONL.", fix="Write one JSON object on each line.")
    if first in (b"[", b"{") or (first.startswith(b"[") and first.endswith((b",", b"{"))):
        return len(lines) > 1 and not (first == b"{" and _leniently(lines[1], 0).problem is None)
    return len(lines) == 1 and first.startswith(b"[") and _leniently(first, 0).problem is None


def _document(lines: Iterable[tuple[int, bytes]], path: str) -> Iterator[Row]:
    content = bytearray()
    for _, line in lines:
        content += line
        if len(content) > MAX_SAMPLE_BYTES:
            message = f"{path} is one JSON value of over {MAX_SAMPLE_BYTES >> 20} MiB."
            raise EvxError("dataset_invalid", message, fix="Write one JSON object on each line.")
    try:
        data = parsed(bytes(content))
    except ValueError as error:
        raise EvxError("dataset_invalid", f"{path} {error}.") from None
    turns = isinstance(data, list) and any(isinstance(each, dict) and "role" in each for each in data)
    for each in data if isinstance(data, list) and not turns else [data]:
        yield Row(each, json.dumps(each).encode())
