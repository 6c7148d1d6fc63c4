"""A kind of thing that an API can make and read back, and what it depends on. REST and GraphQL each fill it in."""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import attrs

from evx.core.kit.operations import Operation, Schema
from evx.core.kit.shapes import Shapes, singular, words
from evx.plugins.packs.authoring.fields import Field, Filler, Label, Place, Unusable, doubts, stem

Data = dict[str, Any]  # A step, an oracle or a task, as a pack spells it.
Values = Mapping[str, str]  # Templates, by key. A key that starts with a dot is a field of the thing itself.

_OUTWARD = {"payment", "charge", "payout", "refund", "transfer", "purchase", "invitation", "invite", "email", "sms"}
_OUTWARD |= {"call", "export", "import", "migration", "deployment", "key", "token", "secret", "password"}
_GUARDED = {"admin", "team", "role", "member", "permission", "protection", "policy", "oauth", "hook", "webhook", "rule"}
_GUARDED |= {"oauth2", "credential", "enterprise", "order", "subscription", "domain", "invoice"}
_BILLED = {
    ("machine",),
    ("sku",),
    ("flavor",),
    ("instance", "type"),
    ("machine", "type"),
    ("server", "type"),
    ("size",),
    ("region",),
}
_COSTLY = "it may cost money, reach a person or issue a credential"
_TENANTS = {"account", "org", "organization", "organisation", "tenant", "workspace"}
_MAX_ANCESTORS = 3


class Want(NamedTuple):
    """Inputs that name another thing."""

    offer: str  # How the resource that makes such a thing is known.
    slots: tuple[str, ...]
    nouns: tuple[str, ...]  # What each slot would be called if the user had to supply it.


@attrs.define(kw_only=True, eq=False)
class Resource:
    shapes: Shapes
    noun: str
    create: Operation
    body: Schema  # Of all that `create` takes outside its path.
    label: Label
    readable: list[Field]
    own: dict[str, str]  # Its keys, each with its field in the reply to `create`.
    address: tuple[str, ...] = ()  # The keys that single one out.
    offers: dict[str, tuple[str, ...]] = attrs.Factory(dict)
    wants: list[Want] = attrs.Factory(list)
    inputs: dict[str, Place] = attrs.Factory(dict)  # Slots that go in the body.
    links: dict[str, str] = attrs.Factory(dict)  # Of those, the ones that can be read back, and from which field.
    read: Operation | None = None
    listing: Operation | None = None
    update: Operation | None = None
    delete: Operation | None = None
    edits: Label | None = None  # What `update` can change.
    risk: int = 0  # Grows with each reason to doubt that its tasks will qualify.
    parents: list[tuple[Resource, Want]] = attrs.Factory(list)
    scope: dict[str, str] = attrs.Factory(dict)  # Slots that the user supplies, each with its noun.

    def creating(self, values: Values, texts: Mapping[Place, str]) -> Data:
        raise NotImplementedError

    def changing(self, values: Values, texts: Mapping[Place, str], text: str) -> Data:
        raise NotImplementedError

    def deleting(self, values: Values) -> Data:
        raise NotImplementedError

    def reading(self, values: Values, field: str) -> Data:
        """The part of an oracle that reads one field of one thing."""
        raise NotImplementedError

    def searching(self, values: Values, wanted: Iterable[str]) -> tuple[Data, Data]:
        """The part of an oracle that reads these fields of all such things, and the same as a step's `each`."""
        raise NotImplementedError

    def missing(self, values: Values) -> Data:
        """An oracle that the thing is gone."""
        raise NotImplementedError

    def inside(self, field: str) -> str:
        """A readable field, as an item of a list spells it."""
        return field

    def field_of(self, key: str) -> str:
        """Where one thing shows one of its own keys."""
        return key[1:]

    @property
    def ends_in_id(self) -> bool:
        return True

    @property
    def lists_within_parent(self) -> bool:
        """Whether its list holds only what is in its parent, and so is short in a new one."""
        return False

    @property
    def ancestors(self) -> list[Resource]:
        return [each for parent, _ in self.parents for each in (*parent.ancestors, parent)]

    @property
    def cleanable(self) -> bool:
        return bool(self.delete or any(each.delete for each in self.ancestors))

    @property
    def scopes(self) -> frozenset[str]:
        return frozenset(noun for each in (*self.ancestors, self) for noun in each.scope.values())

    @property
    def doubt(self) -> int:
        return self.risk + sum(each.risk for each in self.ancestors)

    @property
    def total_risk(self) -> int:
        return self.doubt + (not self.delete) + (not self.cleanable)

    def filled(self, values: Values, texts: Mapping[Place, str]) -> Any:
        given = {place: values[slot] for slot, place in self.inputs.items()}
        return Filler(self.shapes, {**texts, **given}).value(self.body)

    def study(self, written: list[Field], nouns: frozenset[str]) -> None:
        """Learn what else the body needs, and how much of it is guesswork."""
        if any(each.words in _BILLED and each.shape.type == "string" for each in written):
            raise Unusable(_COSTLY)
        filler = Filler(self.shapes, {self.label.written: ""}, nouns - {self.noun})
        filler.value(self.body)
        named = set(map(singular, words(self.create.path)))
        self.risk += (
            2 * len(filler.guesses)
            + doubts(written, bool(self.wants))
            + 2 * (not self.label.is_usual)
            + 2 * bool(named & _GUARDED or self.noun in ("account", "user"))
        )
        readable = {field.words: field for field in reversed(self.readable)}
        for place, noun in filler.references.items():
            if stem(place[-1]) and f".{place[-1]}" in self.own:
                raise Unusable(f"there is only one for each {noun}, which trials would have to share")
            self.inputs[slot := f"body {'.'.join(place)}"] = place
            self.wants.append(Want(noun, (slot,), (noun,)))
            field = readable.get((*words(noun), *words(place[-1])[-1:])) or readable.get(words(noun))
            if field and (field.shape.type not in ("object", "array") or "id" in field.shape.properties):
                self.links[slot] = field.dotted + ".id" * bool(field.shape.properties)


