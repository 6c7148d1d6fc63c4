"""JSON that another program printed."""

import json
import math
import re
from collections.abc import Iterable, Iterator
from typing import Any

from evx.core.kit.files import MAX_DEPTH, bounded
from evx.core.text import well_formed

_ESCAPED_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_STRING = r'"(?:[^"\\\n]|\\.)*"'
_LIBERTIES = (rf"(?s)({_STRING})|//[^\n]*|/\*.*?\*/|\ufeff", rf"({_STRING})|,(?=\s*[}}\]])")


def loads(text: str, **options: Any) -> Any:
    """Parse so that the value can be written as strict JSON again: no NaN, no infinity, no lone surrogate."""
    try:
        value = json.loads(text, parse_constant=lambda _: None, parse_float=_finite, **options)
        if text.count("{") + text.count("[") > MAX_DEPTH:  # Later Pythons parse deeper than they can walk.
            bounded(value, len(text))
        if _ESCAPED_SURROGATE.search(text):
            value = json.loads(well_formed(json.dumps(value, ensure_ascii=False)))
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    return value


def objects(lines: Iterable[str]) -> Iterator[dict[str, Any]]:
    """The JSON objects of a stream. Warnings between them, and a last line that was cut off, are passed over."""
    for line in lines:
        if line.startswith("{"):
            try:
                yield loads(line)
            except ValueError:
                continue


def without_comments(text: str) -> str:
    """Spaces take the place of comments and last commas, so that every position stays the same."""
    for pattern in _LIBERTIES:
        text = re.sub(pattern, lambda found: found[1] or re.sub(".", " ", found[0]), text)
    return text


def _finite(literal: str) -> float | None:
    number = float(literal)
    return number if math.isfinite(number) else None
