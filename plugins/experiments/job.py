"""Starts an experiment, and tells the kernel how to provision and conclude one."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import attrs

from evx.core.execution import execute, preflight
from evx.core.kit.budget import within_budget
from evx.core.kit.progress import progress
from evx.core.launch import Provision, Stage
from evx.core.plan import Plan
from evx.core.record import Record, Run
from evx.core.store import Store
from evx.plugins.experiments import review, treatment
from evx.plugins.experiments.manifest import Manifest
from evx.plugins.experiments.planning import make_plan
from evx.plugins.experiments.result import Result, make_result, manifest_of
from evx.plugins.experiments.stopping import Stopping
from evx.plugins.experiments.summary import summarize
from evx.plugins.experiments.workload import Workload
from evx.plugins.sandboxes import equipment

if TYPE_CHECKING:
    from evx.core.kit.report import Report
    from evx.core.protocols import Policy


def count_tasks(manifest: Manifest, path: Path) -> int:
    """For a pack, this also checks that the manifest fits it."""
    return _workload(manifest.pack is not None).count_tasks(manifest, path)


def run_experiment(
    manifest: Manifest, path: Path, output: Path, declare: Callable[[Record], None] | None = None
) -> Result:
    review.review(manifest, path)
    review.review_output(manifest, path, output)
    workload, versions = _workload(manifest.pack is not None), dict[str, str]()

    def planned(store: Store) -> Plan:
        plan = make_plan(manifest, path, store)
        versions.update(preflight(plan))
        plan = workload.complete(plan, manifest, path, store)
        return attrs.evolve(plan, treatment=treatment.phrases(plan, store))

    with Record.drafting(output, planned) as record:
        if declare:
            declare(record)
    with progress() as listener:
        result: Result = execute(record, [listener], versions)
    workload.clean_up(record, whole=result.comparison.status != "incomplete")
    return result


class ExperimentJob:
    def examine(self, plan: Plan) -> None:
        review.review_programs(manifest_of(plan), Path(plan.root, plan.source["manifestFile"]))
        for arm in plan.arms:
            equipment.servers(arm, plan.root)

    def policies(self, plan: Plan) -> list[Policy]:
        rule = (manifest := manifest_of(plan)).rule
        _workload(manifest.pack is not None).prepare(plan)
        return [Stopping(plan, rule), within_budget] if rule.interval == "sequential" else [within_budget]

    @contextlib.contextmanager
    def provision(self, stage: Stage) -> Iterator[Provision]:
        provision = _workload(stage.arm.surface is not None).provision(stage)
        yield equipment.equipped(provision, stage.arm, stage.plan.root)

    def revise(self, plan: Plan, store: Store, source: Path | None) -> Plan:
        return _workload(manifest_of(plan).pack is not None).revise(plan, store, source)

    def result(self, run: Run) -> Result:
        return make_result(run)

    def report(self, record: Record) -> Report:
        from evx.plugins.experiments.reporting import report_of_run

        return report_of_run(record.run)

    def summary(self, result: Result) -> str:
        return summarize(result)


def _workload(from_pack: bool) -> Workload:
    if not from_pack:
        return Workload()
    from evx.plugins.experiments.packs import PackWorkload  # Packs take long to import.

    return PackWorkload()
