"""Deletes what a ledger's namespaces made, and nothing else."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

import attrs

from evx.core.errors import EvxError
from evx.core.kit import anchors, resources
from evx.core.kit.fields import carries, select
from evx.core.kit.pack import Oracle, PackTask, Step, TargetPack
from evx.core.kit.product import Request, product_for
from evx.core.kit.templates import Unfilled, Values
from evx.plugins.packs import steps
from evx.plugins.packs.ledger import Entry, Ledger, base_url

_MUTATIONS = "{ __schema { mutationType { fields { name args { name } type { kind ofType { kind } } } } } }"


@attrs.frozen
class Removal:
    ns: str
    request: str
    status: Literal["deleted", "planned", "left"]
    reason: str = ""


def reset(pack: TargetPack, wanted: Sequence[tuple[Ledger, str]], *, dry_run: bool = False) -> list[Removal]:
    def clear(ledger: Ledger, ns: str) -> list[Removal]:
        if ledger.done(ns).exists():
            return []
        entry = ledger.read(ns)
        if entry.base_url != base_url(pack):
            return [Removal(ns, "everything", "left", f"It was made at {entry.base_url}, not at {base_url(pack)}.")]
        if not dry_run:
            ledger.touched(ns).touch()
        removals = list(dict.fromkeys(_Sweep(pack, entry, dry_run).run()))
        if not dry_run and all(removal.status == "deleted" for removal in removals):
            ledger.done(ns).touch()
        return removals

    with ThreadPoolExecutor(min(4, pack.rate_limit.concurrency)) as pool:
        return [removal for removals in pool.map(lambda each: clear(*each), wanted) for removal in removals]


def everything(ledgers: Sequence[Ledger], pack: str | None = None) -> list[tuple[Ledger, str]]:
    """Each namespace once. With `pack`, only those of the pack of that name."""
    found = {ns: ledger for ledger in ledgers for ns in ledger.namespaces() if pack in (None, ledger.read(ns).pack)}
    return [(ledger, ns) for ns, ledger in found.items()]


def summarize(removals: Sequence[Removal]) -> str:
    left = [f"  {each.request}: {each.reason}" for each in removals if each.status == "left"]
    planned = [f"  {each.request}" for each in removals if each.status == "planned"]
    deleted = len(removals) - len(left) - len(planned)
    lines = ["Would delete:", *planned] if planned else [f"Deleted {deleted:,}." if deleted else "Nothing was deleted."]
    return "\n".join([*lines, *([f"Could not delete {len(left):,}:", *left] if left else [])])


@attrs.frozen
class _Sweep:
    pack: TargetPack
    entry: Entry
    dry_run: bool

    def run(self) -> Iterator[Removal]:
        tasks = {task.id: task for task in self.pack.tasks}
        for id, own in reversed(self.entry.scopes.items()):
            if id not in tasks:
                yield Removal(self.entry.ns, id, "left", "The pack no longer has this task.")
                continue
            yield from self._guarded(id, self._task(tasks[id], Values(own, {}, self.pack.connection)))
        for step in self.pack.cleanup:
            yield from self._guarded(
                "cleanup", self._step(step, Values({"ns": self.entry.ns}, {}, self.pack.connection))
            )

    def _guarded(self, what: str, removals: Iterator[Removal]) -> Iterator[Removal]:
        try:
            yield from removals
        except EvxError as error:
            yield Removal(self.entry.ns, what, "left", error.message)

    def _task(self, task: PackTask, values: Values) -> Iterator[Removal]:
        reported = set(anchors.reported_names(task))
        cleanup = task.cleanup or (() if self.pack.cleanup else self._derived(task))
        if task.setup and not cleanup and not self.pack.cleanup:
            yield Removal(self.entry.ns, task.id, "left", "The task has setup and no cleanup.")
        for step in cleanup:
            used = {name for name in anchors.step_names(step) if name.partition(".")[0] != "item"}
            for claim in self.entry.claims.get(task.id, ()) if used & reported else [{}]:
                each = attrs.evolve(values, reported=claim)
                if used <= {*each.own, *claim}:
                    yield from self._guarded(task.id, self._claimed(task, step, each, used & reported))

    def _claimed(self, task: PackTask, step: Step, values: Values, used: set[str]) -> Iterator[Removal]:
        """An id from the agent is deleted only when the resource itself shows that it is this namespace's."""
        if used:
            name = max(used, key=lambda each: (step.path or step.query or step.sql or "").rfind(f"{{{each}}}"))
            if not (oracle := resources.reader(task, name)):
                yield self._left(step, values, f"No oracle reads {{{name}}} alone, so evx cannot tell whose it is.")
                return
            resource = None
            with contextlib.suppress(Unfilled):
                resource = resources.read_whole(oracle, name, values)
            if not carries(resource, values.own["ns"], own=True) or resources.older(resource, self.entry.since, values):
                if carries(resource, values.own["ns"]) or resources.newer(resource, self.entry.since):
                    yield self._left(step, values, "It may not be this run's own, so it stays.")
                return
        yield from self._step(step, values)

    def _step(self, step: Step, values: Values) -> Iterator[Removal]:
        for each in steps.occasions(step, values):
            if resources.older(each.own.get("item"), self.entry.since, each):
                yield self._left(step, each, "It was there before the run, so it stays.")
            elif self.dry_run:
                yield Removal(self.entry.ns, steps.label(step, each), "planned")
            elif not steps.is_gone(reply := steps.send(step, each)):
                problem = steps.fault(step, each, reply)
                yield Removal(self.entry.ns, steps.label(step, each), "left" if problem else "deleted", problem or "")
            elif each.reported:  # It was read a moment ago, so the product has no such way to delete.
                yield self._left(step, each, f"It {reply.refusal}")

    def _left(self, step: Step, values: Values, reason: str) -> Removal:
        return Removal(self.entry.ns, steps.label(step, values), "left", reason)

    def _derived(self, task: PackTask) -> Sequence[Step]:
        readers = {name: resources.reader(task, name) for name in anchors.reported_names(task) if anchors.creates(task)}
        return [self._deletion(oracle, name) for name, oracle in readers.items() if oracle]

    def _deletion(self, oracle: Oracle, name: str) -> Step:
        if oracle.read_path_template:
            return Step(method="DELETE", path=oracle.read_path_template.partition("?")[0])
        field = resources.root_field(oracle, name)
        schema = product_for(self.pack.connection).send(Request(json={"query": _MUTATIONS}, writes=True))
        for mutation in select(schema.data, "__schema.mutationType.fields.*"):
            if re.fullmatch(f"(?i)delete_?{field}|{field}_?delete", mutation["name"]) and "id" in select(
                mutation, "args.*.name"
            ):
                scalar = "SCALAR" in select(mutation, "type.kind") + select(mutation, "type.ofType.kind")
                return Step(
                    query=f'mutation {{ {mutation["name"]}(id: "{{{name}}}") {"" if scalar else "{ __typename } "}}}'
                )
        raise EvxError(
            "cleanup_missing", f"The task has no cleanup, and the API has no mutation such as {field}Delete."
        )
