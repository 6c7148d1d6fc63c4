"""The fields of a request and of its reply: which one can carry a name, and what to send in the others."""

import itertools
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from evx.core.kit.shapes import Shape, Shapes, items, singular, words

Place = tuple[str, ...]  # The keys that lead to a field.

ID_WORDS = ("id", "sid", "gid", "uuid", "uid")
_SLUGS = ("name", "username", "login", "handle", "slug")  # Products often forbid spaces in these.
_HEADINGS = ("title", "label", "text", "summary", "subject", "friendly name", "display name", "nickname", "full name")
_PROSE = ("description", "body", "content", "message", "comment", "note", "notes", "topic", "caption")
_WRAPPERS = {"data", "attributes", "input", "result", "item", "object", "record", "payload", "fields", "set"}
_SECRETS = {"password", "secret", "token", "certificate", "signature", "phone", "image", "file", "sha", "pem"}
_FORMATS = {
    "email": "{ns}@example.com",
    "uri": "https://example.com/ax-probe",
    "url": "https://example.com/ax-probe",
    "date": "2035-01-15",
    "date-time": "2035-01-15T12:00:00Z",
    "datetime": "2035-01-15T12:00:00Z",
    "color": "00aabb",
}
_ROOM = 40  # Characters that a name with a namespace may need.
_MAX_DEPTH = 6
_MAX_STEPS = 500  # A schema with many recursive forms could otherwise be tried for ever.


class Unusable(Exception):
    """Why no task is made of an operation."""


class Field(NamedTuple):
    place: Place
    shape: Shape
    required: bool

    @property
    def words(self) -> tuple[str, ...]:
        return words(self.place[-1])

    @property
    def dotted(self) -> str:
        return ".".join(self.place)


class Label(NamedTuple):
    """A text that is written in one field and read back from another."""

    written: Place
    read: str
    rank: int  # The lower, the surer that any text will do.

    @property
    def word(self) -> str:
        return " ".join(words(self.written[-1]))

    @property
    def is_slug(self) -> bool:
        return self.word not in (*_HEADINGS, *_PROSE)

    @property
    def is_prose(self) -> bool:
        return self.word in _PROSE

    @property
    def is_usual(self) -> bool:
        return self.rank < _UNUSUAL


_USUAL = ("name", *_HEADINGS, *_SLUGS[1:], *_PROSE)
_UNUSUAL = len(_USUAL)


def fields(shapes: Shapes, schema: Any, noun: str, above: Place = ()) -> list[Field]:
    """Those of an object in any of its forms, then those inside its envelopes."""
    own: dict[str, Field] = {}
    for shape in shapes.alternatives(schema):
        for name, each in shape.properties.items():
            if "." not in name:
                forms = shapes.alternatives(each)
                form = next((form for form in forms if form.type == "string"), shapes.of(each))
                own.setdefault(name, Field((*above, name), form, name in shape.required))
    found = list(own.values())
    for field in own.values() if len(above) < 2 else ():
        named = (word := "".join(field.words)) in _WRAPPERS or singular(word) == noun.replace(" ", "")
        if (field.shape.properties or field.shape.variants) and (named or len(own) == 1):
            found += fields(shapes, field.shape.facts, noun, field.place)
    return found


def labels(written: list[Field], read: list[Field], noun: str) -> list[Label]:
    """The fields that could name a thing, best first."""
    readable = {field.words: field for field in reversed(read) if not field.shape.facts.get("writeOnly")}
    found = []
    for field in written:
        word = " ".join(field.words)
        bare = word.removeprefix(f"{noun} ")
        back = readable.get(field.words) or readable.get(words(bare))
        usual = bare in _USUAL
        if back and back.shape.type in ("string", "") and _is_free(field) and (usual or field.required):
            label = Label(field.place, back.dotted, _USUAL.index(bare) if usual else _UNUSUAL)
            found.append((not field.required or label.is_prose or not usual, label.rank, label))
    return [label for *_, label in sorted(found)]


def stem(name: str) -> str:
    """What a field such as `projectId` refers to. Empty for any other."""
    *rest, last = words(name) or ("",)
    return " ".join(rest) if last in ID_WORDS else ""


def doubts(written: list[Field], nested: bool) -> int:
    """Signs that an operation needs more than its description requires."""
    optional = [each for each in written if not each.required]
    if nested and any(each.words[:1] in (("target",), ("head",), ("source",)) for each in optional):
        return 2  # It points at content, which a new parent does not have.
    if any(field.required and not field.shape.properties for field in written):
        return 0
    if sum(stem(each.place[-1]) not in ("", "client mutation") for each in optional) > 1:
        return 2  # One of them probably says where it belongs.
    unknown = [each for each in written if _is_free(each) and " ".join(each.words) not in (*_USUAL, *_FORMATS)]
    return min(2, sum(not each.shape.description and "default" not in each.shape.facts for each in unknown))


