"""What a redactor is. `kit.redaction` applies them, and `sightings` remembers what they knew."""

import functools
import importlib
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, Protocol

from evx.core import registry
from evx.core.plan import Plan

REACH = 32 << 10  # The bytes on either side of a secret's start that a redactor is sure to be shown.


class Span(NamedTuple):
    start: int
    end: int
    kind: str
    certain: bool = True  # False when the secret's end cannot be told, which withholds the whole text.


class Redactor(Protocol):
    """A redactor has `find`, `values` or both."""

    def find(self, data: bytes) -> Iterable[Span]:
        """Secrets that can be told by their look, in one window of a UTF-8 text."""

    def values(self, plan: Plan | None) -> Iterable[str]:
        """Secrets that are known right now. Asked after every trial, so it must be quick."""


def known_values(plan: Plan | None) -> set[str]:
    asked = [each.values for each in registry.every("redactor") if hasattr(each, "values")]
    return {value.strip() for values in asked for value in values(plan)} - {""}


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
