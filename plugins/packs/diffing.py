"""`evx pack records-diff`: the logic of `evx diff`, on normalised records."""

import collections
from pathlib import Path
from typing import Annotated, Any

import attrs
import typer

from evx.core.codec import Codec, Range
from evx.core.errors import EvxError
from evx.core.kit.files import fitted, read_data
from evx.core.kit.output import JsonFlag
from evx.core.kit.redaction import Redaction
from evx.plugins.diffs.cli import AllowChanges, Margin
from evx.plugins.diffs.judgement import Cell, decide, refuse_changes
from evx.plugins.diffs.report import deliver
from evx.plugins.statistics.drops import Rate

_INVALID = "records_invalid"
_RECORDS = Codec(strict=False, spell=str)
_ALL = "all"  # The one stratum of a record that does not list its tasks.
Count = Annotated[int, Range(0, 1_000_000)]


@attrs.frozen(kw_only=True)
class TaskScore:
    passed: Count
    measured: Count
    digest: str  # Of its prompt and oracles.


@attrs.frozen(kw_only=True)
class Normalised:
    """The part of a record that a diff reads."""

    product: str
    surface: str
    harness: str
    model: str | None = None
    effort: str | None = None
    standard_set_version: str = ""
    tasks_total: Count
    tasks_passed: Annotated[float, Range(0, 1_000_000)]
    trial_values: tuple[Annotated[float, Range(0, 1)], ...] | None = None
    blocked: str | None = None
    status: str = "completed"
    tasks_errored: Count = 0
    task_scores: dict[str, TaskScore] = attrs.Factory(dict)
    scripted: bool = False

    @property
    def name(self) -> str:
        return " ".join(filter(None, (self.product, self.surface, self.harness, self.model, self.effort)))

    @property
    def gap(self) -> str | None:
        if self.blocked or self.status != "completed":
            return f"It is blocked: {self.blocked}." if self.blocked else f"Its status is {self.status}."
        return f"{self.tasks_errored:,} errored or skipped." if self.tasks_errored else None


def records_diff(
    base: Annotated[Path, typer.Option(help="The earlier records: a file, or a folder of *.normalized.json.")],
    head: Annotated[Path, typer.Option(help="The later records.")],
    out: Annotated[Path | None, typer.Option("--out", "--markdown", help="Also write it for a pull request.")] = None,
    margin: Margin = None,
    allow_changes: AllowChanges = False,
    as_json: JsonFlag = False,
) -> int:
    """Compare two sets of records. Exits 0 for no regression, 2 if inconclusive, 3 if regressed, 4 if not measured."""
    before, after = _read(base), _read(head)
    by_task = all(record.task_scores or not record.tasks_total for record in (*before, *after))
    changes = list(dict.fromkeys(change for old in before for new in after for change in _changes(old, new, by_task)))
    refuse_changes(changes, allowed=allow_changes)
    found = decide(
        _cells([each for each in before if not each.blocked], by_task), _cells(after, by_task), margin, changes[:10]
    )
    return deliver(
        attrs.evolve(found, scripted=any(each.scripted for each in (*before, *after))), [Redaction()], out, as_json
    )


def _read(path: Path) -> list[Normalised]:
    """A verification writes its best cell twice, so equal records count once."""
    found: list[Any] = []
    records = []
    for file in sorted(path.rglob("*.normalized.json")) if path.is_dir() else [path]:
        data = read_data(file, _INVALID)
        for item in data if isinstance(data, list) else [data]:
            if item not in found:
                found.append(item)
                records.append(record := fitted(item, Normalised, file, _INVALID, _RECORDS))
                if any(rate.passed > rate.trials for way in (True, False) for rate in _rates(record, way).values()):
                    raise EvxError(_INVALID, f"{file} counts more passes than tasks.")
    if not records:
        raise EvxError(_INVALID, f"{path} holds no *.normalized.json.", fix="Name the folder of a verification.")
    return records


def _rates(record: Normalised, by_task: bool) -> dict[str, Rate]:
    if by_task:
        return {id: Rate(score.passed, score.measured) for id, score in record.task_scores.items() if score.measured}
    total, trials = record.tasks_total, record.trial_values
    rate = Rate(round(sum(trials) * total), len(trials) * total) if trials else Rate(round(record.tasks_passed), total)
    return {_ALL: rate} if total and not record.gap else {}


def _cells(records: list[Normalised], by_task: bool) -> dict[str, Cell]:
    """Records of the same configuration are repeats, and add up."""
    tasks: dict[str, dict[str, Rate]] = collections.defaultdict(dict)
    for record in records:
        own = tasks[record.name]
        for id, rate in _rates(record, by_task).items():
            passed, trials = own.get(id, (0, 0))
            own[id] = Rate(passed + rate.passed, trials + rate.trials)
    gaps = {record.name: record.gap for record in records if record.gap}
    return {name: Cell(tasks=own, missing=gaps.get(name)) for name, own in tasks.items()}


def _changes(old: Normalised, new: Normalised, by_task: bool) -> list[str]:
    if old.name != new.name or not (old.tasks_total and new.tasks_total):
        return []
    versions = old.standard_set_version, new.standard_set_version
    changes = ['The task set went from version "{}" to "{}".'.format(*versions)] * (versions[0] != versions[1])
    if not by_task and old.tasks_total != new.tasks_total:
        changes.append(f"{old.name} went from {old.tasks_total} tasks to {new.tasks_total}.")
    edited = [id for id, score in old.task_scores.items() if new.task_scores.get(id, score).digest != score.digest]
    return changes + [f'The prompt or an oracle of the task "{id}" differs.' for id in edited]
