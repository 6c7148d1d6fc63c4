"""The one way out of a record. Whatever leaves one, as a file, a text or a value, passes through a `Redaction`."""

import codecs
import collections
import enum
import functools
import hashlib
import itertools
import json
import re
import typing
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, TypeVar

import attrs

from evx.core import registry, sightings
from evx.core.codec import STORED, camel
from evx.core.errors import EvxError
from evx.core.kit.redaction.encoded import find_within
from evx.core.kit.redaction.masking import Withheld, mask_of, masked, merged
from evx.core.plan import Plan
from evx.core.redaction import REACH, Span, known_values
from evx.core.spellings import Known
from evx.core.store import chunks, replacing
from evx.core.trial import Artifact, Status

T = TypeVar("T")
KNOWN = "known-value"
OMITTED = "[OMITTED: it may hold a secret]"
_CLIPPED = re.compile(rb"\[\+[0-9,]+ characters\]")
_OWN_WORD = re.compile(f"(?i:{'|'.join(Status)})|[0-9]{{1,3}}".encode())
_OWN_FIELD = re.compile("id|schema|sha256|status|.*(?:Id|Digest|Sha256|At)")


@attrs.frozen(kw_only=True)
class Manifest:
    """What changed a copy."""

    redactors: dict[str, str]  # Each one's package and version.
    replacements: dict[str, int]  # By kind.


@attrs.frozen(kw_only=True)
class Copy:
    """What became of one file."""

    status: Literal["unchanged", "redacted", "omitted"]
    sha256: str | None = None  # The copy's own.
    bytes: int | None = None
    redaction: Manifest | None = None
    reason: str | None = None  # Why it was omitted.


class Redaction:
    """Every installed redactor, and the values that are known to be secret. `counts` adds up what it has replaced."""

    def __init__(self, values: Iterable[str] = (), plan: Plan | None = None) -> None:
        self.counts: collections.Counter[str] = collections.Counter()
        self._redactors = dict(zip(registry.names("redactor"), registry.every("redactor"), strict=True))
        self._known = Known({*values, *known_values(plan)})
        texts = {each for value in self._known.values for each in (value, json.dumps(value)[1:-1])}
        self._wholes = [text.encode(errors="backslashreplace")[:REACH] for text in texts]
        self._strings = functools.lru_cache(4096)(self._string)

    @classmethod
    def of(cls, folder: Path | None) -> "Redaction":
        """For the run in a folder: also knows what its plan names, and what was known when it was captured."""
        if folder is None or not (folder / "run.json").is_file():
            return cls()
        plan = STORED.typed(json.loads((folder / "plan.json").read_bytes()) | {"slots": []}, Plan)
        return cls(sightings.recall(folder), plan)

    def stream(self, stream: Iterable[bytes]) -> Iterator[bytes]:
        """The redacted bytes, in flat memory. It may raise Withheld at any point: send nothing before it ends."""
        return masked(_decodable(stream), self._find, self.counts)

    def file(self, source: Path, target: Path, sha256: str | None = None) -> Copy:
        """Write a copy, or nothing if none is safe or the source is not the one with that hash."""
        before, original, digest = self.counts.copy(), hashlib.sha256(), hashlib.sha256()

        def read() -> Iterator[bytes]:
            with source.open("rb") as file:
                for chunk in chunks(file):
                    original.update(chunk)
                    yield chunk
            if sha256 not in (None, original.hexdigest()):
                raise Withheld("It no longer has its recorded hash.")

        if source.is_symlink() or not source.is_file():
            return Copy(status="omitted", reason="It is missing, or is not a plain file.")
        try:
            with replacing(target) as file:
                for piece in self.stream(read()):
                    digest.update(piece)
                    file.write(piece)
        except Withheld as error:
            self.counts = before
            return Copy(status="omitted", reason=error.message)
        return self.receipt(digest.hexdigest(), target.stat().st_size, self.counts - before)

    def receipt(self, sha256: str, size: int, counts: collections.Counter[str]) -> Copy:
        if not counts:
            return Copy(status="unchanged", sha256=sha256, bytes=size)
        manifest = Manifest(redactors=self.versions, replacements=dict(sorted(counts.items())))
        return Copy(status="redacted", sha256=sha256, bytes=size, redaction=manifest)

    @functools.cached_property
    def versions(self) -> dict[str, str]:
        return {name: registry.packages("redactor", name)[0] for name in self._redactors}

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

    def document(self, document: T) -> T:
        """One of evx's own values, such as a result. Its keys, figures, ids, hashes and fixed words stay as they are.

        Of a mapping typed with `Any`, which came from outside, an entry that has no safe copy is left out.
        """
        fields: Any = document
        if isinstance(fields, dict):
            fields = {key: each if _own_key(key, each) else self._own(each) for key, each in fields.items()}
            return typing.cast(T, fields)
        return typing.cast(T, self._own(document))

    def prose(self, text: str) -> str:
        """evx's own sentences, which may quote others. A verdict word or a small figure stays, whatever it equals."""
        data, pieces, at = text.encode(errors="backslashreplace"), list[bytes](), 0
        for span in merged(self._find(data)):
            if not _OWN_WORD.fullmatch(data, span.start, span.end):
                pieces += data[at : span.start], mask_of(span.kind).encode()
                at = span.end
        return b"".join([*pieces, data[at:]]).decode(errors="replace") if pieces else text

    def _own(self, item: Any, foreign: bool = False) -> Any:
        if isinstance(item, str):
            return item if isinstance(item, enum.Enum) else self.text(item)
        if isinstance(item, tuple | list):
            return (tuple if isinstance(item, tuple) else list)(self._own(each, foreign) for each in item)
        if isinstance(item, Mapping):
            return self._entries(item) if foreign else {key: self._own(each) for key, each in item.items()}
        changes = {}
        for name, untyped in _open_fields(item.__class__):
            if (old := getattr(item, name)) and (new := self._own(old, untyped)) != old:
                changes[name] = new
        return attrs.evolve(item, **changes) if changes else item

    def _entries(self, entries: Mapping[str, Any]) -> dict[str, Any]:
        clean: dict[str, Any] = {}
        for key, each in entries.items():
            entry = json.dumps({key: each}, default=STORED.plain)
            if (redacted := self.text(entry)) != OMITTED:
                clean |= {key: each} if redacted == entry else json.loads(redacted)
        return clean

    def _string(self, text: str) -> tuple[str, collections.Counter[str]]:
        counts: collections.Counter[str] = collections.Counter()
        try:
            clean = b"".join(masked([text.encode(errors="backslashreplace")], self._find, counts))
        except Withheld:
            return OMITTED, collections.Counter(omitted=1)
        return clean.decode(errors="replace") if counts else text, counts

    def _find(self, data: bytes) -> Iterator[Span]:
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


def _own_key(key: str, value: object) -> bool:
    return isinstance(value, str) and bool(_OWN_FIELD.fullmatch(camel(key)))


@functools.cache
def _open_fields(kind: type) -> list[tuple[str, bool]]:
    """The fields that may hold others' text, each with whether it is plain data from outside."""
    return [
        (field.name, "Any" in str(field.type))
        for field in (attrs.fields(kind) if attrs.has(kind) and kind is not Artifact else ())
        if typing.get_origin(field.type) is not Literal
        and field.type not in (int | None, float | None)
        and not (_OWN_FIELD.fullmatch(camel(field.name)) and field.type in (str, str | None))
    ]
