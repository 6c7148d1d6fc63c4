"""The tasks that a resource allows, from L1 to L4, and the choice among them."""

import collections
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from evx.core.kit.shapes import words
from evx.plugins.packs.authoring.fields import ID_WORDS, Label, Unusable, fields
from evx.plugins.packs.authoring.resources import Data, Resource
from evx.plugins.packs.authoring.scene import Scene, Thing

TARGET = 12
LIMITS = {"L1": 3, "L2": 3, "L3": 1, "L4": 3}
_MAX_SCOPES = 3
_MAX_CANDIDATES = 200  # Resources. Those with the least risk are kept.
_GOALS = {
    "task todo issue ticket card": 'Somebody has to look into "{}". Put it where we keep track of work to be done',
    "label tag category": 'I want to be able to mark things as "{}" and filter by that later. Set that up',
    "milestone sprint cycle": 'We are working towards "{}", and want to follow our progress to that goal. Set that up',
    "comment reply": 'Please add my remark "{}" to the discussion',
    "note page document article post": 'Write down "{}" so that people can read it later',
    "customer contact client lead": 'We have started to do business with "{}". Put them on record',
    "message": 'Tell everyone "{}"',
    "channel room": 'We need a place to chat, called "{}". Set that up',
    "repo repository": 'We need a home for some new source code, called "{}". Set that up',
    "project board": 'We are starting a new effort, "{}", and need somewhere to organise its work. Set that up',
    "folder directory": 'We need somewhere to keep related files together, called "{}". Set that up',
    "queue": 'Things should be able to wait their turn in a line called "{}". Set that up',
    "product": 'We are going to sell something new, called "{}". Put it on record',
}


def create(scene: Scene, resource: Resource) -> Data:
    thing = scene.make(resource, by_agent=True)
    scene.expect(thing, {resource.label.read: thing.name})
    return scene.task(f"Create {_new(thing)}{scene.where(thing)}.")


def nest(scene: Scene, resource: Resource) -> Data:
    if not resource.parents:
        raise Unusable("it has no parent")
    kind, want = resource.parents[0]
    if not (resource.lists_within_parent or set(want.slots) <= {*resource.address, *resource.links}):
        raise Unusable("which parent it has cannot be read back")
    for other, _ in resource.parents[1:]:
        if kind in other.ancestors:
            raise Unusable("its other parent could not be set up before the agent makes this one")
    parent = scene.make(kind, by_agent=True, stage="p")
    scene.expect(parent, {kind.label.read: parent.name})
    if resource.links:
        scene.vouch(parent)
    child = scene.make(resource, by_agent=True)
    scene.expect(child, {resource.label.read: child.name})
    also = scene.where(child).replace(" in ", " and in ", 1)
    return scene.task(
        f"Create {_new(parent)}{scene.where(parent)}. Then, in that {kind.noun}{also}, create {_new(child)}."
    )


def hint(scene: Scene, resource: Resource) -> Data:
    """The goal must leave one kind of thing to choose, or a right answer could fail."""
    goal = _GOALS.get(_kin(resource))
    if not goal:
        taken = [
            " ".join(each.words)
            for each in fields(resource.shapes, resource.body, resource.noun)
            if not each.shape.properties
        ]
        common = {*words(resource.noun), *words(resource.label.word), *ID_WORDS, "ids", "name", "description"}
        telling = [each for each in taken if not set(words(each)) & common]
        if len(telling) < 2:
            raise Unusable("nothing but its type tells it from other things")
        goal = f'I need "{{}}" on record, as the kind of thing for which one can set {", ".join(telling[:3])}. Add it'
    thing = scene.make(resource, by_agent=True, vague=True)
    scene.expect(thing, {resource.label.read: thing.name})
    return scene.task(
        f"A colleague writes: {goal.format(thing.name)}{scene.where(thing)}. Use the quoted words exactly."
    )


def lifecycle(scene: Scene, resource: Resource) -> Data:
    edits = _edits(resource)
    thing = scene.make(resource, by_agent=True, stage="a")
    return scene.task(
        f"Create {_new(thing)}{scene.where(thing)}. Then, in a second step, {_change(scene, thing, edits)}."
    )


def update(scene: Scene, resource: Resource) -> Data:
    edits = _edits(resource)
    thing = scene.make(resource, by_agent=False, stage="a")
    return scene.task(f"Find {thing.described()}{scene.where(thing)}, and {_change(scene, thing, edits)}.")


def delete(scene: Scene, resource: Resource) -> Data:
    if not resource.delete:
        raise Unusable("it cannot be deleted")
    kept, doomed = (scene.make(resource, by_agent=False, stage=stage) for stage in "ab")
    scene.reference.append(resource.deleting(doomed.values))
    if doomed.searched:
        scene.expect_none(doomed, resource.label.read, doomed.name)
    else:
        scene.oracles.append(resource.missing(doomed.values))
    scene.expect(kept, {resource.label.read: kept.name})
    return scene.task(f"Delete {doomed.described()}{scene.where(doomed)}. Delete nothing else.")


def _kin(resource: Resource) -> str:
    """The nouns that would meet the same goal."""
    return next((nouns for nouns in _GOALS if resource.noun in nouns.split()), "")


