"""What a redactor is. `kit.redaction` applies them, and `sightings` remembers what they knew."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from evx.core import registry

if TYPE_CHECKING:
    from evx.core.plan import Plan

REACH = 32 << 10  # The bytes on either side of a secret's start that a redactor is sure to be shown.


class Span(NamedTuple):
    start: int
    end: int
    kind: str
    certain: bool = True  # False when the secret's end cannot be told, which withholds the whole text.


class Redactor(Protocol):
    """A redactor has `find`, `values` or both. With `renews = True`, it is asked for values again after each trial."""

    def find(self, data: bytes) -> Iterable[Span]:
        """Secrets that can be told by their look, in one window of a UTF-8 text."""

    def values(self, plan: Plan | None) -> Iterable[str]:
        """Secrets that are known right now."""


def known_values(plan: Plan | None, *, renewed: bool = False) -> set[str]:
    return {value.strip() for each in _knowing(renewed) for value in each.values(plan)} - {""}


@functools.cache
def _knowing(renewed: bool) -> list[Redactor]:
    knowing = [each for each in registry.every("redactor") if hasattr(each, "values")]
    return [each for each in knowing if not renewed or getattr(each, "renews", False)]


def engine() -> Any:
    """RE2, which has no type hints and is loaded only when there is something to search."""
    return importlib.import_module("re2")


def engine_options() -> Any:
    re2 = engine()
    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1
    options.max_mem = 64 << 20
    options.log_errors = False
    return options


@functools.lru_cache(512)
def linear(pattern: str) -> Any:
    """A regex for bytes whose search takes linear time on any input."""
    return engine().compile(pattern.encode(), engine_options())


def windows(chunks: Iterable[bytes], size: int = 1 << 20) -> Iterator[tuple[int, bytes, int, int]]:
    """Overlapping windows of a stream, however it was cut: the offset, the bytes, and the ends of their own part."""
    held, offset, start = bytearray(), 0, 0
    for chunk in chunks:
        for at in range(0, len(chunk), size):
            held += chunk[at : at + size]
            if len(held) >= start + size + REACH:
                yield offset, bytes(held[: start + size + REACH]), start, start + size
                dropped = max(0, start + size - REACH)
                del held[:dropped]
                offset, start = offset + dropped, start + size - dropped
    yield offset, bytes(held), start, len(held)
