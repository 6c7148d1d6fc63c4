"""Finds values in a product's reply, and compares them."""

import datetime
import decimal
import json
import re
import unicodedata
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

from evx.core.text import clip

CREATED = ("created_at", "createdAt", "created", "created_time", "date_created", "creationTime")
_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,4})?")


def select(data: Any, field: str) -> list[Any]:
    """Every value at a dotted path: none when it is missing, and several only through `*`."""
    found = [data]
    for key in [] if field == "$" else field.removeprefix("$.").split("."):
        found = [child for parent in found for child in _children(parent, key)]
    return found


def matches(actual: Any, expected: Any, mode: str = "exact") -> bool:
    if mode == "contains" and isinstance(actual, list):
        return any(matches(item, expected) for item in actual)
    if isinstance(actual, str) and isinstance(expected, str):
        actual, expected = unicodedata.normalize("NFC", actual), unicodedata.normalize("NFC", expected)
        if mode == "url":
            return _url(actual) == _url(expected)
        return expected in actual if mode == "contains" else bool(actual == expected)
    if (number := _number(actual)) is not None:
        return number == _number(expected)
    return (actual is None or isinstance(actual, bool)) and actual is expected


def has(data: Any, wanted: dict[str, Any], mode: str = "exact") -> bool:
    return all(any(matches(found, value, mode) for found in select(data, key)) for key, value in wanted.items())


def carries(data: Any, ns: str, *, own: bool = False) -> bool:
    """Whether a text in it holds the namespace. `own` leaves out other resources that it embeds."""
    if isinstance(data, str):
        return ns.lower() in data.lower()
    parts = data.values() if isinstance(data, dict) else data if isinstance(data, list) else ()
    return any(carries(part, ns, own=own) for part in parts if not (own and _is_resource(part)))


def created(data: Any) -> tuple[float, float] | None:
    """The earliest and latest moment at which a resource may have been made, as products round their clocks."""
    value = next((data[key] for key in CREATED if key in data), None) if isinstance(data, dict) else None
    try:
        if isinstance(value, str):
            moment = datetime.datetime.fromisoformat(value)
            if not moment.tzinfo:
                return None  # It could be off by hours.
            seconds = moment.timestamp()
        elif isinstance(value, int | float) and value > 1e8:
            seconds = value / 1000 if value > 1e11 else value
        else:
            return None
    except (ValueError, OverflowError):
        return None
    return seconds, seconds + (0.001 if seconds % 1 else 1 if seconds % 60 else 60)


def shown(value: Any, limit: int = 200) -> str:
    return clip(json.dumps(value, ensure_ascii=False, default=str), limit)


def _children(parent: Any, key: str) -> Iterator[Any]:
    if isinstance(parent, dict):
        yield from [parent[key]] if key in parent else ()
    elif isinstance(parent, list):
        if key in ("*", "length"):
            yield from parent if key == "*" else [len(parent)]
        elif re.fullmatch("-?[0-9]+", key) and -len(parent) <= int(key) < len(parent):
            yield parent[int(key)]


def _is_resource(data: Any) -> bool:
    return isinstance(data, dict) and ("id" in data or "gid" in data)


def _number(value: Any) -> decimal.Decimal | None:
    """Exact, so that two long ids never meet in one float."""
    if type(value) in (int, float) or (isinstance(value, str) and _NUMBER.fullmatch(value)):
        return decimal.Decimal(str(value))
    return None


def _url(text: str) -> object:
    try:
        parts = urlsplit(text.strip())
    except ValueError:
        return text
    path = "" if parts.path in ("/index.html", "/overview.html") else parts.path.rstrip("/")
    return (parts.scheme, parts.netloc.lower(), path) if parts.netloc else text
