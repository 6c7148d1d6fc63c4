"""JSON that another program printed."""

import json
import math
import re
from collections.abc import Iterable, Iterator
from typing import Any

from evx.core.text import well_formed

_ESCAPED_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


def loads(text: str, **options: Any) -> Any:
    """Parse so that the value can be written as strict JSON again: no NaN, no infinity, no lone surrogate."""
    try:
        value = json.loads(text, parse_constant=lambda _: None, parse_float=_finite, **options)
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


def _finite(literal: str) -> float | None:
    number = float(literal)
    return number if math.isfinite(number) else None
