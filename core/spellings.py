"""Finds known values however they are spelled, and reads a value back from its spelling."""

import base64
import contextlib
import functools
import json
import re
import string
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import quote, unquote, unquote_plus

from evx.core.redaction import engine, engine_options, linear

ALPHABET = string.ascii_uppercase + string.ascii_lowercase + string.digits + "+/"
WRAP = r"(?:[\r\n][ \t]*|\\+[rn] *|%0[AaDd])*"  # A line break within base64.
_SHORT = 6  # A shorter value counts only as a whole word, since it is also part of countless others.
_PIECE = 256  # A longer value is sought in pieces, which bounds each pattern and each match.
_ANCHOR = 12
_SPACE = r"(?:\s|\+|\\+[nrtf]|\\+u00(?:0[9aAdD]|20)|%(?:25)*(?:0[9aAdD]|20))+"
_SIGNS = {"+": r"[+-]|%(?:25)*2[Bb]|\\+u002[Bb]", "/": r"_|\\*/|%(?:25)*2[Ff]"}


class Spelling:
    """One value as text, with any JSON or URL escapes, or as base64 that starts `shift` bytes into a group."""

    def __init__(self, value: str, shift: int | None = None) -> None:
        self.shift = shift
        self._value = value
        self._group = int(len(value) < _SHORT)
        self.anchor = self._pattern(value[:_ANCHOR])

    def find(self, data: bytes) -> Iterator[tuple[int, int]]:
        end = 0
        while found := self._regex.search(data, end):
            start, end = found.span(self._group)
            yield start, end

    @functools.cached_property
    def _regex(self) -> Any:
        pattern = self._pattern(self._value)
        if self._group:
            pattern = rf"(?:^|[^A-Za-z0-9]|\\[nrt]|%[0-9A-Fa-f]{{2}})({pattern})(?:[^A-Za-z0-9]|$)"
        return linear(pattern)

    def _pattern(self, value: str) -> str:
        if self.shift is None:
            return "".join(map(_character, re.sub(r"[ \t\r\n\f]+", " ", value)))
        bits = "." * 8 * self.shift + "".join(f"{byte:08b}" for byte in _bytes(value))
        return WRAP.join(_digit(bits[at : at + 6].ljust(6, ".")) for at in range(6 * self.shift, len(bits), 6))


class Known:
    """A set of values. One pass over a text tells which few of their spellings are worth a search."""

    def __init__(self, values: Iterable[str]) -> None:
        self.values = frozenset(values)
        pieces = sorted({piece for value in self.values for piece in _pieces(value)})
        self._spellings = [Spelling(piece) for piece in pieces]
        for piece in (piece for piece in pieces if len(piece) >= _SHORT):
            inner = {piece, json.dumps(piece)[1:-1], quote(_bytes(piece), safe="")}
            self._spellings += [Spelling(text, shift) for text in sorted(inner) for shift in range(3)]
        if self._spellings:
            self._anchors = engine().Set.SearchSet(engine_options())
            for spelling in self._spellings:
                self._anchors.Add(spelling.anchor.encode())
            self._anchors.Compile()

    def candidates(self, data: bytes) -> list[Spelling]:
        return [self._spellings[index] for index in self._anchors.Match(data) or ()] if self._spellings else []


def read_back(spelled: bytes, shift: int | None) -> set[str]:
    """Every value that these bytes may be a spelling of."""
    text = spelled.decode(errors="surrogateescape")
    if shift is not None:
        text = re.sub(WRAP, "", text)
        for sign, pattern in _SIGNS.items():
            text = re.sub(pattern, sign, text)
        size = (len(text) + shift) * 6 // 8
        with contextlib.suppress(ValueError):
            text = base64.b64decode("A" * shift + text + "AAA"[: -(len(text) + shift) % 4])[shift:size].decode(
                errors="surrogateescape"
            )
    found = {text}
    for _ in range(6):
        found |= {decode(each) for each in found for decode in (_unescaped, unquote, unquote_plus)}
    # An escape that undoes no further was the value's own, and a remnant of a few letters would match everywhere.
    return {each.strip() for each in found if each == text or len(each.strip()) >= min(_SHORT, len(text) // 12 + 1)}


def _unescaped(text: str) -> str:
    for candidate in (text, text[:-1]):  # A value's last backslash may have been matched with the next escape's.
        with contextlib.suppress(ValueError):
            return str(json.loads(f'"{candidate}"', strict=False))
    return text


def _pieces(value: str) -> set[str]:
    starts = {*range(0, len(value) - _PIECE, _PIECE), max(0, len(value) - _PIECE)}
    return {value[start : start + _PIECE].strip() for start in starts} - {""}


def _bytes(text: str) -> bytes:
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        return text.encode(errors="surrogatepass")


@functools.cache
def _character(character: str) -> str:
    if character == " ":
        return _SPACE
    if character.isascii() and character.isalnum():
        return character
    raw = "".join(f"\\x{byte:02x}" for byte in _bytes(character))
    percent = "".join(f"%(?:25)*{byte:02x}" for byte in _bytes(character))
    units = character.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    escaped = "".join(rf"\\+u{unit}" for unit in units)
    # Backslashes before a sign come from JSON or a shell, and may be URL-encoded in their turn.
    return rf"(?:(?:\\|%5[Cc])*(?:{raw}|(?i:{percent}))|(?i:{escaped}))"


@functools.cache
def _digit(bits: str) -> str:
    """The base64 digits that have these six bits. A dot is a bit of the text around the value."""
    digits = [digit for index, digit in enumerate(ALPHABET) if re.fullmatch(bits, f"{index:06b}")]
    return f"(?:{'|'.join(_SIGNS.get(digit, digit) for digit in digits)})"
