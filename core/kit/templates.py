"""Fills `{name}` and `${VARIABLE}` in a pack's templates, in one pass, so that a value is never read as a template."""

import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any
from urllib.parse import quote

import attrs

from evx.core.errors import EvxError
from evx.core.kit.pack import Connection, ScopeItem

HOLE = re.compile(r"\$\{(?P<variable>[A-Z_][A-Z0-9_]*)\}|\{(?P<name>[A-Za-z_]\w*(?:\.\w+)*)\}", re.ASCII)
_GRAPHQL = re.compile(r'(?P<text>"(?:[^"\\]|\\.)*")|(?P<lead>[:\[,]\s*|(?=\$\{))(?P<hole>\$?\{[\w.]+\})')
_SQL = re.compile(r"""'(?:[^']|'')*'|"[^"]*"|`[^`]*`|[\w$.{}]*\{[\w.]+\}\w*|:""")


class Unfilled(ValueError):
    """A placeholder has no value, or one that cannot stand in its place."""


@attrs.frozen
class Values:
    """`own` comes from evx and from the product, and always wins over what the agent `reported`."""

    own: Mapping[str, Any] = attrs.Factory(dict)
    reported: Mapping[str, str] = attrs.Factory(dict)
    connection: Connection = attrs.Factory(Connection)
    variables: Mapping[str, str] = attrs.field(factory=dict, repr=False)  # In place of the environment's.

    def plus(self, more: Mapping[str, Any]) -> "Values":
        return attrs.evolve(self, own={**self.own, **more})

    def words(self, data: Any) -> Any:
        """For prompts and expected values. Nothing that the agent reported is used, and other braces stay."""
        return _mapped(data, lambda text: HOLE.sub(self._word, text))

    def body(self, data: Any) -> Any:
        """A text that is one placeholder takes the value's own type, so that a captured number stays one."""

        def fill(text: str) -> Any:
            return self._value(whole) if (whole := HOLE.fullmatch(text)) else self._filled(text, str)

        return _mapped(data, fill)

    def path(self, template: str) -> str:
        return HOLE.sub(lambda hole: self._text(hole) if hole["variable"] else _segment(self._text(hole)), template)

    def graphql(self, template: str) -> str:
        def fill(found: re.Match[str]) -> str:
            if found["text"]:
                return self._filled(found["text"], lambda text: json.dumps(text)[1:-1])
            return found["lead"] + self._filled(found["hole"], _token)

        return _GRAPHQL.sub(fill, template)

    def sql(self, template: str) -> tuple[str, dict[str, Any]]:
        """The statement for SQLAlchemy's `text`, and its parameters. Only a name is ever written into it."""
        bound: dict[str, Any] = {}

        def fill(found: re.Match[str]) -> str:
            piece = found[0]
            if not HOLE.search(piece):
                return piece.replace(":", r"\:")
            if piece[0] != "'" and not HOLE.fullmatch(piece):
                return self._filled(piece, _token)
            value = self._filled(piece[1:-1].replace("''", "'"), str) if piece[0] == "'" else self.body(piece)
            number = piece[0] != "'" and isinstance(value, str) and re.fullmatch(r"-?[0-9]{1,18}", value)
            bound[key := f"p{len(bound)}"] = int(value) if number else value
            return f"(:{key})"

        return _SQL.sub(fill, template), bound

    def _filled(self, text: str, escape: Callable[[str], str]) -> str:
        return HOLE.sub(lambda hole: escape(self._text(hole)), text)

    def _word(self, hole: re.Match[str]) -> str:
        return self._text(hole) if hole["variable"] or hole["name"] in self.own else hole[0]

    def _text(self, hole: re.Match[str]) -> str:
        return value if isinstance(value := self._value(hole), str) else json.dumps(value)

    def _value(self, hole: re.Match[str]) -> Any:
        if hole["variable"]:
            return self.variables.get(hole["variable"]) or variable(hole["variable"], self.connection)
        for source in (self.own, self.reported):
            if hole["name"] in source:
                return source[hole["name"]]
        raise Unfilled(f"no {hole['name']} was reported")


def variable(name: str, connection: Connection) -> str:
    item = next((item for item in connection.sandbox_scope if item.env == name), ScopeItem(name=name, env=name))
    if not (value := scope_value(item)):
        raise EvxError("variable_missing", f"The pack needs {name}, which is not set.", fix=f"Set {name} in .env.")
    return value


def scope_value(item: ScopeItem) -> str:
    """The variable's value, or the id in it when a URL was pasted. An address loses its last slash."""
    value = os.environ.get(item.env, "").strip()
    if found := item.url_pattern and re.search(item.url_pattern, value):
        return (found[1] if found.re.groups else None) or value
    return value.rstrip("/") if value.startswith(("http://", "https://")) else value


def names(data: Any, *, graphql: bool = False) -> set[str]:
    """The placeholders in a template. In GraphQL, `{id}` after a field is a selection and none of them."""
    pieces = [found[0] for text in texts(data) for found in _GRAPHQL.finditer(text)] if graphql else texts(data)
    return {hole["name"] for text in pieces for hole in HOLE.finditer(text) if hole["name"]}


def variables(data: Any) -> list[str]:
    holes = (hole for text in texts(data) for hole in HOLE.finditer(text))
    return list(dict.fromkeys(hole["variable"] for hole in holes if hole["variable"]))


def texts(data: Any) -> Iterator[str]:
    if isinstance(data, str):
        yield data
    elif isinstance(data, dict | list | tuple):
        for item in data.values() if isinstance(data, dict) else data:
            yield from texts(item)


def _mapped(data: Any, fill: Callable[[str], Any]) -> Any:
    if isinstance(data, dict):
        return {key: _mapped(item, fill) for key, item in data.items()}
    if isinstance(data, list | tuple):
        return [_mapped(item, fill) for item in data]
    return fill(data) if isinstance(data, str) else data


def _segment(text: str) -> str:
    """Some servers decode a slash before they route, so no part of the value may climb."""
    if not text.strip() or {".", ".."} & set(re.split(r"[/\\]", text)):
        raise Unfilled(f"{text[:80]!r} cannot be an id")
    return quote(text, safe="", errors="replace")


def _token(text: str) -> str:
    if not re.fullmatch(r"-?\w+(-\w+)*", text, re.ASCII):
        raise Unfilled(f"{text[:80]!r} cannot be an id")
    return text
