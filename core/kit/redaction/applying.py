"""The one way out of a record. Whatever leaves one, as a file, a text or a value, passes through a `Redaction`."""

import collections
import enum
import functools
import hashlib
import json
import re
import typing
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, TypeVar

import attrs

from evx.core import registry, sightings
from evx.core.codec import STORED, camel
from evx.core.plan import Plan
from evx.core.screening import OMITTED, Screen
from evx.core.screening.masking import Withheld, mask_of, merged
from evx.core.store import chunks, replacing
from evx.core.trial import Artifact, Status

T = TypeVar("T")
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


class Redaction(Screen):
    """A screen that also knows a record's files and evx's own documents."""

    @classmethod
    def of(cls, folder: Path | None) -> "Redaction":
        """For the run in a folder: also knows what its plan names, and what was known when it was captured."""
        if folder is None or not (folder / "run.json").is_file():
            return cls()
        plan = STORED.typed(json.loads((folder / "plan.json").read_bytes()) | {"slots": []}, Plan)
        return cls(sightings.recall(folder), plan)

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
        for span in merged(self.find(data)):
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
        and not field.metadata.get("id")  # Another name for an id, or one with rules of its own.
        and not (_OWN_FIELD.fullmatch(camel(field.name)) and field.type in (str, str | None))
    ]
