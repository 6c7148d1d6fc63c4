"""Starts an experiment, and tells the kernel how to provision and conclude one."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import attrs

from evx.core.errors import EvxError
from evx.core.execution import execute, preflight
from evx.core.kit.budget import within_budget
from evx.core.kit.progress import progress
from evx.core.launch import Provision, Stage
from evx.core.plan import Plan
from evx.core.record import Record, Run
from evx.core.store import Store
from evx.plugins.experiments import equipment, review
from evx.plugins.experiments.manifest import Manifest, read_manifest
from evx.plugins.experiments.planning import make_plan, with_verifiers
from evx.plugins.experiments.result import Result, make_result, manifest_of
from evx.plugins.experiments.stopping import Stopping
from evx.plugins.experiments.summary import summarize

if TYPE_CHECKING:
    from evx.core.protocols import Policy


def run_experiment(manifest: Manifest, path: Path, output: Path) -> Result:
    review.review(manifest, path)
    review.review_output(manifest, path, output)
    with Record.drafting(output, lambda store: make_plan(manifest, path, store)) as draft:
        review.review_programs(manifest, path)
        versions = preflight(draft.run.plan)
        for arm in draft.run.plan.arms:
            equipment.servers(arm, draft.run.plan.root)
    with progress() as listener:
        result: Result = execute(draft, [listener], versions)
    return result


class ExperimentJob:
    def policies(self, plan: Plan) -> list[Policy]:
        rule = manifest_of(plan).rule
        return [Stopping(plan, rule), within_budget] if rule.interval == "sequential" else [within_budget]

    @contextlib.contextmanager
    def provision(self, stage: Stage) -> Iterator[Provision]:
        yield equipment.equipped(stage.provision, stage.arm, stage.plan.root)

    def revise(self, plan: Plan, store: Store, source: Path | None) -> Plan:
        """Only the verifiers are read anew. The rest of the manifest describes trials that have already run."""
        path = source or Path(plan.root, plan.source["file"])
        old, new = manifest_of(plan), read_manifest(path)
        verifiers = {task.id: task.verifier for task in new.keyed_tasks.values()}
        if gone := [task.id for task in plan.tasks if task.id not in verifiers]:
            raise EvxError("unknown_task", f'{path} no longer has the task "{gone[0]}".')
        tasks = tuple(attrs.evolve(task, verifier=verifiers[task.id]) for task in old.keyed_tasks.values())
        manifest = attrs.evolve(old, verifier=new.verifier, task=old.task and tasks[0], tasks=old.tasks and tasks)
        review.review_verifiers(manifest, path)
        return with_verifiers(plan, manifest, path, store)

    def result(self, run: Run) -> Result:
        return make_result(run)

    def summary(self, result: Result) -> str:
        return summarize(result)
