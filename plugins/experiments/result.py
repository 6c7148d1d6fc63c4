"""The result: what `result.json` says of a run."""

import collections
from collections.abc import Iterable, Sequence
from typing import Any, Literal

import attrs

from evx.core.codec import STORED
from evx.core.record import Citation, Run
from evx.core.trace import Usage
from evx.core.trial import Artifact, Ending, Status, Trial
from evx.plugins.experiments.manifest import Manifest
from evx.plugins.experiments.planning import VARIANTS
from evx.plugins.statistics.paired import Comparison, compare


@attrs.frozen(kw_only=True)
class Try:
    id: str
    verdict: Status
    reason: str
    metrics: dict[str, Any] = attrs.Factory(dict)
    ending: Ending
    attempt: int
    exit_code: int | None = None
    started_at: str | None = None
    seconds: float | None = None
    model: str | None = None
    usage: Usage = Usage()
    artifacts: tuple[Artifact, ...] = ()


@attrs.frozen(kw_only=True)
class TrialRow(Try):
    variant: Literal["baseline", "candidate"]
    pair: int
    earlier_tries: tuple[Try, ...] = ()


@attrs.frozen(kw_only=True)
class Totals:
    passed: int
    failed: int
    errored: int
    skipped: int
    usage: Usage  # Of every try. A figure that one of them lacks is null.


@attrs.frozen(kw_only=True)
class Result:
    schema: Literal["evx.result/v1"] = "evx.result/v1"
    run_id: str
    created_at: str
    plan_digest: str
    cites: Citation | None = None
    scripted: bool
    comparison: Comparison
    variants: dict[str, Totals]
    versions: dict[str, tuple[str, ...]]
    manifest: Manifest
    controls: tuple[Try, ...]
    trials: tuple[TrialRow, ...]


def make_result(run: Run) -> Result:
    manifest = STORED.typed(run.plan.source["manifest"], Manifest)
    rows = tuple(
        TrialRow(
            **_fields(run.trial(slot.id)),
            variant="baseline" if slot.arm == "baseline" else "candidate",
            pair=slot.repeat,
            earlier_tries=tuple(Try(**_fields(trial)) for trial in run.tries.get(slot.id, [])[:-1]),
        )
        for slot in run.plan.slots
    )
    return Result(
        run_id=run.header.id,
        created_at=run.header.created_at,
        plan_digest=run.header.plan_digest,
        cites=run.header.cites,
        scripted=manifest.agent.scripted,
        comparison=comparison_of(rows, manifest),
        variants=totals_of(rows),
        versions={part: tuple(versions) for part, versions in run.versions.items()},
        manifest=manifest,
        controls=tuple(Try(**_fields(trial)) for trial in run.controls.values()),
        trials=rows,
    )


def comparison_of(rows: Iterable[TrialRow], manifest: Manifest) -> Comparison:
    measured = (Status.PASSED, Status.FAILED)
    passed = {(row.pair, row.variant): row.verdict is Status.PASSED for row in rows if row.verdict in measured}
    pairs = [
        (passed[pair, "baseline"], passed[pair, "candidate"])
        for pair in range(1, manifest.repetitions + 1)
        if (pair, "baseline") in passed and (pair, "candidate") in passed
    ]
    return compare(pairs, manifest.repetitions)


def totals_of(rows: Sequence[TrialRow]) -> dict[str, Totals]:
    totals = {}
    for name in VARIANTS:
        own = [row for row in rows if row.variant == name]
        counts = collections.Counter(row.verdict for row in own)
        tries = [each for row in own for each in (*row.earlier_tries, row) if each.ending is not Ending.NOT_STARTED]
        usage = Usage.total(each.usage for each in tries)
        totals[name] = Totals(**{status.value: counts[status] for status in Status}, usage=usage)
    return totals


def _fields(trial: Trial) -> dict[str, Any]:
    shared = {name: getattr(trial, name) for name in attrs.fields_dict(Try) if name not in ("verdict", "metrics")}
    return {**shared, "verdict": trial.status, "metrics": trial.verdicts[0].metrics if trial.verdicts else {}}
