"""Replaces secrets in a stream, and leaves the JSON in it valid."""

import collections
import re
from collections.abc import Callable, Iterable, Iterator

from evx.core.errors import EvxError
from evx.core.redaction import REACH, Span, linear, windows

_CONTENT = r'(?:[^"\\\n]|\\.)*'
_TOKENS = rf'(?:[ \t\r{{}}\[\],:0-9.eE+-]|\xef\xbb\xbf|true|false|null|"{_CONTENT}")*'
_BACKSLASH = ord("\\")
_KEY_END = re.compile(rb'(?:[^"\\\n]++|\\.)*+("\s*:)?')
_INSIDE = re.compile(rb'(?:[^"\\\n]++|\\.)*+')
_UNICODE_BEGUN = re.compile(rb"\\u[0-9A-Fa-f]{0,3}\Z")
_UNICODE = re.compile(rb"\\u[0-9A-Fa-f]{4}")


class Withheld(EvxError):
    """No safe copy can be made. The message says why, and quotes nothing."""

    def __init__(self, reason: str) -> None:
        super().__init__("redaction_uncertain", reason)


def mask_of(kind: str) -> str:
    return f"[REDACTED:{re.sub('[^A-Za-z0-9_.-]', '-', kind)}]"


def merged(spans: Iterable[Span]) -> list[Span]:
    """In order, with those that overlap joined."""
    joined: list[Span] = []
    for span in sorted(spans, key=lambda span: (span.start, -span.end)):
        if joined and span.start < joined[-1].end:
            last = joined[-1]
            joined[-1] = last._replace(end=max(last.end, span.end), certain=last.certain and span.certain)
        else:
            joined.append(span)
    return joined


def masked(
    chunks: Iterable[bytes], find: Callable[[bytes], Iterable[Span]], counts: collections.Counter[str]
) -> Iterator[bytes]:
    """The stream with a mask in the place of each secret. `counts` gets their number by kind."""
    line, done = _Line(), 0
    for offset, data, _, own_end in windows(chunks):
        at, pieces, last = done - offset, list[bytes](), own_end == len(data)
        spans = [span for span in find(data) if span.end > at and span.start < own_end]
        for span in spans:
            if not span.certain or (span.end >= len(data) and not last):
                raise Withheld(f"The end of a secret ({span.kind}) cannot be told.")
        for span in merged(_whole_escapes(data, span) for span in spans):
            start = max(span.start, at)
            line.read(data[at:start])
            line.check(data, start, span.end)
            pieces += data[at:start], mask_of(span.kind).encode()
            counts[span.kind] += 1
            at = span.end
        end = max(at, own_end)
        if not last:
            end = max(at, _between_tokens(data, end))
            line.read(data[at:end])
        yield b"".join([*pieces, data[at:end]])
        done = offset + end


class _Line:
    """Follows whether the present line reads as JSON. No JSON string spans lines, so each is judged alone."""

    def __init__(self) -> None:
        self._document: bool | None = None  # The stream began as JSON does.
        self._json, self._structured, self._quoted = True, False, False

    def read(self, data: bytes) -> None:
        if self._document is None and (text := data.lstrip(b" \t\r\n\xef\xbb\xbf")):
            self._document = text[:1] in b"{["
        if begun := data.rfind(b"\n") + 1:
            self._json, self._structured, self._quoted = True, False, False
        if self._json and (text := b'"' * self._quoted + data[begun:]):
            self._json = bool(linear(f'{_TOKENS}(?:"{_CONTENT})?').fullmatch(text))
            self._quoted = text.replace(b"\\\\", b"").replace(b'\\"', b"").count(b'"') % 2 == 1
            self._structured = self._structured or any(sign in text for sign in b'"{[')

    def check(self, data: bytes, start: int, end: int) -> None:
        """Step over a secret, or refuse if a mask there would change a key or anything but a string."""
        secret = data[start:end]
        if self._json and self._quoted and _INSIDE.fullmatch(secret):
            rest = _KEY_END.match(data, end, end + REACH // 32)
            if rest and rest[1]:
                raise Withheld("A secret is part of a JSON key.")
            return
        self.read(secret)
        if self._json and (self._structured or self._document):
            raise Withheld("A secret is part of the JSON's structure, or of a value that is not a string.")
        self._json = False


def _whole_escapes(data: bytes, span: Span) -> Span:
    """Half an escape would leave a JSON string invalid."""
    start, end = span.start, span.end
    if begun := _UNICODE_BEGUN.search(data, max(0, start - 5), start):
        start = begun.start()
    while start and data[start - 1] == _BACKSLASH:
        start -= 1
    secret = data[start:end]
    if (len(secret) - len(secret.rstrip(b"\\"))) % 2 and data[end : end + 1] in b'"\\/bfnrtu' and len(secret) > 1:
        end -= 1
    elif (begun := _UNICODE_BEGUN.search(secret[-5:])) and (whole := _UNICODE.match(data, end - len(begun[0]))):
        end = whole.end()
    return span if (start, end) == span[:2] else span._replace(start=start, end=end)


def _between_tokens(data: bytes, end: int) -> int:
    """A place a little before `end` that is inside no escape and no `true`, `false` or `null`."""
    start = max(0, end - REACH // 2)
    kept = data[start:end].rstrip(b"\\truefalsn")
    if kept:
        return start + len(kept)
    return end - (end - len(data[:end].rstrip(b"\\"))) % 2
