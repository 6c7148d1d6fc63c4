"""Two runs as cells, and what else differs between them."""

import collections
from collections.abc import Iterator

import attrs

from evx.core.errors import EvxError
from evx.core.plan import Plan, Task
from evx.core.record import Run
from evx.core.text import clip
from evx.core.trial import Ending, Status
from evx.plugins.diffs.judgement import Cell, Diff, decide, refuse_changes
from evx.plugins.statistics.drops import Rate

_ARM_KEYS = ("harness", "model", "effort", "surface", "sandbox", "write", "scripted")
_ARM_FILES = ("argv", "overlay", "pages", "options")


def diff_runs(base: Run, head: Run, margin: float | None, *, allow_changes: bool) -> Diff:
    if base.plan.job != head.plan.job:
        raise EvxError("runs_differ", f"BASE is a run of kind {base.plan.job}, and HEAD of kind {head.plan.job}.")
    changes = list(_yardsticks(base.plan, head.plan))
    refuse_changes(changes, allowed=allow_changes)
    found = decide(cells(base), cells(head), margin, [*changes[:10], *_circumstances(base, head)])
    return attrs.evolve(found, scripted=any(arm.scripted for run in (base, head) for arm in run.plan.arms))


def cells(run: Run) -> dict[str, Cell]:
    """One for each arm."""
    tasks: dict[str, dict[str, Rate]] = {arm.id: {} for arm in run.plan.arms}
    missing: dict[str, list[str]] = collections.defaultdict(list)
    for slot in run.plan.slots:
        trial = run.trial(slot.id)
        if trial.status in (Status.PASSED, Status.FAILED):
            passed, trials = tasks[slot.arm].get(slot.task, (0, 0))
            tasks[slot.arm][slot.task] = Rate(passed + (trial.status is Status.PASSED), trials + 1)
        elif trial.ending not in (Ending.UNNEEDED, Ending.DECLINED):
            missing[slot.arm].append(trial.reason)
    gaps = {arm: f"{len(reasons):,} errored or skipped. {clip(reasons[0], 200)}" for arm, reasons in missing.items()}
    return {arm: Cell(tasks=own, missing=gaps.get(arm)) for arm, own in tasks.items()}


def _yardsticks(base: Plan, head: Plan) -> Iterator[str]:
    """Changes to what is asked and to how it is checked."""
    later = {task.id: task for task in head.tasks}
    for task in base.tasks:
        if task.id in later and task.prompt != later[task.id].prompt:
            yield f'The prompt of the task "{task.id}" differs.'
        if task.id in later and _checks(task) != _checks(later[task.id]):
            yield f'The verifier of the task "{task.id}" differs.'
    # An identity starts with the digest of the configuration, which may be the very thing under test.
    before, after = ({slot.id: (slot.identity or "").partition("-")[2] for slot in plan.slots} for plan in (base, head))
    edited = {slot.task: None for slot in base.slots if after.get(slot.id, before[slot.id]) != before[slot.id]}
    yield from (f'The eval "{id}" differs.' for id in edited)
    yield from (f"The verifier's file {path} differs." for path in _edited(base, head, "check"))


def _edited(base: Plan, head: Plan, role: str) -> list[str]:
    before, after = ({pin.path: pin.sha256 for pin in plan.pins if pin.role == role} for plan in (base, head))
    return [path for path in before if after.get(path, before[path]) != before[path]]


def _checks(task: Task) -> list[object]:
    return [(check.verifier, check.options | {"timeoutSeconds": None}) for check in task.checks]


def _circumstances(base: Run, head: Run) -> Iterator[str]:
    """Changes that may be the very thing under test."""
    files = {task.id: task.files for task in base.plan.tasks}
    if added := [task.id for task in head.plan.tasks if task.id not in files]:
        yield f"Tasks that only HEAD has are not compared: {', '.join(added[:10])}."
    frozen = not any(slot.identity for slot in head.plan.slots)  # A run does not freeze the files of what it carries.
    if moved := [task.id for task in head.plan.tasks if frozen and files.get(task.id, task.files) != task.files]:
        yield f"The starting files differ in: {', '.join(moved[:10])}."
    arms = {arm.id: arm for arm in base.plan.arms}
    for arm in head.plan.arms:
        for key in _ARM_KEYS if arm.id in arms else ():
            if getattr(arms[arm.id], key) != getattr(arm, key):
                yield f"In {arm.id}, {key} went from {getattr(arms[arm.id], key)} to {getattr(arm, key)}."
        for key in _ARM_FILES if arm.id in arms and frozen else ():
            if getattr(arms[arm.id], key) != getattr(arm, key):
                yield f"In {arm.id}, the {key} changed."
    yield from (f"The agent's file {path} differs." for path in _edited(base.plan, head.plan, "agent"))
    if base.plan.limits.timeout_seconds != head.plan.limits.timeout_seconds:
        yield f"The timeout went from {base.plan.limits.timeout_seconds:g} s to {head.plan.limits.timeout_seconds:g} s."
    for part, versions in head.versions.items():
        if part.startswith("agent ") and base.versions.get(part, versions) != versions:
            yield f"The {part} went from {base.versions[part][-1]} to {versions[-1]}."
    for name, run in (("BASE", base), ("HEAD", head)):
        if any(tries[-1].ending is Ending.UNNEEDED for tries in run.tries.values()):
            yield f"{name} stopped early on its own results, so its rates are biased. Gate on fixed designs."
