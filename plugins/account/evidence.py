"""A run as it leaves for the account: its declaration and result, redacted, and the files that the result names."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import attrs

from evx.core import registry
from evx.core.codec import STORED
from evx.core.kit.redaction import Redaction
from evx.core.record import Record
from evx.plugins.account.traces import Listed, is_stream


@attrs.frozen(kw_only=True)
class Evidence:
    kind: str  # The name of its job.
    run_id: str
    plan_digest: str
    declaration: object
    result: object
    listed: list[Listed]
    folder: Path | None  # None for a result from standard input.
    redaction: Redaction

    @classmethod
    def of_record(cls, record: Record, result: Any = None) -> "Evidence":
        run = record.run
        result = result or registry.get("job", run.plan.job).result(run)
        latest = [tries[-1] for slot in run.plan.slots if (tries := run.tries.get(slot.id))]
        earlier = [trial for slot in run.plan.slots for trial in run.tries.get(slot.id, [])[:-1]]
        return cls(
            kind=run.plan.job,
            run_id=run.header.id,
            plan_digest=run.header.plan_digest,
            declaration=declaration_of(record),
            result=result,
            listed=files_of([*run.controls.values(), *latest, *earlier]),
            folder=record.folder,
            redaction=Redaction.of(record.folder),
        )

    def result_body(self) -> dict[str, object]:
        """An experiment's result names its own files. The service is told those of any other run."""
        body = {"result": STORED.plain(self.redaction.document(self.result))}
        if self.kind != "experiment":
            body["files"] = [
                {"trial": trial, "name": each.name, "sha256": each.sha256, "bytes": each.bytes}
                for trial, each in self.listed
                if is_stream(each)
            ]
        return body


def files_of(trials: Iterable[Any]) -> list[Listed]:
    return [(trial.id, artifact) for trial in trials for artifact in trial.artifacts]


def declaration_of(record: Record) -> object:
    """An experiment's manifest, or an outline of any other plan."""
    if (plan := record.run.plan).job == "experiment":
        return plan.source["manifest"]
    return {
        "name": plan.name,
        "tasks": [task.id for task in plan.tasks],
        "arms": [{"id": arm.id, "harness": arm.harness, "model": arm.model} for arm in plan.arms],
        "trials": len(plan.slots),
    }
