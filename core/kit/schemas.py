"""JSON Schemas derived from the types that `codec` reads."""

import math
import types
import typing
from typing import Annotated, Any

import attrs

from evx.core.codec import Codec, Pattern, Range, choices

_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", types.NoneType: "null"}
_BOUNDS = {"string": ("minLength", "maxLength"), "array": ("minItems", "maxItems")}


def json_schema(kind: type, codec: Codec) -> dict[str, Any]:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **_schema(kind, codec)}


def _schema(kind: Any, codec: Codec) -> dict[str, Any]:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is Annotated:
        return _constrained(_schema(arguments[0], codec), arguments[1:])
    if origin in (typing.Union, types.UnionType):
        return {"anyOf": [_schema(argument, codec) for argument in arguments]}
    if origin is tuple:
        return {"type": "array", "items": _schema(arguments[0], codec)}
    if origin is dict:
        return {"type": "object", "additionalProperties": _schema(arguments[1], codec)}
    if options := choices(kind):
        return {"enum": [str(option) for option in options]}
    if attrs.has(kind):
        fields = {codec.spell(field.name): field for field in attrs.fields(kind)}
        return {
            "type": "object",
            "properties": {key: _schema(field.type, codec) for key, field in fields.items()},
            "required": [key for key, field in fields.items() if field.default is attrs.NOTHING],
            "additionalProperties": not codec.strict,
        }
    return {} if kind is Any else {"type": _TYPES[kind]}


def _constrained(schema: dict[str, Any], rules: tuple[Range | Pattern, ...]) -> dict[str, Any]:
    for rule in rules:
        if isinstance(rule, Pattern):
            schema["pattern"] = f"^(?:{rule.regex})$"
        else:
            keys = _BOUNDS.get(schema["type"], ("minimum", "maximum"))
            schema |= {key: bound for key, bound in zip(keys, (rule.low, rule.high), strict=True) if bound < math.inf}
    return schema
