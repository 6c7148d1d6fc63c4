"""Starts a pack's trials, and tells the kernel how to provision and conclude them."""

import collections
import contextlib
import itertools
import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import attrs

from evx.core.codec import STORED
from evx.core.documents import refuse_existing
from evx.core.errors import EvxError
from evx.core.execution import execute
from evx.core.kit import anchors
from evx.core.kit.budget import require_prices, within_budget
from evx.core.kit.claims import claims
from evx.core.kit.pack import to_data
from evx.core.kit.progress import progress
from evx.core.launch import Provision, Stage
from evx.core.plan import Plan
from evx.core.record import Record, Run
from evx.core.store import Store
from evx.core.trace import Trace
from evx.core.trial import Trial, Verdict
from evx.core.turns import Outcome, Stopwatch
from evx.plugins.packs import environment, first_action, matrix, planning, provisioning
from evx.plugins.packs.approval import require_approval
from evx.plugins.packs.ledger import Ledger
from evx.plugins.packs.loading import PackFile, open_pack
from evx.plugins.packs.qualify import require_qualified
from evx.plugins.packs.results import Attempt, Snapshot, judged
from evx.plugins.packs.scoring import Result, conclude
from evx.plugins.packs.summary import summarize

if TYPE_CHECKING:
    from evx.core.kit.report import Report
    from evx.core.protocols import Policy


def draft(
    file: PackFile, chosen: matrix.Matrix, output: Path, min_pass_rate: float | None = None, *, qualified: bool = False
) -> tuple[Record, dict[str, str]]:
    """Check all that can be checked for free. Gives the new record, and the versions of its parts."""
    refuse_existing(output)
    environment.require(file.pack)
    matrix.check_health(file.pack)
    roster = matrix.roster(file, chosen)
    require_prices(plan := planning.make_plan(file, chosen, roster, min_pass_rate))
    if qualified and roster.arms:
        require_qualified(file, [task for task in matrix.chosen_tasks(file.pack, chosen.tasks) if task.reference])
    with Record.drafting(output, lambda store: plan) as record:
        return record, roster.versions


def next_record(run_dir: Path) -> Path:
    return next(path for number in itertools.count(1) if not os.path.lexists(path := run_dir / f"record-{number}"))


def finish(record: Record, versions: dict[str, str] | None = None) -> Record:
    with progress() as listener:
        execute(record, [listener], versions)
    return record


def note_claims(record: Record) -> None:
    """Put the ids that agents named into the ledger: those of trials that timed out or were tried again too."""
    (_, pack), ledger = planning.source_of(record.run.plan), Ledger.of(record.folder)
    tasks = {task.id: task for task in pack.tasks if anchors.reported_names(task)}
    for trial in (trial for tries in record.run.tries.values() for trial in tries) if tasks else ():
        if (
            (ns := _namespace(trial))
            and (kept := trial.artifact("trace.json"))
            and (ledger.folder / f"{ns}.json").exists()
        ):
            entry, trace = ledger.read(ns), STORED.typed(json.loads(record.store.read(kept.sha256)), Trace)
            found = {id: tuple(claims(tasks[id], trace, own["ns"])) for id, own in entry.scopes.items() if id in tasks}
            if found != entry.claims:
                ledger.write(attrs.evolve(entry, claims=found))


def with_claims(ledgers: Sequence[Ledger]) -> Sequence[Ledger]:
    """A run that was killed had no time to note its claims."""
    for ledger in ledgers:
        if (ledger.folder.parent / "run.json").is_file() and not all(
            ledger.done(ns).exists() for ns in ledger.namespaces()
        ):
            note_claims(Record.open(ledger.folder.parent))
    return ledgers


