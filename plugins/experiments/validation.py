"""Whether a result can be believed: that it agrees with itself, and with the evidence beside it."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import attrs

from evx.core import registry
from evx.core.codec import STORED, camel
from evx.core.documents import require_schema
from evx.core.errors import EvxError
from evx.core.kit.evidence import verify_evidence
from evx.core.kit.files import fitted, invalid, read_data, read_json
from evx.core.record import Record
from evx.core.trial import Ending, Status
from evx.plugins.experiments.analysis import analyse
from evx.plugins.experiments.planning import slots
from evx.plugins.experiments.result import Result, make_result

INVALID = "result_invalid"
STDIN = Path("-")


def read_document(path: Path, code: str) -> Any:
    """A result may be far longer than any manifest."""
    if path == STDIN or path.suffix.lower() == ".json":
        return read_json(str(path), code, max_bytes=1 << 30, max_values=50_000_000)
    return read_data(path, code)


def read_result(path: Path) -> Result:
    return as_result(read_document(path, INVALID), path)


def is_result(data: object) -> bool:
    return isinstance(data, dict) and (str(data.get("schema")).startswith("evx.result/") or "trials" in data)


def as_result(data: object, path: Path) -> Result:
    if not is_result(data):
        raise EvxError(INVALID, f"{path} is not a result.", fix="Name the result.json in a run's output folder.")
    require_schema(data, Result, str(path))
    result = fitted(data, Result, path, INVALID, STORED)
    if problems := list(_contradictions(result)):
        raise invalid(path, INVALID, problems, fix="Get an unedited copy. `evx resume RUN` writes it again.")
    return result


def check_evidence(result: Result, path: Path) -> int:
    """Returns the number of files whose hashes were checked."""
    if not (path.parent / "run.json").is_file():
        message = f"The record and traces of {path} are not beside it."
        raise EvxError("evidence_missing", message, fix=["evx", "experiment", "validate", str(path), "--schema-only"])
    record = Record.open(path.parent)
    recorded = make_result(record.run)
    for field in attrs.fields(Result):
        if not _agree(getattr(result, field.name), getattr(recorded, field.name)):
            message = f'{path}: "{camel(field.name)}" is not what the journal beside it says.'
            raise EvxError(INVALID, message, fix=["evx", "resume", str(path.parent)])
    files = verify_evidence(record)
    sandboxes = {arm.id: registry.get("sandbox", arm.sandbox) for arm in record.run.plan.arms}
    for slot in record.run.plan.slots:
        if audit := getattr(sandboxes[slot.arm], "audit", None):
            audit(record.run.trial(slot.id), record.store)
    return files


def _contradictions(result: Result) -> Iterator[str]:
    tasks = [task.id for task in result.manifest.keyed_tasks.values()] or [task.id for task in result.tasks]
    count = 2 * result.manifest.repetitions * len(tasks)  # Checked first: a short file can declare 100 million.
    planned = ((slot.id, slot.arm, slot.task, n // 2 + 1) for n, slot in enumerate(slots(result.manifest, tasks)))
    found = [(row.id, row.variant, row.task, row.pair) for row in result.trials]
    if not count or len(found) != count or found != list(planned):
        yield f"trials are not the {count:,} that the manifest and its seed declare."
        return
    for index, row in enumerate(result.trials):
        if row.verdict is Status.PASSED and row.ending is not Ending.FINISHED:
            yield f"trials[{index}] passed, although its agent did not finish."
    for name, computed in attrs.asdict(analyse(result.trials, tasks, result.manifest), recurse=False).items():
        if not _agree(getattr(result, name), computed):
            yield f"{name} does not follow from the trials."


def _agree(stored: Any, computed: Any) -> bool:
    """Equal, but for the last digits of a figure, which differ between machines."""
    if stored == computed:
        return True
    if attrs.has(type(stored)) and type(stored) is type(computed):
        return _agree(attrs.astuple(stored, recurse=False), attrs.astuple(computed, recurse=False))
    if isinstance(stored, dict) and isinstance(computed, dict):
        return _agree(tuple(sorted(stored.items())), tuple(sorted(computed.items())))
    if isinstance(stored, tuple) and isinstance(computed, tuple):
        return len(stored) == len(computed) and all(map(_agree, stored, computed))
    return all(isinstance(each, int | float) for each in (stored, computed)) and math.isclose(
        stored, computed, abs_tol=1e-12
    )