class Filler:
    """Makes the least request that a schema allows."""

    def __init__(self, shapes: Shapes, given: Mapping[Place, Any], nouns: frozenset[str] = frozenset()) -> None:
        self._shapes, self._given, self._nouns = shapes, given, nouns
        self.references: dict[Place, str] = {}  # Required fields that name another thing, and its noun.
        self.guesses: list[Place] = []
        self._steps = itertools.count()

    def value(self, schema: Any, place: Place = ()) -> Any:
        if place in self._given:
            return self._given[place]
        if len(place) > _MAX_DEPTH:
            raise Unusable(f"its required field {'.'.join(place)} is nested too deeply")
        if next(self._steps) > _MAX_STEPS:
            raise Unusable("its body is too intricate")
        problem = Unusable(f"no form of its body takes {'.'.join(place) or 'a name'}")
        for shape in self._shapes.alternatives(schema):
            before = dict(self.references), list(self.guesses)
            try:
                return self._of(shape, place)
            except Unusable as error:
                problem, (self.references, self.guesses) = error, before
        raise problem

    def _of(self, shape: Shape, place: Place) -> Any:
        wanted = [each[len(place)] for each in self._given if each[: len(place)] == place]
        if wanted or shape.properties or shape.type == "object":
            self.guesses += [place] * (not shape.properties)
            if not set(wanted) <= set(shape.properties):
                raise Unusable("no one form of its body takes all that a task would send")
            needed = [
                name for name in shape.required if not self._shapes.of(shape.properties.get(name)).facts.get("readOnly")
            ]
            return {
                name: self.value(shape.properties.get(name), (*place, name))
                for name in dict.fromkeys([*wanted, *needed])
            }
        name = next((key for key in reversed(place) if key), "")
        if (fixed := next(constants(shape), None)) is not None:
            return fixed
        if shape.type == "array":
            return [self.value(shape.facts.get("items"), (*place, ""))]
        spoken = " ".join(words(name))
        holders = [key for key in place[:-1] if key and key not in _WRAPPERS] if name in ID_WORDS else []
        if holders:  # As in `parent: {id: ...}`.
            name = f"{holders[-1]}_{name}"
        if noun := stem(name) or spoken * (spoken in self._nouns and spoken not in (*_FORMATS, *_USUAL)):
            self.references[place] = noun
            return None
        if _SECRETS & set(words(name)) or shape.facts.get("format") == "binary" or words(name)[-1:] == ("ids",):
            raise Unusable(f"it needs a real {name}, which evx cannot make up")
        return self._scalar(shape, place, name)

    def _scalar(self, shape: Shape, place: Place, name: str) -> Any:
        if shape.type == "boolean":
            return True if "private" in words(name) else shape.facts.get("example") is True
        for sample in (shape.facts.get("example"), *items(shape.facts.get("examples"))[:1]):
            if isinstance(sample, str | int | float) and "{" not in str(sample) and words(name)[-1:] != ("email",):
                return str(sample) if shape.type == "string" else sample
        if shape.type in ("integer", "number"):
            least = shape.facts.get("minimum")
            return max(least + bool(shape.facts.get("exclusiveMinimum")), 1) if isinstance(least, int | float) else 1
        for key in (shape.facts.get("format"), shape.facts.get("title"), *words(name)[-1:]):
            if (known := _FORMATS.get(str(key).lower())) and _fits(shape, known):
                return known
        if shape.facts.get("format") not in (None, "string") or shape.type != "string" or not _fits(shape, "probe"):
            raise Unusable(f"its description gives no example for the required field {name}")
        if " ".join(words(name)) not in (
            *_HEADINGS,
            *_PROSE,
            "first name",
            "last name",
        ):  # Others may have to be unique.
            self.guesses.append(place)
        return "probe"


def certain(shapes: Shapes, schema: Any, given: Mapping[Place, Any]) -> Any:
    """A request with nothing in it that was guessed."""
    filler = Filler(shapes, given)
    request = filler.value(schema)
    if filler.references or filler.guesses:
        raise Unusable("it needs values that evx would have to guess")
    return request


def constants(shape: Shape) -> Iterator[Any]:
    """The values that a schema itself offers, best first."""
    offered = [shape.facts.get("const"), shape.facts.get("default"), *items(shape.facts.get("enum"))]
    plain = [each for each in offered if isinstance(each, str | int | float) and each != "" and "{" not in str(each)]
    return iter(sorted(plain, key=lambda each: str(each).lower() != "private"))


def _is_free(field: Field) -> bool:
    """Whether any text will do."""
    facts = field.shape.facts
    closed = any(facts.get(key) for key in ("enum", "const", "readOnly", "deprecated")) or facts.get("format") not in (
        None,
        "string",
    )
    foreign = _SECRETS & set(field.words) or set(field.words[-1:]) & {*ID_WORDS, *_FORMATS}
    return field.shape.type == "string" and not closed and not foreign and _fits(field.shape, "ax-".ljust(_ROOM, "a"))


def _fits(shape: Shape, value: str) -> bool:
    least, most, pattern = (shape.facts.get(key) for key in ("minLength", "maxLength", "pattern"))
    if (isinstance(least, int) and len(value) < least) or (isinstance(most, int) and len(value) > most):
        return False
    return not isinstance(pattern, str) or _matches(pattern, value)


def _matches(pattern: str, value: str) -> bool:
    """A pattern with a repeated group or many repeats could take for ever, so it counts as not met."""
    if re.search(r"\)[*+{]", pattern) or len(re.findall(r"[*+}?]", pattern)) > 4:
        return False
    try:
        return bool(re.search(pattern, value))
    except (re.error, OverflowError, RecursionError):
        return False
