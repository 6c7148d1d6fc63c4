"""Private keys in PEM, OpenSSH and PGP armour, also when cut off, numbered by line or quoted line by line."""

import itertools
import re
from collections.abc import Iterator

from evx.core.hookspecs import hookimpl
from evx.core.redaction import REACH, Span, linear

_KIND = "private-key"
_MARK = r"-----(?:BEGIN|END)[ +][A-Z0-9 +]{0,30}PRIVATE[ +]KEY(?:[ +]BLOCK)?-----"
_DIGITS = re.compile(rb"\\+[nrt]|((?:[A-Za-z0-9+/=]|\\++/)++)|\\++")
_WHOLE = re.compile(rb"[A-Za-z0-9+/=\s\\]*")
_LINE = 40  # No word is as long as a line of a key.
_MARGIN = 160  # What may stand between two lines: numbers, quotes, or the headers of an encrypted key.


class PrivateKeys:
    def find(self, data: bytes) -> Iterator[Span]:
        if b"PRIVATE" not in data:
            return
        marks = [found.span() for found in linear(_MARK).finditer(data)]
        for (start, body), (stop, end) in itertools.pairwise([*marks, (len(data), len(data))]):
            if data.startswith(b"-----BEGIN", start):
                closed = data.startswith(b"-----END", stop) and stop - body < REACH
                if closed and stop - body >= 16 and _WHOLE.fullmatch(data, body, stop):
                    yield Span(start, end, _KIND)
                else:
                    yield from _lines(data, body, min(stop, body + REACH))


def _lines(data: bytes, start: int, stop: int) -> Iterator[Span]:
    """Each long run of base64, and the shorter one that ends the key."""
    last, begun = start, False
    for found in _DIGITS.finditer(data, start, stop):
        if found.start() - last > _MARGIN:
            return
        size = len(found[1] or b"")
        ends = begun and size and (found[1].endswith(b"=") or size >= 12 or (size % 4 == 0 and _is_mixed(found[1])))
        if size >= _LINE or ends:
            yield Span(*found.span(), _KIND)
            last, begun = found.end(), size >= _LINE


def _is_mixed(digits: bytes) -> bool:
    return not (digits.isdigit() or digits.islower())


@hookimpl
def evx_redactor() -> PrivateKeys:
    return PrivateKeys()
