"""Values to and from evx's camelCase JSON. Reading is strict about types, and says where a value is wrong."""

import enum
import functools
import json
import math
import re
import types
import typing
from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, Any, Literal, TypeVar

import attrs
import cattrs
import cattrs.cols
import cattrs.gen

from evx.core.errors import suggestion
from evx.core.text import clip

T = TypeVar("T")
Hook = Callable[[Any, Any], Any]


@attrs.frozen
class Range:
    """For `Annotated`: bounds on a number, or on the length of a text or list."""

    low: float
    high: float = math.inf

    def check(self, value: Any) -> None:
        if isinstance(value, int | float):
            if not self.low <= value <= self.high:
                raise ValueError(f"must be from {self.low:,} to {self.high:,}, not {value}")
        elif len(value) > self.high:
            raise ValueError(f"is {len(value):,} long, over the limit of {self.high:,}")
        elif len(value.strip() if isinstance(value, str) else value) < self.low:
            raise ValueError("must not be empty")


@attrs.frozen
class Pattern:
    """For `Annotated`: the form of a text, and its name in an error."""

    regex: str
    meaning: str

    def check(self, value: str) -> None:
        if not re.fullmatch(self.regex, value):
            raise ValueError(f"must be {self.meaning}")


class ShapeError(ValueError):
    """Data does not fit a type. Each problem starts with its place, such as `agent.argv[0]`."""

    def __init__(self, problems: list[str]) -> None:
        super().__init__("; ".join(problems[:10]))
        self.problems = problems


def camel(name: str) -> str:
    return re.sub("_([a-z])", lambda found: found[1].upper(), name).rstrip("_")


class Codec:
    """`strict` refuses unknown keys, as users' files need. `spell` gives the key of a field."""

    def __init__(self, *, strict: bool, spell: Callable[[str], str] = camel) -> None:
        self.strict = strict
        self.spell = spell
        self._converter = converter = cattrs.Converter(unstruct_collection_overrides={tuple: list})
        for kind, meaning in _SCALARS.items():
            converter.register_structure_hook(kind, _scalar(kind, meaning))
        converter.register_structure_hook(enum.StrEnum, lambda value, kind: _choice(kind)(value, kind))
        converter.register_structure_hook_factory(lambda kind: attrs.has(kind), self._class)
        converter.register_structure_hook_factory(lambda kind: bool(choices(kind)), _choice)
        for origin, factory in ((tuple, self._tuple), (dict, self._dict), (Annotated, self._annotated)):
            converter.register_structure_hook_factory(functools.partial(_made_from, origin), factory)
        converter.register_unstructure_hook_factory(
            attrs.has, lambda kind: cattrs.gen.make_dict_unstructure_fn(kind, converter, **self._renames(kind))
        )

    def plain(self, value: object) -> Any:
        return self._converter.unstructure(value)

    def typed(self, data: object, kind: type[T]) -> T:
        try:
            return self._converter.structure(data, kind)
        except (cattrs.BaseValidationError, ValueError) as error:
            raise ShapeError(list(self._problems(error, ""))) from None

    def _renames(self, kind: Any) -> dict[str, Any]:
        return {field.name: cattrs.override(rename=self.spell(field.name)) for field in attrs.fields(kind)}

    def _class(self, kind: Any) -> Hook:
        options = {"_cattrs_forbid_extra_keys": self.strict, **self._renames(kind)}
        return _guarded(cattrs.gen.make_dict_structure_fn(kind, self._converter, **options), dict, "a mapping")

    def _tuple(self, kind: Any) -> Hook:
        as_list: Any = types.GenericAlias(list, typing.get_args(kind)[0])
        items = cattrs.cols.list_structure_factory(as_list, self._converter)
        return _guarded(lambda value, _: tuple(items(value, list)), list, "a list")

    def _dict(self, kind: Any) -> Hook:
        return _guarded(cattrs.cols.mapping_structure_factory(kind, self._converter), dict, "a mapping")

    def _annotated(self, kind: Any) -> Hook:
        base, *rules = typing.get_args(kind)
        inner = self._converter.get_structure_hook(base)

        def hook(value: Any, _: Any) -> Any:
            found = inner(value, base)
            for rule in rules:
                rule.check(found)
            return found

        return hook

    def _problems(self, error: BaseException, place: str) -> Iterator[str]:
        if isinstance(error, cattrs.ClassValidationError | cattrs.IterableValidationError):
            noted, others = error.group_exceptions()
            for inner in others:
                yield from self._problems(inner, place)
            for inner, note in noted:
                step = f".{self.spell(note.name)}" if hasattr(note, "name") else f"[{note.index!r}]"
                yield from self._problems(inner, place + step)
        elif isinstance(error, cattrs.ForbiddenExtraKeysError):
            keys = [self.spell(field.name) for field in attrs.fields(error.cl)]
            for key in sorted(map(str, error.extra_fields)):
                yield f"{place}.{clip(key, 80)} is not a known key. {suggestion(key, keys)}".lstrip(".")
        else:
            yield f"{place.lstrip('.') or 'the top level'} {'is missing' if isinstance(error, KeyError) else error}"


