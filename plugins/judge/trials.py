"""The trials of a run as samples. They leave the record, so they are redacted."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from evx.core.errors import EvxError
from evx.core.kit.redaction import Redaction
from evx.core.record import Record


def samples(path: str) -> Iterator[tuple[float, dict[str, Any], str | None]]:
    """For each slot: the share of the run that is read, its sample, and why it has no trace if it has none."""
    record = Record.open(Path(path))
    plan, redaction = record.run.plan, Redaction.of(record.folder)
    prompts = {task.id: task.prompt for task in plan.tasks}
    for number, slot in enumerate(plan.slots, 1):
        trial, problem = record.run.trial(slot.id), None
        sample: dict[str, Any] = {"id": slot.id, "task": slot.task, "arm": slot.arm, "verdict": str(trial.status)}
        try:
            if (artifact := trial.artifact("trace.json")) is None:
                problem = f"The trial {slot.id} left no trace: {redaction.text(trial.reason)}"
            else:
                trace = json.loads(record.store.read(artifact.sha256))
                turns = any(event["kind"] == "prompt" for event in trace["events"])
                seen = {} if turns else {"input": prompts[slot.task]}
                sample |= redaction.value(seen | {"events": trace["events"], "answer": trace["answer"]})
        except EvxError as error:
            problem = f"The trace of {slot.id} cannot be used: {error.message}"
        yield number / len(plan.slots), sample, problem
