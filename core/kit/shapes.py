"""Reading the JSON Schemas of a description, which may be cyclic and may hold anything."""

import functools
import re
from typing import Any

import attrs

from evx.core.kit.operations import Schema

_WORD = re.compile(r"[A-Z]+s?(?![a-z])\d*|[A-Z]?[a-z]+\d*|\d+|[^\W\d_A-Za-z]+")
_NOTHING: Schema = {}
_MAX_DEPTH = 40


def mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def text(value: Any) -> str:
    return value.strip() if isinstance(value, str) else ""


@functools.lru_cache(1 << 14)
def words(name: str) -> tuple[str, ...]:
    """The words of a name in any style, in lower case."""
    return tuple(word.lower() for word in _WORD.findall(name))


def singular(word: str) -> str:
    if re.search("(ss|us|is|alias)$", word):
        return word
    return re.sub("ies$", "y", word) if word.endswith("ies") else re.sub("(?:(?<=ss|ch|sh|us)|(?<=x))es$|s$", "", word)


@attrs.define
class Shape:
    """A schema with its references followed and its `allOf` merged."""

    facts: dict[str, Any] = attrs.Factory(dict)  # Its keywords. The outermost schema's win.
    properties: dict[str, Schema] = attrs.Factory(dict)
    required: tuple[str, ...] = ()
    variants: tuple[Schema, ...] = ()  # Of a `oneOf` or `anyOf` with more than one that is not null.

    @property
    def type(self) -> str:
        declared = self.facts.get("type")
        known = [each for each in items(declared) or [declared] if isinstance(each, str) and each != "null"]
        return known[0] if known else "object" if self.properties else "array" if "items" in self.facts else ""

    @property
    def description(self) -> str:
        return text(self.facts.get("description"))


class Shapes:
    def __init__(self, definitions: dict[str, Any]) -> None:
        self._definitions = definitions
        self._known: dict[int, tuple[Schema, Shape]] = {}  # Holding the schema keeps its id from being reused.

    def of(self, schema: Any, depth: int = 0) -> Shape:
        if not isinstance(schema, dict) or depth > _MAX_DEPTH:
            schema = _NOTHING
        if id(schema) not in self._known:
            self._known[id(schema)] = schema, Shape()  # What a cycle sees.
            self._known[id(schema)] = schema, self._merged(schema, depth)
        return self._known[id(schema)][1]

    def alternatives(self, schema: Any) -> list[Shape]:
        """Each form that a value may take."""
        shape = self.of(schema)
        return [_joined([attrs.evolve(shape, variants=()), self.of(each)]) for each in shape.variants] or [shape]

    def _merged(self, schema: Schema, depth: int) -> Shape:
        parts = [*items(schema.get("allOf"))]
        if isinstance(reference := schema.get("$ref"), str):
            parts.append(self._definitions.get(reference))
        choices = items(schema.get("oneOf") or schema.get("anyOf"))
        variants = tuple(each for each in choices if isinstance(each, dict) and each.get("type") != "null")
        if len(variants) == 1:
            parts, variants = [*parts, *variants], ()
        required = tuple(name for name in items(schema.get("required")) if isinstance(name, str))
        properties = {str(name): mapping(each) for name, each in mapping(schema.get("properties")).items()}
        own = Shape(schema, properties, required, variants)
        return _joined([own, *(self.of(part, depth + 1) for part in parts)]) if parts else own


def _joined(shapes: list[Shape]) -> Shape:
    whole = Shape()
    for shape in reversed(shapes):
        whole.facts |= shape.facts
        whole.properties |= {
            name: each for name, each in shape.properties.items() if each or name not in whole.properties
        }
        whole.variants = shape.variants or whole.variants
    whole.required = tuple(dict.fromkeys(name for shape in shapes for name in shape.required))
    return whole