def choices(kind: Any) -> tuple[Any, ...]:
    """The values of a Literal or an Enum; nothing for any other type."""
    if typing.get_origin(kind) is Literal:
        return typing.get_args(kind)
    return tuple(kind) if isinstance(kind, enum.EnumType) else ()


def _made_from(origin: object, kind: Any) -> bool:
    return typing.get_origin(kind) is origin


_SCALARS = {str: "text", int: "a whole number", float: "a number", bool: "true or false"}


def _scalar(kind: type, meaning: str) -> Hook:
    def hook(value: Any, _: Any) -> Any:
        if type(value) is kind or (kind is float and type(value) is int):
            return value
        if kind is int and type(value) is float and value.is_integer():
            return int(value)
        raise ValueError(f"must be {meaning}, not {_shown(value)}")

    return hook


@functools.cache
def _choice(kind: Any) -> Hook:
    options = {str(option).lower(): option for option in choices(kind)}

    def hook(value: Any, _: Any) -> Any:
        if isinstance(value, str) and value.lower() in options:
            return options[value.lower()]
        raise ValueError(f"cannot be {_shown(value)}. {suggestion(_shown(value), map(str, options.values()))}")

    return hook


def _guarded(hook: Hook, container: type, meaning: str) -> Hook:
    def guarded(value: Any, kind: Any) -> Any:
        if not isinstance(value, container):
            raise ValueError(f"must be {meaning}, not {_shown(value)}")
        return hook(value, kind)

    return guarded


def _shown(value: object) -> str:
    containers: Mapping[type, str] = {dict: "a mapping", list: "a list", types.NoneType: "empty"}
    return containers.get(type(value)) or clip(json.dumps(value, default=str), 80)


STORED = Codec(strict=False)  # A later release may add keys to a stored format.
WRITTEN = Codec(strict=True)


def to_line(value: object) -> bytes:
    """Compact JSON and a line feed."""
    return json.dumps(STORED.plain(value), separators=(",", ":"), allow_nan=False).encode() + b"\n"


def to_document(value: Any) -> Iterator[str]:
    """Indented JSON in pieces, with each item of a top-level list on one line, so that a long one stays cheap."""
    fields = value if isinstance(value, dict) else attrs.asdict(value, recurse=False)
    for number, (key, item) in enumerate(sorted(fields.items(), key=lambda field: field[0] != "schema")):
        yield f"{',' if number else '{'}\n  {json.dumps(camel(key))}: "
        if isinstance(item, tuple | list) and item:
            for index, element in enumerate(item):
                yield f"{',' if index else '['}\n    {json.dumps(STORED.plain(element), allow_nan=False)}"
            yield "\n  ]"
        else:
            yield json.dumps(STORED.plain(item), indent=2, allow_nan=False).replace("\n", "\n  ")
    yield "\n}\n"
