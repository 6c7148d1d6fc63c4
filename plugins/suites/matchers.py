"""What a value is expected to be. `~` negates a matcher, and `&` and `|` join two."""

import difflib
import re
from collections.abc import Callable, Collection, Mapping
from typing import Any, SupportsFloat

import attrs

from evx.core.text import clip
from evx.plugins.suites.assertions import Unavailable, as_measure

MAX_COMPARED = 20_000  # Characters, for `similar_to`, whose time grows with the square.


@attrs.frozen
class Matcher:
    """`measure` gives True or False, or a number from 0 to 1. It raises Unavailable where it cannot tell."""

    description: str
    measure: Callable[[Any], bool | float]
    textual: bool = False  # It looks for text.
    lasting: bool = False  # What it finds in the start of a text, it finds in the whole.

    def __invert__(self) -> "Matcher":
        def opposite(value: Any) -> bool | float:
            if value is None:
                raise Unavailable("the value is None")
            found = self.measure(value)
            return not found if isinstance(found, bool) else 1 - found

        return Matcher(f"not ({self.description})", opposite, self.textual)

    def __and__(self, other: "Matcher") -> "Matcher":
        return self._joined(other, f"{self.description} and {other.description}", min)

    def __or__(self, other: "Matcher") -> "Matcher":
        return self._joined(other, f"({self.description} or {other.description})", max)

    def _joined(self, other: "Matcher", description: str, pick: Callable[[float, float], float]) -> "Matcher":
        textual = self.textual or other.textual
        return Matcher(description, lambda value: pick(self.measure(value), other.measure(value)), textual)

    def __bool__(self) -> bool:
        raise TypeError("A matcher is not true or false. Use ~, & and |, and pass it to t.check(value, matcher).")


def equals(expected: object) -> Matcher:
    return Matcher(f"equals {shown(expected)}", lambda value: bool(value == expected))


def contains(part: object, *, ignore_case: bool = False) -> Matcher:
    """For text, or for an item of a collection."""

    def measure(value: Any) -> bool:
        if not isinstance(value, Collection):
            raise Unavailable(f"{shown(value)} is neither text nor a collection")
        if isinstance(part, str) and len(value) and not any(isinstance(item, str) for item in value):
            raise Unavailable(f"text cannot be an item of {shown(value)}")
        return str(part).casefold() in _text(value).casefold() if ignore_case else part in value

    return Matcher(f"contains {shown(part)}", measure, isinstance(part, str), lasting=True)


def matches(pattern: str | re.Pattern[str]) -> Matcher:
    """A regular expression, anywhere in the text."""
    compiled = re.compile(pattern)
    return Matcher(f"matches /{clip(compiled.pattern, 200)}/", lambda value: bool(compiled.search(_text(value))), True)


def satisfies(predicate: Callable[[Any], object], description: str = "") -> Matcher:
    """A fraction from the predicate is a measurement. A whole number, such as that of `find`, is an error."""

    def measure(value: Any) -> bool | float:
        found: Any = predicate(value)
        found = found.item() if getattr(found, "shape", None) == () else found
        if isinstance(found, bool | re.Match | None):
            return bool(found)
        if isinstance(found, int) or not isinstance(found, SupportsFloat):
            raise TypeError(f"The predicate returned {shown(found)}. It must give a bool, a match or a fraction.")
        if not 0 <= (measured := as_measure(found)) <= 1:
            raise Unavailable(f"the predicate's measurement is {measured}, which is not from 0 to 1")
        return measured

    return Matcher(description or f"satisfies {getattr(predicate, '__name__', 'the predicate')}", measure)


def similar_to(expected: str) -> Matcher:
    """A measurement: the share of characters that two texts have in common, in order."""

    def measure(value: Any) -> float:
        if max(len(_text(value)), len(expected)) > MAX_COMPARED:
            raise Unavailable(f"similar_to compares texts of up to {MAX_COMPARED:,} characters")
        return difflib.SequenceMatcher(None, value, expected, autojunk=False).ratio()

    return Matcher(f"is similar to {shown(expected)}", measure, True)


def matcher(expected: object, *, in_text: bool = False) -> Matcher:
    """A pattern, a class, a function or a plain value stands for its matcher. With `in_text`, a text is looked for."""
    if isinstance(expected, Matcher):
        return expected
    if isinstance(expected, type):
        return Matcher(f"is a {expected.__name__}", lambda value: isinstance(value, expected))
    if isinstance(expected, re.Pattern):
        return matches(expected)
    if in_text and not callable(expected):
        if not (isinstance(expected, str) and expected):
            raise TypeError(f"Give text that is not empty, a pattern or a matcher, not {shown(expected)}.")
        return contains(expected)
    return satisfies(expected) if callable(expected) else equals(expected)


def having(fields: Mapping[str, object]) -> Matcher:
    """A mapping with at least these fields, at any depth."""
    parts = {key: having(each) if isinstance(each, Mapping) else matcher(each) for key, each in fields.items()}

    def measure(value: Any) -> bool:
        return isinstance(value, Mapping) and all(
            key in value and each.measure(value[key]) == 1 for key, each in parts.items()
        )

    return Matcher("{" + ", ".join(f"{key} {each.description}" for key, each in parts.items()) + "}", measure)


def shown(value: object) -> str:
    return clip(repr(value), 500)


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise Unavailable(f"{shown(value)} is not text")
    return value
