"""Applies the redactors to a text or a value. It loads none of the record's types, so that a hook can afford it."""

from __future__ import annotations

import codecs
import collections
import functools
import itertools
import json
import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from evx.core import registry
from evx.core.errors import EvxError
from evx.core.redaction import REACH, Span, known_values
from evx.core.screening.encoded import find_within
from evx.core.screening.masking import Withheld, masked
from evx.core.spellings import Known

if TYPE_CHECKING:
    from evx.core.plan import Plan

KNOWN = "known-value"
OMITTED = "[OMITTED: it may hold a secret]"
_CLIPPED = re.compile(rb"\[\+[0-9,]+ characters\]")


class Screen:
    """Every installed redactor, and the values that are known to be secret. `counts` adds up what it has replaced."""

    def __init__(self, values: Iterable[str] = (), plan: Plan | None = None) -> None:
        self.counts: collections.Counter[str] = collections.Counter()
        self._redactors = dict(zip(registry.names("redactor"), registry.every("redactor"), strict=True))
        self._known = Known({*values, *known_values(plan)})
        texts = {each for value in self._known.values for each in (value, json.dumps(value)[1:-1])}
        self._wholes = [text.encode(errors="backslashreplace")[:REACH] for text in texts]
        self._strings = functools.lru_cache(4096)(self._string)

    def stream(self, stream: Iterable[bytes]) -> Iterator[bytes]:
        """The redacted bytes, in flat memory. It may raise Withheld at any point: send nothing before it ends."""
        return masked(_decodable(stream), self.find, self.counts)

    def text(self, text: str) -> str:
        """Text from an agent, a verifier or a user. Where no copy is safe, a note takes its place."""
        clean, counts = self._strings(text)
        if counts:
            self.counts.update(counts)
        return clean

    def value(self, value: Any) -> Any:
        """Plain JSON data from outside. Only strings change. Raises Withheld if that is not enough."""
        data = json.dumps(value).encode()
        clean = b"".join(self.stream([b"[", data, b"]"]))[1:-1]
        return value if clean == data else json.loads(clean)

    def _string(self, text: str) -> tuple[str, collections.Counter[str]]:
        counts: collections.Counter[str] = collections.Counter()
        try:
            clean = b"".join(masked([text.encode(errors="backslashreplace")], self.find, counts))
        except Withheld:
            return OMITTED, collections.Counter(omitted=1)
        return clean.decode(errors="replace") if counts else text, counts

    def find(self, data: bytes) -> Iterator[Span]:
        for spelling in self._known.candidates(data):
            yield from (Span(start, end, KNOWN) for start, end in spelling.find(data))
        yield from self._cut_short(data)
        yield from find_within(self._by_look, data)

    def _cut_short(self, data: bytes) -> Iterator[Span]:
        """The start of a value whose end was taken by `clip`, or by the limit on a stream."""
        cuts = [(max(0, found.start() - 1), 4) for found in _CLIPPED.finditer(data)] + [(len(data), 12)]
        for (end, least), whole in itertools.product(cuts, self._wholes):
            start = data.find(whole[:least], max(0, end - len(whole) + 1), end)
            while start >= 0 and not whole.startswith(data[start:end]):
                start = data.find(whole[:least], start + 1, end)
            if start >= 0:
                yield Span(start, end, KNOWN)

    def _by_look(self, data: bytes) -> Iterator[Span]:
        for name, redactor in self._redactors.items():
            try:
                yield from redactor.find(data) if hasattr(redactor, "find") else ()
            except Exception as error:  # Its message could quote the text.
                message = f'The redactor "{name}" failed with a {type(error).__name__}.'
                raise EvxError("plugin_broken", message, fix="Upgrade or uninstall its package.") from None


def _decodable(stream: Iterable[bytes]) -> Iterator[bytes]:
    decoder = codecs.getincrementaldecoder("utf-8")()
    try:
        for chunk in stream:
            if "\0" in decoder.decode(chunk):
                raise UnicodeError
            yield chunk
        decoder.decode(b"", final=True)
    except UnicodeError:
        raise Withheld("It is not UTF-8 text, so it cannot be inspected.") from None
