"""Lets redactors look inside base64 and URL encoding."""

import binascii
import bisect
import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from evx.core.redaction import Span, linear
from evx.core.spellings import ALPHABET, WRAP

Find = Callable[[bytes], Iterable[Span]]
_DEPTH = 3
_GAP = b"\n\0\n"  # Between decoded runs, which are searched together.
_DIGIT = r"(?:[A-Za-z0-9+_-]|\\*/)"
_ESCAPE = r"%[0-9A-Fa-f]{2}|\\+u00[2-7][0-9A-Fa-f]"
_PLAIN = f"{ALPHABET}._~*!'():@=-".encode()
_STANDARD = bytes.maketrans(b"-_", b"+/")


def _digits(fits: Callable[[int], bool]) -> str:
    return f"[{''.join(digit for index, digit in enumerate(ALPHABET[:62]) if fits(index))}]{WRAP}"


# Four digits that spell three ASCII characters. Words, paths and hashes seldom make five such groups in a row.
_GROUP = (
    _digits(lambda bits: bits in (2, 3) or 8 <= bits < 32)
    + _digits(lambda bits: bits % 16 in (0, 2, 3, 4, 5, 6, 7))
    + _digits(lambda bits: bits % 4 < 2)
    + _DIGIT
    + WRAP
)
_BASE64 = f"(?:{_GROUP}){{5,}}"
_BEFORE = re.compile(f"(?:{_DIGIT}{WRAP}){{4}}\\Z".encode())
_AFTER = re.compile(f"(?:{WRAP}{_DIGIT}){{0,4}}".encode())
_WRAP = re.compile(WRAP.replace(")*", ")+").encode() + rb"|\\+")
_ESCAPES = re.compile(_ESCAPE.encode())


class _Run(NamedTuple):
    start: int
    end: int
    decoded: bytes
    is_base64: bool


def find_within(find: Find, data: bytes, depth: int = _DEPTH) -> Iterator[Span]:
    """What `find` finds in the data, and in what the data's encoded parts stand for."""
    yield from find(data)
    if not depth or not (runs := [*_base64_runs(data), *_escaped_runs(data)]):
        return
    starts = list(itertools.accumulate((len(run.decoded) + len(_GAP) for run in runs), initial=0))
    current, places = -1, []
    for span in sorted(find_within(find, _GAP.join(run.decoded for run in runs), depth - 1)):
        index = bisect.bisect(starts, span.start) - 1
        run = runs[index]
        if index != current:
            current, places = index, _places(data, run)
        start, end = span.start - starts[index], min(span.end - starts[index], len(run.decoded))
        if run.is_base64:
            start, end = start * 4 // 3, -(-end * 4 // 3)
        if start < end:
            yield span._replace(start=places[start], end=places[end - 1] + 1 if run.is_base64 else places[end])


def _base64_runs(data: bytes) -> Iterator[_Run]:
    """With the group on either side, where text may meet other bytes or the padding."""
    for found in linear(_BASE64).finditer(data):
        start, end = found.span()
        before, after = _BEFORE.search(data, max(0, start - 12), start), _AFTER.match(data, end, end + 12)
        start, end = before.start() if before else start, after.end() if after else end
        digits = _WRAP.sub(b"", data[start:end]).translate(_STANDARD)
        yield _Run(start, end, binascii.a2b_base64(digits[: -1 if len(digits) % 4 == 1 else None] + b"=="), True)


def _escaped_runs(data: bytes) -> Iterator[_Run]:
    """A search that starts with one fixed sign is by far the quickest, so each run is found by its first escape."""
    in_url = f"%[0-9A-Fa-f]{{2}}[%{re.escape(_PLAIN.decode())}]*"
    in_json = r'\\u00[2-7][0-9A-Fa-f](?:[^"\\\n]|\\.)*'
    for pattern in (in_url, in_json):
        end = 0
        for found in linear(pattern).finditer(data):
            start, end = end + len(data[end : found.start()].rstrip(b"\\").rstrip(_PLAIN)), found.end()
            spelled = data[start:end].replace(b"+", b" ") if pattern is in_url else data[start:end]
            yield _Run(start, end, _ESCAPES.sub(lambda escape: bytes.fromhex(escape[0][-2:].decode()), spelled), False)


def _places(data: bytes, run: _Run) -> list[int]:
    """Where each digit or character of a run starts, and then the run's end."""
    places: list[int] = []
    at = run.start
    for found in (_WRAP if run.is_base64 else _ESCAPES).finditer(data, run.start, run.end):
        places += range(at, found.start() + (not run.is_base64))
        at = found.end()
    return [*places, *range(at, run.end + 1)]
