"""Checks on what authors write in declarations. They raise while the file imports, so the error has its line."""

import os
from collections.abc import Callable, Iterable
from typing import Any

import attrs

from evx.core.errors import suggestion

Validator = Callable[[Any, "attrs.Attribute[Any]", Any], None]


def texts(given: str | os.PathLike[str] | Iterable[str | os.PathLike[str]]) -> tuple[str, ...]:
    """One text stands for a list of one, never for its letters."""
    found = tuple(os.fspath(each) for each in ([given] if isinstance(given, str | os.PathLike) else given))
    return tuple(sorted(found)) if isinstance(given, set | frozenset) else found


def number(low: float, high: float, *, whole: bool = False) -> Validator:
    def check(_: object, field: "attrs.Attribute[Any]", value: Any) -> None:
        if value is not None and (type(value) not in ((int,) if whole else (int, float)) or not low <= value <= high):
            kind = "a whole number" if whole else "a number"
            raise ValueError(f"{field.name} must be {kind} from {low:,} to {high:,}, not {value!r}.")

    return check


def a(kind: Any, meaning: str) -> Validator:
    """The value, or each item of a tuple, has this type. None passes."""

    def check(_: object, field: "attrs.Attribute[Any]", value: Any) -> None:
        for each in value if isinstance(value, tuple) else (value,):
            if each is not None and not isinstance(each, kind):
                raise TypeError(f"{field.name} takes {meaning}, not {type(each).__name__}.")

    return check


def one_of(*options: str) -> Validator:
    def check(_: object, field: "attrs.Attribute[Any]", value: Any) -> None:
        if value not in options:
            raise ValueError(f"{field.name} cannot be {value!r}. {suggestion(str(value), options)}")

    return check


TEXT, FLAG, MAPPING = a(str, "text"), a(bool, "True or False"), a(dict, "a dict")
SECONDS, ATTEMPTS = number(0.001, 604_800), number(1, 10_000, whole=True)
CONCURRENCY, DOLLARS = number(1, 4096, whole=True), number(0, 1_000_000)
