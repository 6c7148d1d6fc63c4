"""The resources of a GraphQL API: a mutation that creates, whose result a query shows."""

import collections
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import attrs

from evx.core.kit.operations import Interface, Operation, Schema
from evx.core.kit.shapes import Shape, Shapes, items, mapping, singular, words
from evx.plugins.packs.authoring.fields import ID_WORDS, Field, Place, Unusable, certain, fields, labels
from evx.plugins.packs.authoring.resources import Data, Resource, Survey, Values, refuse_outward, survey

_VERBS = {
    **dict.fromkeys(("create", "add", "new", "insert"), "create"),
    **dict.fromkeys(("update", "edit", "rename"), "update"),
    **dict.fromkeys(("delete", "remove", "destroy"), "delete"),
}
_FILLERS = {"one", "by", "pk", "id"}
_ID = ".id"
Trail = tuple[str, ...]  # Fields and `... on Type` fragments, from an operation's result down.


@attrs.define(kw_only=True, eq=False)
class GraphResource(Resource):
    key: str  # The field that identifies one.
    trails: dict[str, Trail] = attrs.Factory(dict)  # To the thing, by the name of each operation that returns it.
    ids: dict[str, Field] = attrs.Factory(dict)  # Where each operation takes the id.

    def creating(self, values: Values, texts: Mapping[Place, str]) -> Data:
        return self._mutation(self.create, self.filled(values, texts), self._selection(self.create, [self.key]))

    def changing(self, values: Values, texts: Mapping[Place, str], text: str) -> Data:
        assert self.update and self.edits
        before = {place[-1]: value for place, value in texts.items()}
        written = fields(self.shapes, _arguments(self.update), self.noun)
        kept = {each.place: before[each.place[-1]] for each in written if each.required and each.place[-1] in before}
        given = {self.ids[self.update.id].place: values[_ID], **kept, self.edits.written: text}
        return self._mutation(
            self.update, certain(self.shapes, _arguments(self.update), given), self._anything(self.update)
        )

    def deleting(self, values: Values) -> Data:
        """The id is written into the text, since one that an agent reports has lost its type."""
        assert self.delete
        return {"query": f"mutation {{ {self._by_id(self.delete, values)} {self._anything(self.delete)} }}"}

    def reading(self, values: Values, field: str) -> Data:
        assert self.read
        query = f"{{ {self._by_id(self.read, values)} {self._selection(self.read, [self.key, field])} }}"
        return {"readQueryTemplate": query, "assertField": f"{self.result(self.read)}.{field}"}

    def searching(self, values: Values, wanted: Iterable[str]) -> tuple[Data, Data]:
        assert self.listing
        query = f"{{ {self.listing.path} {self._selection(self.listing, [self.key, *wanted])} }}"
        field = self.result(self.listing)
        return {"readQueryTemplate": query, "assertField": field}, {"query": query, "field": field}

    def missing(self, values: Values) -> Data:
        raise Unusable("a schema does not say whether a deleted thing reads as null or as an error")

    def field_of(self, key: str) -> str:
        return self.key

    def result(self, operation: Operation) -> str:
        return ".".join([operation.path, *(step for step in self.trails[operation.id] if " " not in step)])

    def _by_id(self, operation: Operation, values: Values) -> str:
        taken = self.ids[operation.id]
        argument = values[_ID] if taken.shape.type == "integer" else json.dumps(values[_ID])
        for name in reversed(taken.place[1:]):
            argument = f"{{ {name}: {argument} }}"
        return f"{operation.path}({taken.place[0]}: {argument})"

    def _anything(self, operation: Operation) -> str:
        return "{ __typename }" * (_returned(self.shapes, operation.responses[0].schema).type == "object")

    def _mutation(self, operation: Operation, variables: dict[str, Any], selection: str) -> Data:
        sent = [each for each in operation.parameters if each.name in variables]
        declared = ", ".join(f"${each.name}: {each.schema['x-type']}" for each in sent)
        passed = ", ".join(f"{each.name}: ${each.name}" for each in sent)
        return {"query": f"mutation({declared}) {{ {operation.path}({passed}) {selection} }}", "variables": variables}

    def _selection(self, operation: Operation, wanted: list[str]) -> str:
        inner = " ".join(field.replace(".", " { ") + " }" * field.count(".") for field in dict.fromkeys(wanted))
        for step in reversed(self.trails[operation.id]):
            inner = f"{step} {{ {inner} }}"
        return f"{{ {inner} }}"


def graph_survey(interface: Interface) -> Survey:
    return survey(interface.operations, _Api(interface).resource)