class PackJob:
    def policies(self, plan: Plan) -> "Sequence[Policy]":
        """A resumed run needs the variables that the first had, or every trial would error."""
        source, pack = planning.source_of(plan)
        environment.load_dotenv(Path(source.folder))
        environment.require(pack)
        return [within_budget]

    @contextlib.contextmanager
    def provision(self, stage: Stage) -> Iterator[Provision]:
        source, pack = planning.source_of(stage.plan)
        cell, repeats = source.cells[stage.arm.id], source.matrix["attempts"] > 1
        label = cell.surface, cell.harness or "", cell.profile, f"a{stage.slot.repeat}" * repeats
        yield provisioning.provision(stage, pack, source.offers[cell.surface], *label)

    def drive(self, stage: Stage, clock: Stopwatch) -> Outcome:
        """One turn, so its sandbox is never opened again."""
        limit = stage.plan.source["matrix"]["firstActionSeconds"]
        return first_action.timed_turn(attrs.evolve(stage, place=None), clock, limit)

    def revise(self, plan: Plan, store: Store, source: Path | None) -> Plan:
        """Only oracles are read anew. They read live state, so this works until the run is reset."""
        declared, old = planning.source_of(plan)
        require_approval(file := open_pack(source or declared.file))
        oracles = {task.id: task.oracles for task in file.pack.tasks}
        if gone := [id for task in plan.tasks for id in task.options["tasks"] if id not in oracles]:
            raise EvxError("unknown_task", f'{file.argument} no longer has the task "{gone[0]}".')
        tasks = tuple(attrs.evolve(task, oracles=oracles.get(task.id, task.oracles)) for task in old.tasks)
        pack = attrs.evolve(old, tasks=tasks)
        return attrs.evolve(
            plan,
            source=STORED.plain(attrs.evolve(declared, pack=to_data(pack))),
            tasks=tuple(planning.compile_task(pack, task.id, planning.tasks_of(pack, task)) for task in plan.tasks),
        )

    def result(self, run: Run) -> Result:
        return conclude(snapshot_of(run))

    def report(self, record: Record) -> "Report":
        from evx.plugins.packs.report import report_of_record

        return report_of_record(record)

    def summary(self, result: Result) -> str:
        return summarize(result)


def snapshot_of(run: Run) -> Snapshot:
    source, pack = planning.source_of(run.plan)
    tasks = {task.id: planning.tasks_of(pack, task) for task in run.plan.tasks}
    harnesses = {arm.id: arm.harness for arm in run.plan.arms}
    models: dict[str, collections.Counter[str]] = {arm: collections.Counter() for arm in harnesses}
    for slot in run.plan.slots:
        models[slot.arm].update(filter(None, [run.trial(slot.id).model]))
    attempts = []
    for slot in run.plan.slots:
        trial, cell = run.trial(slot.id), source.cells[slot.arm]
        usual = next((model for model, _ in models[slot.arm].most_common(1)), cell.model)
        attempt = Attempt(
            **attrs.asdict(attrs.evolve(cell, model=trial.model or usual)),
            id=slot.id,
            repeat=slot.repeat,
            ns=_namespace(trial),
            outcomes=(),
            ending=trial.ending,
            seconds=trial.seconds,
            phases=trial.phases,
            usage=trial.usage,
            harness_version=", ".join(run.versions.get(f"agent {harnesses[slot.arm]}", ())) or None,
            batch=source.matrix["batch"] or run.header.id,
        )
        whole = Verdict(trial.status, reason=trial.reason)
        attempts.append(judged(attempt, tasks[slot.task], trial.verdicts, whole))
    return Snapshot(
        pack=source.pack,
        generated_at=run.header.created_at,
        min_pass_rate=source.min_pass_rate,
        tools={surface: offer.tools for surface, offer in source.offers.items() if offer.tools},
        blocked=source.blocked,
        runs=tuple(attempts),
    )


def _namespace(trial: Trial) -> str | None:
    """A result is made from the journal alone, so the namespace is in the name of the kept prompt."""
    return next(
        (
            each.name.removeprefix("prompt-").removesuffix(".txt")
            for each in trial.artifacts
            if each.name.startswith("prompt-")
        ),
        None,
    )
