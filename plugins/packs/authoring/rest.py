"""The resources of a REST API: a POST to a collection, whose result a GET shows."""

import collections
import functools
import json
import re
from collections.abc import Iterable, Mapping
from urllib.parse import urlencode

import attrs

from evx.core.kit.operations import Interface, Operation, Schema
from evx.core.kit.shapes import Shape, Shapes, singular, text, words
from evx.plugins.packs.authoring.fields import (
    ID_WORDS,
    Field,
    Place,
    Unusable,
    certain,
    constants,
    fields,
    labels,
    stem,
)
from evx.plugins.packs.authoring.resources import Data, Resource, Survey, Values, Want, refuse_outward, survey

_PARAMETER = re.compile(r"\{([^{}/]*)\}")
_FORM = "application/x-www-form-urlencoded"
_HANDLES = ("login", "username", "slug", "name", "key", "id")


@attrs.define(kw_only=True, eq=False)
class RestResource(Resource):
    items_at: str = "$"  # Where the list's reply holds its items.
    envelope: str = ""  # What the fields of one thing's reply start with.

    def creating(self, values: Values, texts: Mapping[Place, str]) -> Data:
        path = self._path(self.create, [values[slot] for slot in _PARAMETER.findall(self.create.path)])
        return {"method": "POST", "path": path, _encoding(self.create): self.filled(values, texts)}

    def changing(self, values: Values, texts: Mapping[Place, str], text: str) -> Data:
        """What the update insists on is sent again as it was."""
        assert self.update and self.update.body and self.edits
        before = {words(place[-1]): value for place, value in texts.items()}
        before |= {words(place[-1]): values[slot] for slot, place in self.inputs.items()}
        before |= {words(key): values[key] for key in self.own if key[1:] in ID_WORDS}
        written = fields(self.shapes, self.update.body.schema, self.noun)
        kept = [each for each in written if each.words in before and (each.required or self.update.method == "PUT")]
        given = {each.place: before[each.words] for each in kept if not each.shape.facts.get("readOnly")}
        body = certain(self.shapes, self.update.body.schema, given | {self.edits.written: text})
        return {"method": self.update.method, "path": self._item(self.update, values), _encoding(self.update): body}

    def deleting(self, values: Values) -> Data:
        return {"method": "DELETE", "path": self._item(self.delete, values)}

    def reading(self, values: Values, field: str) -> Data:
        return {"readPathTemplate": self._item(self.read, values), "assertField": field}

    def searching(self, values: Values, wanted: Iterable[str]) -> tuple[Data, Data]:
        assert self.listing
        path = self._path(self.listing, [values[slot] for slot in _PARAMETER.findall(self.create.path)])
        return {"readPathTemplate": path, "assertField": self.items_at}, {"path": path, "field": self.items_at}

    def missing(self, values: Values) -> Data:
        return {"readPathTemplate": self._item(self.read, values), "absent": True}

    def inside(self, field: str) -> str:
        return field.removeprefix(self.envelope)

    @property
    def ends_in_id(self) -> bool:
        return bool(self.read and self.read.path.rstrip("/").endswith("}"))

    @property
    def lists_within_parent(self) -> bool:
        return self.listing is not None and any(want.offer.startswith("/") for _, want in self.parents)

    def _item(self, operation: Operation | None, values: Values) -> str:
        assert operation
        return self._path(operation, [values[key] for key in self.address])

    def _path(self, operation: Operation, values: list[str]) -> str:
        ordered, query = iter(values), urlencode(required(operation, "query", self.shapes))
        return _PARAMETER.sub(lambda _: next(ordered), operation.path) + f"?{query}" * bool(query)


def rest_survey(interface: Interface) -> Survey:
    return survey(interface.operations, _Api(interface).resource)


def required(operation: Operation, place: str, shapes: Shapes) -> dict[str, str | None]:
    """The parameters that must be sent there, each with its value where the description gives one."""
    needed = [each for each in operation.parameters if each.required and each.place == place]
    needed = [each for each in needed if each.name.lower() not in ("authorization", "accept", "content-type")]
    found = {each.name: next(constants(shapes.of(each.schema)), None) for each in needed}
    return {name: value if isinstance(value, str | None) else json.dumps(value) for name, value in found.items()}


def common_headers(interface: Interface) -> dict[str, str | None]:
    """Those that an operation requires with a known value, such as a version, and those that most require."""
    shapes, own = Shapes(interface.definitions), {scheme.key.lower() for scheme in interface.schemes}
    found = [each for operation in interface.operations for each in required(operation, "header", shapes).items()]
    uses = collections.Counter(name for name, _ in found)
    wanted = {name: value for name, value in found if value or 2 * uses[name] > len(interface.operations)}
    return {name: value for name, value in wanted.items() if name.lower() not in own}