class _Api:
    def __init__(self, interface: Interface) -> None:
        self.shapes, self.definitions = Shapes(interface.definitions), interface.definitions
        self.mutations = collections.defaultdict[tuple[str, str], list[Operation]](list)
        for mutation in (each for each in interface.operations if each.writes and not each.deprecated):
            self.mutations[_meaning(mutation)].append(mutation)
        self.queries = collections.defaultdict[str, list[tuple[Operation, Trail]]](
            list
        )  # By the type that they return.
        for query in (each for each in interface.operations if each.method == "query" and not each.deprecated):
            for trail, shape in self._reachable(query.responses[0].schema, 0):
                self.queries[shape.facts["title"]].append((query, trail))

    def resource(self, create: Operation) -> Resource:
        verb, noun = _meaning(create)
        if verb != "create":
            raise Unusable("it is not named as a create, and changes nothing that a task could make first")
        refuse_outward(create, noun)
        written = fields(self.shapes, _arguments(create), noun)
        made = [each for each in self._reachable(create.responses[0].schema, 2) if _key(each[1], noun)]
        made = [each for each in made if set(words(each[1].facts["title"])) & set(words(noun))] or [
            each for each in made if not each[0]
        ]
        if not made or _is_list(self.shapes, create):
            raise Unusable("its result holds no one thing with an id, by which a query could read it back")
        trail, entity = min(
            made, key=lambda each: (-len(set(words(each[1].facts["title"])) & set(words(noun))), len(each[0]))
        )
        plain = {
            name: each for name, each in entity.properties.items() if not any(mapping(each.get("x-arguments")).values())
        }
        readable = [Field((name,), self.shapes.of(each), False) for name, each in plain.items()]
        if not (named := labels(written, readable, noun)):
            raise Unusable(
                f"no free text that it takes is a field of {entity.facts['title']}, so a trial cannot mark its work"
            )
        resource = GraphResource(
            shapes=self.shapes,
            noun=noun,
            create=create,
            body=_arguments(create),
            label=named[0],
            readable=readable,
            own={},
            address=(_ID,),
            offers={noun: (_ID,), re.sub(r" v\d+$", "", noun): (_ID,)},
            key=_key(entity, noun),
            trails={create.id: trail},
        )
        resource.own[_ID] = f"{resource.result(create)}.{resource.key}"
        self._reads(resource, entity.facts["title"])
        self._changes(resource)
        resource.study(written, frozenset())
        return resource

    def _reads(self, resource: GraphResource, kind: str) -> None:
        for query, trail in sorted(self.queries[kind], key=lambda each: len(each[1])):
            needed, many = [each.name for each in query.parameters if each.required], _is_list(self.shapes, query)
            taken = self._id(query, resource)
            if not many and not resource.read and taken and set(needed) <= {taken.place[0]}:
                resource.read, resource.ids[query.id], resource.trails[query.id] = query, taken, trail
            elif many and not resource.listing and not needed:
                resource.listing, resource.trails[query.id] = query, trail
        if not resource.read and not resource.listing:
            raise Unusable(f"no query returns a {kind} by its id, or lists them")
        resource.risk += not resource.read

    def _changes(self, resource: GraphResource) -> None:
        for verb in ("update", "delete"):
            for mutation in reversed(self.mutations[verb, resource.noun]):
                if not (taken := self._id(mutation, resource)):
                    continue
                resource.ids[mutation.id], written = taken, fields(self.shapes, _arguments(mutation), resource.noun)
                usual = [each for each in labels(written, resource.readable, resource.noun) if each.is_usual]
                if verb == "update" and usual:
                    resource.update = mutation
                    resource.edits = min(usual, key=lambda each: each.read != resource.label.read)
                elif verb == "delete" and all(
                    each.place == taken.place[: len(each.place)] for each in written if each.required
                ):
                    resource.delete = mutation

    def _id(self, operation: Operation, resource: GraphResource) -> Field | None:
        taken = fields(self.shapes, _arguments(operation), resource.noun)
        selectors = [each for each in taken if each.place[0] in ("where", "by", "filter", "pk_columns")]
        taken += [inner for each in selectors for inner in fields(self.shapes, each.shape.facts, "", each.place)]
        noun = set(words(resource.noun))
        named = [each for each in taken if each.words[-1:] == words(resource.key)[-1:] and set(each.words[:-1]) <= noun]
        return next((each for each in named if each.shape.type in ("string", "integer", "")), None)

    def _reachable(self, schema: Any, depth: int, trail: Trail = ()) -> Iterator[tuple[Trail, Shape]]:
        """The object types in a result, through unions and up to `depth` fields."""
        shape = _returned(self.shapes, schema)
        if "x-members" in shape.facts:
            for member in items(shape.facts["x-members"]):
                yield from self._reachable(self.definitions.get(member), depth, (*trail, f"... on {member}"))
        elif shape.properties:
            yield trail, shape
            for name, each in shape.properties.items() if depth and "id" not in shape.properties else ():
                if self.shapes.of(each).type == "object" and not each.get("x-arguments"):
                    yield from self._reachable(each, depth - 1, (*trail, name))


def _meaning(mutation: Operation) -> tuple[str, str]:
    """The verb and the noun, of `createIssue`, `issueCreate` or `insert_issues_one`."""
    named = [word for word in words(mutation.path) if word not in _FILLERS] or [""]
    verb = next((word for word in (named[0], named[-1]) if word in _VERBS), "")
    *rest, last = [word for word in named if word != verb] or [""]
    return (_VERBS.get(verb, "") if last else ""), " ".join([*rest, singular(last)])


def _key(entity: Shape, noun: str) -> str:
    wanted = [(*prefix, word) for word in ID_WORDS for prefix in ((), words(noun))]
    known = {words(name): name for name in entity.properties}
    return next((known[each] for each in wanted if each in known), "")


def _arguments(operation: Operation) -> Schema:
    properties = {each.name: each.schema for each in operation.parameters}
    return {
        "type": "object",
        "properties": properties,
        "required": [each.name for each in operation.parameters if each.required],
    }


def _returned(shapes: Shapes, schema: Any) -> Shape:
    shape = shapes.of(schema)
    return shapes.of(shape.facts.get("items")) if shape.type == "array" else shape


def _is_list(shapes: Shapes, operation: Operation) -> bool:
    return shapes.of(operation.responses[0].schema).type == "array"
