"""Where an experiment's tasks and checks come from. By default, the manifest lists them."""

from pathlib import Path

import attrs

from evx.core.errors import EvxError
from evx.core.launch import Provision, Stage
from evx.core.plan import Plan
from evx.core.record import Record
from evx.core.store import Store
from evx.plugins.experiments import review
from evx.plugins.experiments.manifest import Manifest, read_manifest
from evx.plugins.experiments.planning import with_verifiers
from evx.plugins.experiments.result import manifest_of


class Workload:
    def count_tasks(self, manifest: Manifest, path: Path) -> int:
        return len(manifest.keyed_tasks)

    def complete(self, plan: Plan, manifest: Manifest, path: Path, store: Store) -> Plan:
        """Add what `make_plan` leaves out."""
        return with_verifiers(plan, manifest, path, store)

    def prepare(self, plan: Plan) -> None:
        """Before each sitting. Listed tasks need nothing."""

    def provision(self, stage: Stage) -> Provision:
        return stage.provision

    def clean_up(self, record: Record, *, whole: bool) -> None:
        """After the run. Listed tasks leave nothing outside their workspace that evx knows of."""

    def revise(self, plan: Plan, store: Store, source: Path | None) -> Plan:
        """Only the verifiers are read anew. The rest of the manifest describes trials that have already run."""
        path = source or Path(plan.root, plan.source["manifestFile"])
        if not source and not path.is_file():
            raise EvxError("file_unreadable", f"The run's manifest, {path}, is gone.", fix="Name it with --manifest.")
        old, new = manifest_of(plan), read_manifest(path)
        verifiers = {task.id: task.verifier for task in new.keyed_tasks.values()}
        if gone := [task.id for task in plan.tasks if task.id not in verifiers]:
            raise EvxError("unknown_task", f'{path} no longer has the task "{gone[0]}".')
        tasks = tuple(attrs.evolve(task, verifier=verifiers[task.id]) for task in old.keyed_tasks.values())
        manifest = attrs.evolve(old, verifier=new.verifier, task=old.task and tasks[0], tasks=old.tasks and tasks)
        review.review_verifiers(manifest, path)
        return with_verifiers(plan, manifest, path, store)
