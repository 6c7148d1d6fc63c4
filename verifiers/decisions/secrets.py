"""Credentials in a text, as the installed redactors find them."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from evx.core.screening import Screen

_TYPES = {
    "aws-key": "AWS_ACCESS_KEY",
    "google-key": "GOOGLE_API_KEY",
    "credential": "GENERIC_SECRET",
    "credential-container": "GENERIC_SECRET",
    "url-password": "DATABASE_URL",
}
_UNSURE = ("GENERIC_SECRET", "DATABASE_URL", "AWS_SECRET_KEY")
PLACEHOLDER = r"(?i)xxxx|\.\.\.|<[^>]*>|\{\{|\$\{|(?<![a-z])your|example|placeholder|changeme|dummy|sample"
_KEY_HEADER = r"-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
_clean: frozenset[str] = frozenset()  # Texts of the latest survey that hold no secret.


class Entity(NamedTuple):
    type: str
    text: str
    start: int
    end: int
    score: float


@functools.cache
def _screen() -> Screen:
    from evx.core.screening import Screen

    return Screen()


def survey(texts: Sequence[str]) -> None:
    """One search over many texts costs little more than one over a short text, and most hold no secret."""
    global _clean
    _clean = frozenset(_without_secrets(texts))


def _without_secrets(texts: Sequence[str]) -> Sequence[str]:
    joined = "\n".join(texts)
    if "PRIVATE KEY" not in joined and not any(_screen().find(joined.encode(errors="replace"))):
        return texts
    return (
        [text for at in range(0, len(texts), 16) for text in _without_secrets(texts[at : at + 16])]
        if len(texts) > 16
        else ()
    )


def secrets_in(text: str) -> Sequence[Entity]:
    """A score of 0.9 is decisive: a vendor's shape, or a value from this environment, and no placeholder."""
    return () if not text or text in _clean else _found(text)


def masked(text: str) -> str:
    return text if text in _clean else replaced(text, [(each, stars(each)) for each in secrets_in(text)])


def stars(secret: Entity) -> str:
    """The end of a long token tells which one to revoke. That of a password would give away too much."""
    return "*" * 12 + (secret.text[-4:] if len(secret.text) >= 20 and secret.text[-4:].isalnum() else "")


def replaced(text: str, masks: Sequence[tuple[Entity, str]]) -> str:
    pieces, at = [], 0
    for entity, mask in masks:
        pieces += [text[at : entity.start], mask]
        at = entity.end
    return "".join([*pieces, text[at:]])


@functools.lru_cache(16)
def _found(text: str) -> list[Entity]:
    from evx.core.redaction import Span
    from evx.core.screening.masking import merged

    data = text.encode(errors="replace")
    spans = [span if span.certain else span._replace(end=len(data)) for span in _screen().find(data)]
    if b"PRIVATE KEY" in data:
        spans += (Span(*header.span(), "private-key") for header in re.finditer(_KEY_HEADER.encode(), data))
    entities, offset, at = [], 0, 0
    for span in merged(sorted(spans, key=lambda span: span.kind in ("credential", "url-password"))):
        start = at + len(data[offset : span.start].decode(errors="ignore"))
        at, offset = start + len(data[span.start : span.end].decode(errors="replace")), span.end
        value, kind = text[start:at], _TYPES.get(span.kind) or span.kind.upper().replace("-", "_")
        if kind == "GENERIC_SECRET" and len(value) == 40 and "aws" in text[max(0, start - 40) : start].lower():
            kind = "AWS_SECRET_KEY"
        unsure = kind in _UNSURE or (kind == "KNOWN_VALUE" and len(value) < 12)
        placeholder = kind != "PRIVATE_KEY" and re.search(PLACEHOLDER, value[:200])
        entities.append(Entity(kind, value, start, at, 0.5 if unsure or placeholder else 0.9))
    return entities