def _edits(resource: Resource) -> Label:
    if not resource.edits:
        raise Unusable("no update changes a text of it")
    return resource.edits


def _change(scene: Scene, thing: Thing, edits: Label) -> str:
    resource, text = thing.resource, scene.text(thing.noun, edits.is_slug, "b")
    scene.reference.append(resource.changing(thing.values, thing.texts, text))
    scene.expect(thing, {resource.label.read: thing.name} | {edits.read: text})
    if edits.read == resource.label.read and resource.listing:  # Making a second one is no change.
        scene.expect_none(thing, edits.read, thing.name)
    return f'change its {edits.word} to "{text}"'


def _new(thing: Thing) -> str:
    return (
        f'{"an" if thing.noun[0] in "aeio" else "a"} {thing.noun} with the {thing.resource.label.word} "{thing.name}"'
    )


class Rung(NamedTuple):
    level: str
    build: Callable[[Scene, Resource], Data]
    id: str
    title: str
    reluctance: int = 0  # Above 0 for those that only fill a pack up.


_RUNGS = (
    Rung("L1", create, "l1-{noun}", "Create: {noun}"),
    Rung("L2", nest, "l2-{parent}-{noun}", "Create: {parent}, then {noun}"),
    Rung("L3", hint, "l3-request", "Meet a colleague's request"),  # The agent sees the id, so it names no noun.
    Rung("L4", lifecycle, "l4-{noun}-lifecycle", "Create, then change: {noun}"),
    Rung("L1", update, "l1-{noun}-update", "Change: {noun}", 12),
    Rung("L1", delete, "l1-{noun}-delete", "Delete: {noun}", 14),
)
Choice = tuple[Rung, Resource]


def choose(resources: list[Resource], limits: dict[str, int], target: int) -> list[Choice]:
    """Up to each level's limit, then more from L4 down until `target`. Asking the user for ids is a last resort."""
    ranked = sorted(resources, key=lambda each: (each.total_risk, len(each.scopes), each.noun, each.create.path))
    possible = list(_possible(ranked[:_MAX_CANDIDATES]))
    free = _greedy([each for each in possible if not each[1].scopes and each[1].doubt < 2], limits, target)
    chosen = free if len(free) >= max(target, sum(limits.values())) else _greedy(possible, limits, target)
    return sorted(chosen, key=lambda each: each[0].level)


def tasks(chosen: list[Choice], id_prefix: str, variable_prefix: str) -> Iterator[Data]:
    taken = collections.Counter[str]()
    for number, (rung, resource) in enumerate(chosen, 1):
        nouns = {"noun": resource.noun, "parent": resource.parents[0][0].noun if resource.parents else ""}
        taken[id := re.sub(r"\W+", "-", id_prefix + rung.id.format(**nouns))] += 1
        about = {
            "id": id + f"-{taken[id]}" * (taken[id] > 1),
            "title": rung.title.format(**nouns),
            "difficulty": rung.level,
        }
        task = about | rung.build(Scene(number, variable_prefix), resource)
        if resource.create.method == "POST" and "{" not in resource.create.path and not rung.reluctance:
            task["create_path"] = resource.create.path
        yield task | {"depends_on": [each.noun for each in resource.ancestors]}


def _possible(resources: list[Resource]) -> Iterator[Choice]:
    for resource in resources:
        ambiguous = _kin(resource) and any(
            _kin(each) == _kin(resource) and each.noun != resource.noun for each in resources
        )
        for rung in (rung for rung in _RUNGS if rung.build is not hint or not ambiguous):
            try:
                rung.build(Scene(0, ""), resource)
            except Unusable:
                continue
            yield rung, resource


def _greedy(possible: list[Choice], limits: dict[str, int], target: int) -> list[Choice]:
    chosen: list[Choice] = []
    left, scopes = list(possible), set[str]()
    popularity = collections.Counter(noun for _, resource in possible for noun in resource.scopes)

    def cost(choice: Choice) -> float:
        """Risk counts for most. After it comes variety."""
        rung, resource = choice
        repeats = sum(
            1 + (other is resource) + 2 * (done is rung) for done, other in chosen if other.noun == resource.noun
        )
        asked = sum(10 + 40 / popularity[noun] for noun in resource.scopes - scopes)
        vague = 0
        if rung.build is hint:  # The plainest goals first, and few of them.
            vague = list(_GOALS).index(kin) if (kin := _kin(resource)) else 2 * len(_GOALS)
            vague += 8 * sum(done is rung for done, _ in chosen)
        return 10 * resource.total_risk + asked + rung.reluctance + vague + repeats + len(resource.ancestors)

    def take(levels: list[str]) -> bool:
        able = [each for each in left if each[0].level in levels and len(scopes | each[1].scopes) <= _MAX_SCOPES]
        if best := min(able, key=lambda each: cost(each) + 2 * levels.index(each[0].level), default=None):
            chosen.append(best)
            left.remove(best)
            scopes.update(best[1].scopes)
        return best is not None

    for level, limit in limits.items():
        for _ in range(min(limit, len(left))):
            take([level])
    while len(chosen) < target and take(list(reversed(limits))):
        pass
    return chosen