def base_url(interface: Interface) -> str:
    """The server of most operations."""
    servers = collections.Counter(each.server or interface.base_url for each in interface.operations)
    return max(servers, key=servers.__getitem__, default="")


class _Api:
    def __init__(self, interface: Interface) -> None:
        self.shapes, self.base = Shapes(interface.definitions), base_url(interface)
        self.headers = {
            name.lower() for name in (*common_headers(interface), *(each.key for each in interface.schemes))
        }
        self.routes = collections.defaultdict[str, dict[str, Operation]](dict)
        self.items = collections.defaultdict[str, list[Operation]](list)  # Reads of one thing, by its noun.
        for operation in interface.operations:
            if (operation.server or self.base) == self.base:
                self.routes[route := _route(operation.path)][operation.method] = operation
                if operation.method == "GET" and route.endswith("{}"):
                    self.items[_noun(route)].append(operation)
        self.nouns = frozenset(
            _noun(route) for route, each in self.routes.items() if "POST" in each and "{}" not in route
        )

    def resource(self, create: Operation) -> Resource:
        route, noun = _route(create.path), _noun(_route(create.path))
        if create.method != "POST" or route.endswith("{}") or not noun:
            raise Unusable("it is no POST to a collection, and changes nothing that a task could make first")
        refuse_outward(create, noun)
        if self._at(route, "POST") is not create:
            raise Unusable("it is on another server, or needs a parameter whose value evx cannot know")
        if not create.body or not _encoding(create):
            raise Unusable("it takes no JSON or form body")
        made, written = _success(create), fields(self.shapes, create.body.schema, noun)
        listing, items_at, item = self._listing(route)
        problem = Unusable("no GET reads back what it makes")
        for read in [*self._reads(route, noun, made), *[None] * bool(listing)]:
            readable = fields(self.shapes, (_success(read) or made) if read else item, noun)
            if assumed := bool(read and not readable):  # No reply is described. Most APIs return what they took.
                readable = [*written, Field(("id",), Shape(), False)]
            try:
                resource = self._named(create, create.body.schema, noun, written, readable, read)
            except Unusable as error:
                problem = error
                continue
            listed = {field.dotted for field in fields(self.shapes, item, noun)}
            if {resource.inside(resource.label.read), *(key[1:].partition(".")[0] for key in resource.own)} <= listed:
                resource.listing, resource.items_at = listing, items_at
            elif not read:
                raise Unusable("its list does not show the id by which it is deleted")
            resource.risk += 2 * assumed
            resource.study(written, self.nouns)
            return resource
        raise problem

    def _named(
        self,
        create: Operation,
        body: Schema,
        noun: str,
        written: list[Field],
        readable: list[Field],
        read: Operation | None,
    ) -> RestResource:
        if not (named := labels(written, readable, noun)):
            raise Unusable(
                "no free text that it takes is in the described reply of its GET, so a trial cannot mark its work"
            )
        wrapper = named[0].read.rpartition(".")[0].removesuffix("attributes").rstrip(".")
        resource = RestResource(
            shapes=self.shapes, noun=noun, create=create, body=body, label=named[0], readable=readable, own={}
        )
        resource.read, resource.envelope, resource.risk = read, f"{wrapper}." * bool(wrapper and read), not read
        route, slots = _route(create.path), _PARAMETER.findall(create.path)
        if slots:
            parent = route[: route.rindex("{}") + 2]
            nouns = [_container(slot, route, index) for index, slot in enumerate(slots)]
            resource.wants.append(Want(parent, tuple(slots), tuple(nouns)))
        home = _route(read.path) if read else f"{route}/{{}}"
        if example := read or self._at(home, "DELETE"):
            self._address(resource, example, fields(self.shapes, _success(create), noun) or readable)
            resource.delete = self._at(home, "DELETE")
            self._editing(resource, home)
        return resource

    def _address(self, resource: RestResource, item: Operation, made: list[Field]) -> None:
        """Work out where each parameter of one thing's path comes from."""
        slots, names = _PARAMETER.findall(resource.create.path), _PARAMETER.findall(item.path)
        nested = _route(item.path) == f"{_route(resource.create.path)}/{{}}"
        said = {each.name: each.description for each in item.parameters}
        keys = []
        for index, name in enumerate(names):
            last = index == len(names) - 1
            if not last and (nested or name in slots):
                keys.append(slots[index] if nested else name)
            elif field := _field_for(name, said.get(name, ""), made, resource, last):
                keys.append("." + _bare(field, made))
                resource.own[keys[-1]] = field
            else:
                raise Unusable(f"nothing in its reply is known to be the {{{name}}} of {item.id}")
        resource.address = tuple(keys)
        resource.offers[_route(item.path)] = resource.address
        if words(keys[-1])[-1] in ID_WORDS:
            resource.offers[resource.noun] = (keys[-1],)

    def _editing(self, resource: RestResource, home: str) -> None:
        for method in ("PATCH", "PUT", "POST"):
            if (update := self._at(home, method)) and update.body and _encoding(update):
                found = labels(fields(self.shapes, update.body.schema, resource.noun), resource.readable, resource.noun)
                # A change of address is another matter than a change of name.
                if free := [
                    each for each in found if each.is_usual and f".{resource.inside(each.read)}" not in resource.own
                ]:
                    resource.update, resource.edits = (
                        update,
                        min(free, key=lambda each: each.read != resource.label.read),
                    )
                    return

    def _reads(self, route: str, noun: str, made: Schema | None) -> list[Operation]:
        """The GET under the collection, or else others of the same noun that return the same type."""
        if read := self._at(f"{route}/{{}}", "GET"):
            return [read]
        others = [each for each in self.items[noun] if self._types(made) & self._types(_success(each))]
        usable = [each for each in others if self._at(_route(each.path), "GET")]
        return sorted(usable, key=lambda each: (-len(self.routes[_route(each.path)]), each.path))

    def _types(self, schema: Schema | None) -> set[str]:
        return {text(each.get("$ref")) for each in (schema or {}, *self.shapes.of(schema).variants)} - {""}

    def _listing(self, route: str) -> tuple[Operation | None, str, Schema | None]:
        """The collection's GET, where its reply holds the items, and their schema."""
        if listing := self._at(route, "GET"):
            reply = self.shapes.of(_success(listing))
            if reply.type == "array":
                return listing, "$", reply.facts.get("items")
            lists = {name: self.shapes.of(each) for name, each in reply.properties.items()}
            lists = {
                name: each
                for name, each in lists.items()
                if each.type == "array" and name not in ("errors", "messages")
            }
            if len(lists) == 1:
                return listing, *next((name, each.facts.get("items")) for name, each in lists.items())
        return None, "$", None

    def _at(self, route: str, method: str) -> Operation | None:
        """The operation there, if evx knows all that it must send."""
        if not (operation := self.routes.get(route, {}).get(method)):
            return None
        unsent = {name.lower() for name in required(operation, "header", self.shapes)} - self.headers
        return None if unsent or None in required(operation, "query", self.shapes).values() else operation


