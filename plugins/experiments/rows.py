"""Trials as a result lists them."""

from typing import Any, Literal

import attrs

from evx.core.record import Run
from evx.core.trace import Usage
from evx.core.trial import Artifact, Ending, Status, Trial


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
    treated: bool | None = None
    artifacts: tuple[Artifact, ...] = ()

    @classmethod
    def of(cls, trial: Trial) -> "Try":
        return cls(**_fields(trial))


@attrs.frozen(kw_only=True)
class TrialRow(Try):
    variant: Literal["baseline", "candidate"]
    task: str = attrs.field(metadata={"id": True})
    pair: int
    earlier_tries: tuple[Try, ...] = ()


def trial_rows(run: Run) -> tuple[TrialRow, ...]:
    return tuple(
        TrialRow(
            **_fields(run.trial(slot.id)),
            variant="baseline" if slot.arm == "baseline" else "candidate",
            task=slot.task,
            pair=index // 2 + 1,
            earlier_tries=tuple(map(Try.of, run.tries.get(slot.id, [])[:-1])),
        )
        for index, slot in enumerate(run.plan.slots)
    )


def _fields(trial: Trial) -> dict[str, Any]:
    shared = {name: getattr(trial, name) for name in attrs.fields_dict(Try) if name not in ("verdict", "metrics")}
    return {**shared, "verdict": trial.status, "metrics": trial.verdicts[0].metrics if trial.verdicts else {}}