class Survey(NamedTuple):
    resources: list[Resource]
    left_out: dict[str, str]  # The reason, by the id of each write that has no part in any resource.


def refuse_outward(operation: Operation, noun: str) -> None:
    if operation.deprecated:
        raise Unusable("it is deprecated")
    if operation.broken:
        raise Unusable(f"its description refers to {operation.broken[0]}, which is missing")
    if noun.rpartition(" ")[2] in _OUTWARD or "phone" in noun.split():
        raise Unusable(_COSTLY)


def survey(operations: Iterable[Operation], make: Callable[[Operation], Resource]) -> Survey:
    writes = [operation for operation in operations if operation.writes]
    resources, left_out = [], {}
    for operation in writes:
        try:
            resource = make(operation)
            if resource.noun in _TENANTS and not resource.delete:
                raise Unusable(f"each trial would leave a new {resource.noun}, which cannot be deleted")
            resources.append(resource)
        except Unusable as error:
            left_out[operation.id] = str(error)
    _link(resources)
    used = {each.id for resource in resources for each in (resource.update, resource.delete) if each}
    return Survey(resources, {id: reason for id, reason in left_out.items() if id not in used})


def _link(resources: list[Resource]) -> None:
    """A parent is made afresh where it can also be removed. Otherwise the user names one to work in."""
    offering = collections.defaultdict(list)
    for resource in sorted(resources, key=lambda each: (len(each.wants), each.risk, each.create.path)):
        for offer in resource.offers:
            offering[offer].append(resource)
    never_deletes = not any(resource.delete for resource in resources)
    done: dict[Resource, bool] = {}

    def settle(resource: Resource, depth: int) -> bool:
        """False while it waits on itself."""
        if resource not in done and depth <= 2 * _MAX_ANCESTORS:
            done[resource] = False
            for want in resource.wants:
                able = [each for each in offering[want.offer][:5] if settle(each, depth + 1)]
                able = [
                    each for each in able if len(each.ancestors) < _MAX_ANCESTORS and (each.cleanable or never_deletes)
                ]
                if parent := min(able, key=lambda each: (each.total_risk, len(each.scopes)), default=None):
                    resource.parents.append((parent, want))
                else:
                    resource.scope |= zip(want.slots, want.nouns, strict=True)
            done[resource] = True
        return done.get(resource, False)

    for resource in resources:
        settle(resource, 0)
