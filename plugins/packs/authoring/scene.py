"""One task in the making: the things that it involves, who makes each, and how each is checked and removed."""

import re

import attrs

from evx.core.kit.templates import HOLE, texts
from evx.plugins.packs.authoring.fields import Place
from evx.plugins.packs.authoring.resources import Data, Resource


@attrs.define(kw_only=True, eq=False)
class Thing:
    resource: Resource
    name: str
    by_agent: bool
    parents: list["Thing"]
    values: dict[str, str]
    texts: dict[Place, str]

    @property
    def noun(self) -> str:
        return self.resource.noun

    @property
    def searched(self) -> bool:
        """Whether it is looked for in a list, which needs no id from the agent and shows duplicates."""
        return self.resource.lists_within_parent or not self.resource.read

    @property
    def holes(self) -> dict[str, str]:
        """The placeholders for those of its keys that the product chooses."""
        return {key: self.values[key][1:-1] for key in self.resource.own if self.values[key] != self.name}

    def described(self) -> str:
        """For something that exists before the agent starts."""
        ids = [f"{self.resource.field_of(key)} {self.values[key]}" for key in self.holes]
        return f'the {self.noun} "{self.name}"' + f" ({', '.join(ids)})" * bool(ids)


class Scene:
    """Names start with the task's number, since several tasks may share a namespace."""

    def __init__(self, number: int, prefix: str) -> None:
        self._number, self._prefix = number, prefix
        self._things: list[Thing] = []
        self._seen: dict[str, str] = {}  # For an id that the agent reports, the same id as an oracle read it.
        self._asks: list[str] = []
        self.setup: list[Data] = []
        self.reference: list[Data] = []
        self.oracles: list[Data] = []

    def text(self, noun: str, slug: bool, stage: str) -> str:
        """A slug adds as little as it can to the namespace, since products limit the length of names."""
        if not slug:
            return f"AX probe {noun} {self._number}{stage} {{ns}}"
        return f"{{ns}}-{self._number if self._number > 35 or self._number < 10 else chr(87 + self._number)}{stage}"

    def make(self, resource: Resource, *, by_agent: bool, stage: str = "", vague: bool = False) -> Thing:
        """Its parents are made in the setup, unless the scene already has them."""
        values = {slot: f"${{{variable(self._prefix, noun)}}}" for slot, noun in resource.scope.items()}
        parents = []
        for kind, want in resource.parents:
            parent = next((each for each in self._things if each.resource is kind), None)
            parents.append(parent := parent or self.make(kind, by_agent=False, stage="p"))
            values |= zip(want.slots, (parent.values[key] for key in kind.offers[want.offer]), strict=True)
        name = self.text("item" if vague else resource.noun, resource.label.is_slug, stage)
        written = {resource.label.written: name}
        step, capture = resource.creating(values, written), {}
        for key, field in resource.own.items():
            if key == f".{resource.inside(resource.label.read)}":
                values[key] = name
                continue
            main = by_agent and stage != "p" and key == resource.address[-1]
            hole = "gid" if main else identifier(f"{resource.noun} {key}").lower()
            hole += "_2" * sum(hole in each.get("capture", ()) for each in (*self.setup, *self.reference))
            values[key], capture[hole] = f"{{{hole}}}", field
        (self.reference if by_agent else self.setup).append(step | {"capture": capture})
        thing = Thing(resource=resource, name=name, by_agent=by_agent, parents=parents, values=values, texts=written)
        self._things.append(thing)
        return thing

    def expect(self, thing: Thing, fields: dict[str, str]) -> None:
        """That the thing exists with these values, where it was asked for."""
        resource, name = thing.resource, fields[thing.resource.label.read]
        holes = {hole: resource.field_of(key) for key, hole in thing.holes.items() if thing.by_agent}
        for slot, field in resource.links.items():
            fields = fields | {field: self._seen.get(thing.values[slot], thing.values[slot])}
        if thing.searched:
            where = {resource.inside(field): value for field, value in fields.items()}
            needed = {hole: field for hole, field in holes.items() if hole != "gid"}
            oracle = resource.searching(thing.values, where)[0]
            self.oracles.append(oracle | {"where": where, "count": 1, "capture": needed})
        else:
            self.oracles += [resource.reading(thing.values, key) | {"expected": value} for key, value in fields.items()]
            self._asks += [f'the {field} of "{name}" as {hole}' for hole, field in holes.items()]

    def vouch(self, parent: Thing) -> None:
        """Let later oracles compare with the id of a parent that the agent made, as evx itself read it."""
        resource = parent.resource
        for key, hole in parent.holes.items() if not parent.searched else ():
            field = resource.label.read.removesuffix(resource.inside(resource.label.read)) + resource.field_of(key)
            read = resource.reading(parent.values, field)["assertField"]
            self.oracles[-1].setdefault("capture", {})[f"{hole}_read"] = read
            self._seen[f"{{{hole}}}"] = f"{{{hole}_read}}"

    def expect_none(self, thing: Thing, field: str, value: str) -> None:
        where = {thing.resource.inside(field): value}
        self.oracles.append(thing.resource.searching(thing.values, where)[0] | {"where": where, "absent": True})

    def where(self, thing: Thing) -> str:
        """The words that tell the agent where the thing belongs."""
        places = [parent.described() + self.where(parent) for parent in thing.parents if not parent.by_agent]
        places += [f"the {noun} {thing.values[slot]}" for slot, noun in thing.resource.scope.items()]
        return f" in {' and '.join(places)}" if places else ""

    def task(self, prompt: str) -> Data:
        report = f" Report {', and '.join(self._asks)}." * bool(self._asks)
        steps = {"setup": self.setup, "oracles": self.oracles, "reference": self.reference, "cleanup": self._cleanup()}
        return {"prompt": prompt + report, **steps}

    def _cleanup(self) -> list[Data]:
        """Children first. A sweep of the list finds what the agent made and did not report."""
        own = {"ns", *(hole for step in self.setup for hole in step["capture"])}
        read = [thing for thing in self._things if thing.by_agent and not thing.searched]
        reported = {hole for thing in read for hole in thing.holes.values()}
        # evx deletes by a reported id only after it has read that id's resource, at a path that ends in the id.
        proven = {each.holes.get(each.resource.address[-1]) for each in read if each.resource.ends_in_id}

        def safe(step: Data) -> bool:
            theirs = [hole for hole in _used(step) if hole not in own and not hole.startswith("item.")]
            return set(theirs) <= reported and (not theirs or theirs[-1] in proven)

        steps: list[Data] = []
        for thing in (each for each in reversed(self._things) if each.resource.delete):
            resource = thing.resource
            direct = resource.deleting(thing.values)
            if thing.by_agent and resource.listing and all(re.fullmatch(r"[\w.]+", key, re.A) for key in resource.own):
                item = {key: f"{{item.{resource.field_of(key)}}}" for key in resource.own}
                sweep = {"each": resource.searching(thing.values, [resource.label.read])[1]}
                steps += filter(safe, [sweep | resource.deleting(thing.values | item), direct])
            elif set(_used(direct)) <= own | reported:
                steps.append(direct)
        return steps


def variable(prefix: str, noun: str) -> str:
    return identifier(f"{prefix} sandbox {noun} id").upper()


def identifier(text: str) -> str:
    """A name for a placeholder or a variable."""
    return re.sub(r"^(?=\d|$)", "X", "_".join(re.findall("[A-Za-z0-9]+", text)))


def _used(step: Data) -> list[str]:
    """Its placeholders, in order."""
    said = texts([step.get("each", {}).get("path"), step.get("path"), step.get("query")])
    return [hole["name"] for text in said for hole in HOLE.finditer(text) if hole["name"]]