def _field_for(name: str, description: str, made: list[Field], resource: Resource, last: bool) -> str | None:
    """The field of the reply whose value a path parameter takes."""
    known, own = {field.words: field for field in reversed(made)}, words(name)
    if field := known.get(own):
        if not field.shape.properties:
            return field.dotted
        if not last:
            return next((f"{field.dotted}.{each}" for each in _HANDLES if each in field.shape.properties), None)
    if not last:
        return None
    said = {*own, *words(description)[:8]}
    guesses = [own[-1:], (*words(resource.noun), *own), *[("number",), ("iid",)] * ("index" in own)]
    if said & {"name", "username"} and not said & set(ID_WORDS) and resource.label.is_slug:
        guesses.append(words(resource.label.read.rpartition(".")[2]))
    guesses += [(*prefix, word) for word in (*ID_WORDS, "key", "slug") for prefix in ((), words(resource.noun))]
    return next((known[each].dotted for each in guesses if each in known and not known[each].shape.properties), None)


def _bare(field: str, made: list[Field]) -> str:
    """Without the envelope of the reply."""
    wrappers = {each.place[0] for each in made if len(each.place) > 1}
    return field.partition(".")[2] if field.partition(".")[0] in wrappers else field


def _container(slot: str, route: str, index: int) -> str:
    before = "{}".join(route.split("{}")[: index + 1])
    generic = set(words(slot)) <= {*ID_WORDS, "index", "number", "name", "slug", "key"}
    return (_noun(before) if generic else stem(slot) or " ".join(words(slot))) or "parent"


@functools.lru_cache(1 << 14)
def _route(path: str) -> str:
    """A path without the names of its parameters, a last slash, `/create` or a format's suffix."""
    return re.sub(r"(\.json|/create|/)$", "", _PARAMETER.sub("{}", path))


def _noun(route: str) -> str:
    *rest, last = words(next((part for part in reversed(route.split("/")) if part and "{}" not in part), "")) or ("",)
    return " ".join([*rest, singular(last)])


def _success(operation: Operation) -> Schema | None:
    replies = sorted(operation.responses, key=lambda each: each.status)
    success = [each for each in replies if each.status[:1] == "2"] or [
        each for each in replies if each.status == "default"
    ]
    return next((each.schema for each in success if each.schema), None)


def _encoding(operation: Operation) -> str:
    media = (operation.body.media if operation.body else "").partition(";")[0].strip().lower()
    return "form" if media == _FORM else "json" if media.endswith("json") or media == "*/*" else ""
