"""The result: what `result.json` says of a run."""

from typing import Literal

import attrs

from evx.core.codec import STORED
from evx.core.plan import Plan
from evx.core.record import Citation, Run
from evx.plugins.experiments.analysis import Analysis, analyse
from evx.plugins.experiments.manifest import Manifest
from evx.plugins.experiments.rows import TrialRow, Try, trial_rows


@attrs.frozen(kw_only=True)
class Result(Analysis):
    schema: Literal["evx.result/v1"] = "evx.result/v1"
    run_id: str
    created_at: str
    plan_digest: str
    cites: Citation | None = None
    scripted: bool
    budget_usd: float | None = None
    versions: dict[str, tuple[str, ...]]
    manifest: Manifest
    controls: tuple[Try, ...]
    trials: tuple[TrialRow, ...]


def manifest_of(plan: Plan) -> Manifest:
    return STORED.typed(plan.source["manifest"], Manifest)


def make_result(run: Run) -> Result:
    manifest, rows = manifest_of(run.plan), trial_rows(run)
    return Result(
        **attrs.asdict(analyse(rows, [task.id for task in run.plan.tasks], manifest), recurse=False),
        run_id=run.header.id,
        created_at=run.header.created_at,
        plan_digest=run.header.plan_digest,
        cites=run.header.cites,
        scripted=manifest.scripted,
        budget_usd=run.plan.limits.budget_usd,
        versions={part: tuple(versions) for part, versions in run.versions.items()},
        manifest=manifest,
        controls=tuple(map(Try.of, run.controls.values())),
        trials=rows,
    )
