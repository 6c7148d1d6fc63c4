"""From a pack and a matrix to a plan."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import attrs

from evx.core.codec import STORED
from evx.core.kit import anchors, credentials
from evx.core.kit.pack import PACK, Discovery, PackTask, TargetPack, TraceCheck, to_data
from evx.core.plan import Check, Limits, Pin, Plan, Slot, Task
from evx.core.store import sha256_of
from evx.core.surface import Offer
from evx.plugins.packs import environment, scopes
from evx.plugins.packs.approval import own_files
from evx.plugins.packs.loading import PackFile
from evx.plugins.packs.matrix import Matrix, Roster, chosen_tasks
from evx.plugins.packs.results import Blocked, Cell


@attrs.frozen(kw_only=True)
class Source:
    """What a plan keeps of the command that made it."""

    file: str  # What followed `--pack`, as a full path unless the pack ships in a package.
    folder: str  # Where `.env` is.
    pack: dict[str, Any]
    matrix: dict[str, Any]
    cells: dict[str, Cell]
    blocked: tuple[Blocked, ...] = ()
    offers: dict[str, Offer] = attrs.Factory(dict)
    min_pass_rate: float | None = None


def source_of(plan: Plan) -> tuple[Source, TargetPack]:
    source = STORED.typed(plan.source, Source)
    return source, PACK.typed(source.pack, TargetPack)


def make_plan(file: PackFile, matrix: Matrix, roster: Roster, min_pass_rate: float | None) -> Plan:
    pack = file.pack
    groups: dict[str, dict[str, list[PackTask]]] = {}
    for surface in dict.fromkeys(cell.surface for cell in roster.cells.values()):
        tasks = chosen_tasks(pack, matrix.tasks, surface)
        groups[surface] = {task.id: [task] for task in tasks} if matrix.mode == "task" else {f"all-{surface}": tasks}
    compiled = {id: tasks for group in groups.values() for id, tasks in group.items()}
    slots = [
        Slot(id=f"{arm.id}-a{repeat}-{id}", task=id, arm=arm.id, repeat=repeat)
        for repeat in range(1, matrix.attempts + 1)
        for id in compiled
        for arm in roster.arms
        if id in groups[roster.cells[arm.id].surface]
    ]
    source = Source(
        file=file.argument if file.bundled else str(file.path.absolute()),
        folder=str(Path.cwd()),
        pack=to_data(pack),
        matrix=chosen(matrix),
        cells=roster.cells,
        blocked=tuple(roster.blocked),
        offers=roster.offers,
        min_pass_rate=min_pass_rate,
    )
    return Plan(
        name=pack.name,
        job="pack",
        root=str(file.root),
        seed=0,
        limits=Limits(
            timeout_seconds=matrix.timeout_seconds,
            concurrency=matrix.concurrency,
            retries=matrix.retries,
            budget_usd=matrix.budget_usd,
            trials_per_minute=matrix.trials_per_minute,
        ),
        secrets=credentials.secret_names(pack),
        source=STORED.plain(source),
        tasks=tuple(compile_task(pack, id, tasks) for id, tasks in compiled.items()),
        arms=tuple(roster.arms),
        pins=tuple(Pin(path=name, sha256=sha256_of(file.root / name), role="agent") for name in own_files(file)),
        slots=tuple(slots),
    )


def chosen(matrix: Matrix) -> dict[str, Any]:
    return {key: list(value) if isinstance(value, tuple) else value for key, value in STORED.plain(matrix).items()}


def compile_task(pack: TargetPack, id: str, tasks: Sequence[PackTask]) -> Task:
    """One prompt's worth of tasks. The real prompt needs a namespace, so it is written when a trial is provisioned."""
    prompt = "\n\n".join(task.prompt for task in tasks)
    return Task(id=id, prompt=prompt, checks=checks(pack, tasks), options={"tasks": [task.id for task in tasks]})


def checks(pack: TargetPack, tasks: Sequence[PackTask]) -> tuple[Check, ...]:
    secrets = list(credentials.secret_names(pack))
    conduct = {
        "product": pack.product,
        "surfaces": to_data(pack.surfaces.declared),
        "variables": [*environment.address_variables(pack), *secrets],
        "graphql": pack.api_style == "graphql",
        "creates": any(map(anchors.creates, tasks)),
    }
    process = {
        "discovery": to_data(pack.discovery or Discovery()),
        "connection": to_data(pack.connection),
        "trace": {task.id: to_data(_trace_checks(task)) for task in tasks},
    }
    return (
        *(scopes.readback(pack, task) for task in tasks),
        Check(name="surface", verifier="surface", options=conduct),
        Check(name="process", verifier="process", options=conduct | process),
        *(check for task in tasks if task.judge for check in task.judge.checks(task.prompt, None, f"judge:{task.id}:")),
    )


def tasks_of(pack: TargetPack, task: Task) -> list[PackTask]:
    wanted = set(task.options["tasks"])
    return [each for each in pack.tasks if each.id in wanted]


def _trace_checks(task: PackTask) -> Sequence[TraceCheck]:
    return task.trace or ([TraceCheck(method="POST", path=task.create_path)] if task.create_path else [])
