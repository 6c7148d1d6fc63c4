"""Starts an experiment, and tells the kernel how to conclude one."""

from pathlib import Path

import attrs

from evx.core.codec import STORED
from evx.core.execution import execute, preflight
from evx.core.kit.progress import progress
from evx.core.plan import Plan
from evx.core.record import Record, Run
from evx.core.store import Store
from evx.plugins.experiments import review
from evx.plugins.experiments.manifest import Manifest, read_manifest
from evx.plugins.experiments.planning import make_plan, with_verifier
from evx.plugins.experiments.result import Result, make_result
from evx.plugins.experiments.summary import summarize


def run_experiment(manifest: Manifest, path: Path, output: Path) -> Result:
    review.review(manifest, path)
    review.review_output(manifest, path, output)
    with Record.drafting(output, lambda store: make_plan(manifest, path, store)) as draft:
        review.review_programs(manifest, path)
        versions = preflight(draft.run.plan)
    with progress() as listener:
        result: Result = execute(draft, [listener], versions)
    return result


class ExperimentJob:
    def policies(self, plan: Plan) -> tuple[()]:
        return ()

    def revise(self, plan: Plan, store: Store, source: Path | None) -> Plan:
        """Only the verifier is read anew. The rest of the manifest describes trials that have already run."""
        path = source or Path(plan.root, plan.source["file"])
        declared = STORED.typed(plan.source["manifest"], Manifest)
        manifest = attrs.evolve(declared, verifier=read_manifest(path).verifier)
        review.review_verifier(manifest, path)
        return with_verifier(plan, manifest, path, store)

    def result(self, run: Run) -> Result:
        return make_result(run)

    def summary(self, result: Result) -> str:
        return summarize(result)
