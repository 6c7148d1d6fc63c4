"""A redacted copy of a run's result and the evidence that it names. The run is never changed."""

import collections
import contextlib
from pathlib import Path
from typing import Literal

import attrs

from evx.core import registry, trees
from evx.core.documents import new_folder, write
from evx.core.errors import EvxError
from evx.core.kit.folders import refuse_inside
from evx.core.kit.redaction import Copy, Redaction
from evx.core.record import Record
from evx.core.store import FOLDER, sha256_of

_OMISSIONS_SHOWN = 10
# A sandbox's own logs hold strings that are cut short, and the whole of what the model was sent.
_OBSERVER = ("observer/", "gateway.jsonl")


@attrs.frozen(kw_only=True)
class File(Copy):
    path: str  # The same in the run and in the copy.
    name: str  # What it first is in the run.
    original_sha256: str | None = None


@attrs.frozen(kw_only=True)
class Receipt:
    schema: Literal["evx.export/v1"] = "evx.export/v1"
    run_id: str
    scripted: bool
    redactors: dict[str, str]
    totals: dict[str, int]
    files: tuple[File, ...]


def export(record: Record, output: Path) -> Receipt:
    """The folder appears whole, or not at all."""
    refuse_inside(output, [record.folder])
    redaction = Redaction.of(record.folder)
    with new_folder(output) as draft:
        (draft / FOLDER).mkdir()
        files = [_result(record, redaction, draft)]
        files += [_evidence(record, redaction, draft, *each) for each in _named(record).items()]
        counts = collections.Counter(file.status for file in files)
        receipt = Receipt(
            run_id=record.run.header.id,
            scripted=any(arm.scripted for arm in record.run.plan.arms),
            redactors=redaction.versions,
            totals={status: counts[status] for status in ("unchanged", "redacted", "omitted")},
            files=tuple(files),
        )
        write(draft / "receipt.json", receipt)
    return receipt


def summarize(receipt: Receipt, output: Path) -> str:
    totals = ", ".join(f"{count:,} {status}" for status, count in receipt.totals.items())
    omitted = [f"  Omitted {file.name}: {file.reason}" for file in receipt.files if file.status == "omitted"]
    lines = [
        f"Exported the {'scripted ' * receipt.scripted}run {receipt.run_id} to {output}: {totals}.",
        *omitted[:_OMISSIONS_SHOWN],
        "Redaction finds only what it knows or recognises. Read the copy before you share it.",
        f"Receipt: {output / 'receipt.json'}",
    ]
    return "\n".join(lines)


def _result(record: Record, redaction: Redaction, draft: Path) -> File:
    """From the journal, since a killed run's `result.json` is missing or behind."""
    path, kept = draft / "result.json", record.folder / "result.json"
    write(path, redaction.document(registry.get("job", record.run.plan.job).result(record.run)))
    copy = redaction.receipt(sha256_of(path), path.stat().st_size, redaction.counts)
    return _file(copy, path.name, "the result", sha256_of(kept) if kept.is_file() else None)


def _evidence(record: Record, redaction: Redaction, draft: Path, sha256: str, name: str) -> File:
    source, path = record.store.path(sha256), f"{FOLDER}/{sha256}"
    if name.startswith(_OBSERVER):
        copy = Copy(status="omitted", reason="An observer's logs stay on the host.")
    else:
        copy = redaction.file(source, draft / path, sha256)
    return _file(copy, path, redaction.text(name), sha256)


def _file(copy: Copy, path: str, name: str, original: str | None) -> File:
    return File(**attrs.asdict(copy, recurse=False), path=path, name=name, original_sha256=original)


def _named(record: Record) -> dict[str, str]:
    """Each artifact, and each file that an agent changed, by digest."""
    run, names = record.run, dict[str, str]()
    for trial in (*run.controls.values(), *(trial for tries in run.tries.values() for trial in tries)):
        for artifact in trial.artifacts:
            if artifact.name == "changes.json" and artifact.sha256 not in names:
                with contextlib.suppress(EvxError):  # The receipt says that the list itself is damaged.
                    for entry in trees.load(artifact.sha256, record.store).entries:
                        if entry.kind == "file":
                            names.setdefault(entry.content, f"workspace/{entry.path} of {trial.id}")
            names.setdefault(artifact.sha256, f"{artifact.name} of {trial.id}")
    return names
