"""The files of `exec-plan`: for each attempt a prompt, evx's own plan, and the agent's results."""

import json
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal

import attrs

from evx.core import documents, record
from evx.core.codec import STORED
from evx.core.kit import credentials
from evx.core.kit.pack import TargetPack, to_data
from evx.core.kit.templates import variables
from evx.core.record import Record
from evx.plugins.packs import environment, job, matrix, planning, records, scopes
from evx.plugins.packs.ledger import Ledger, new_namespace
from evx.plugins.packs.prompts import prompt
from evx.plugins.packs.report import save
from evx.plugins.packs.results import Attempt, Blocked, Outcome, Snapshot

BLOCKED = "-blocked.normalized.json"
SIBLINGS = (".trace.json", ".invoke.json", ".transcript.jsonl", ".stdout.txt", ".stderr.txt")


@attrs.frozen(kw_only=True)
class Handoff:
    """`plan-<stem>.json`. The namespace, surface and agent come from here, never from the agent's file."""

    schema: Literal["evx.pack-attempt/v1"] = "evx.pack-attempt/v1"
    pack: str
    ledger: str  # Relative to this file.
    tools: dict[str, dict[str, bool]] = attrs.Factory(dict)
    attempts: tuple[Attempt, ...]  # Until they are verified, their outcomes only name the tasks.


@attrs.frozen
class Written:
    stem: str
    surface: str
    ns: tuple[str, ...]
    prompt: str
    results: str


def write_prompts(
    pack: TargetPack, chosen: matrix.Matrix, harnesses: Sequence[str], folder: Path
) -> tuple[list[Written], list[Blocked]]:
    """For the user's own agent. Setup runs now, since the prompts name what it makes."""
    environment.require(pack)
    ledger, written, blocked = Ledger.of(folder), [], []
    for name, cell in matrix.cells(pack, chosen, matrix.labels(harnesses) or [None]).items():
        if obstacle := matrix.unsupported(cell.surface, cell.harness) or matrix.unmet(pack, cell.surface):
            blocked.append(Blocked(**attrs.asdict(cell), blocked=obstacle[0], reason=obstacle[1]))
            continue
        tasks = matrix.chosen_tasks(pack, chosen.tasks, cell.surface)
        given = [environment.token_variable(pack, cell.surface) or "", *variables(pack.base_url)]
        for repeat in range(1, chosen.attempts + 1):
            again = f"a{repeat}" * (chosen.attempts > 1)
            stem = f"{name}-{again}" if again else name
            entry = scopes.prepare(
                pack, tasks, new_namespace(pack, cell.surface, cell.harness or "", cell.profile, again), ledger
            )
            outcomes = tuple(Outcome(task_id=task.id, success=False) for task in tasks)
            attempt = Attempt(
                **attrs.asdict(cell), id=stem, repeat=repeat, ns=entry.ns, outcomes=outcomes, batch=chosen.batch
            )
            text = prompt(pack, tasks, cell.surface, entry, given, (folder / f"run-{stem}.json").absolute())
            written.append(_begin(folder, stem, text, Handoff(pack=pack.name, ledger=".", attempts=(attempt,))))
    _write_blocked(
        Snapshot(pack=to_data(pack), generated_at=record.now(), blocked=tuple(blocked), runs=()), written, folder
    )
    return written, blocked


def export(run: Record, folder: Path) -> list[Written]:
    """The same files for trials that evx ran, so that `verify-generated` takes either."""
    source, pack = planning.source_of(run.run.plan)
    redaction = credentials.redaction(pack, run.folder)
    snapshot = redaction.document(job.snapshot_of(run.run))
    stems: dict[str, list[Attempt]] = {}
    for slot, attempt in zip(run.run.plan.slots, snapshot.runs, strict=True):
        stem = f"{slot.arm}-a{slot.repeat}" if source.matrix["attempts"] > 1 else slot.arm
        stems.setdefault(stem, []).append(attrs.evolve(attempt, id=slot.id))

    def kept(attempts: Iterable[Attempt], name: str) -> str:
        found = (
            each for attempt in attempts for each in run.run.trial(attempt.id).artifacts if each.name.startswith(name)
        )
        return redaction.text("\n".join(run.store.read(each.sha256).decode(errors="replace") for each in found))

    written = []
    for stem, attempts in stems.items():
        plan = Handoff(pack=pack.name, ledger=run.folder.name, tools=snapshot.tools, attempts=tuple(attempts))
        written.append(_begin(folder, stem, kept(attempts, "prompt-"), plan))
        for ending, name in ((".transcript.jsonl", "agent.stdout"), (".stderr.txt", "agent.stderr")):
            save(folder / f"run-{stem}{ending}", kept(attempts, name))
        for ending, data in _results(snapshot, attempts, run.folder).items():
            save(folder / f"run-{stem}{ending}", json.dumps(data, indent=2) + "\n")
    _write_blocked(snapshot, written, folder)
    return written


def _results(snapshot: Snapshot, attempts: list[Attempt], record_folder: Path) -> dict[str, object]:
    cell, figures = attempts[0], records.record(snapshot, attempts[0], attempts)
    who = {
        "profile": cell.profile,
        "ns": cell.ns,
        "surface": cell.surface,
        "harness": cell.harness,
        "model": cell.model,
    }
    calls = [
        (each.outcomes[0].task_id if len(each.outcomes) == 1 else "observed", call)
        for each in attempts
        for call in each.calls
    ]
    metrics = (
        "total_duration_ms",
        "cost_usd",
        "token_usage",
        "harness_version_raw",
        "harness_version_semver",
        "run_batch_id",
    )
    return {
        ".json": who | {"results": {each.task_id: {"gid": None} | each.reported for each in records.counted(attempts)}},
        ".trace.json": [
            {"step": n, "taskId": task, "action": call.operation} for n, (task, call) in enumerate(calls, 1)
        ],
        ".invoke.json": {
            **{
                key: figures[key]
                for key in (
                    "harness",
                    "model",
                    "effort",
                    "validity_status",
                    "first_action_latency_ms",
                    "transcript_event_count",
                    "action_occurred",
                )
            },
            "durationMs": figures["total_duration_ms"],
            "metrics": {key: figures[key] for key in metrics},
            "record": str(record_folder),
        },
    }


def _begin(folder: Path, stem: str, text: str, plan: Handoff) -> Written:
    names = [f"prompt-{stem}.txt", f"plan-{stem}.json", *(f"run-{stem}{ending}" for ending in (".json", *SIBLINGS))]
    if earlier := [name for name in names if (folder / name).exists()]:
        aside = Path(tempfile.mkdtemp(prefix=f"earlier-{stem}-", dir=folder))  # Old results must not meet a new plan.
        for name in earlier:
            (folder / name).rename(aside / name)
    save(folder / names[0], text)
    documents.write(folder / names[1], plan)
    namespaces = tuple(attempt.ns for attempt in plan.attempts if attempt.ns)
    return Written(stem, plan.attempts[0].surface, namespaces, str(folder / names[0]), str(folder / names[2]))


def _write_blocked(snapshot: Snapshot, written: list[Written], folder: Path) -> None:
    def path(cell: Attempt | Blocked) -> Path:
        return folder / f"run-{'-'.join(filter(None, (cell.surface, cell.harness, cell.profile)))}{BLOCKED}"

    for each in written:
        path(documents.parse(folder / f"plan-{each.stem}.json", Handoff).attempts[0]).unlink(missing_ok=True)
    for cell, data in zip(snapshot.blocked, records.records(attrs.evolve(snapshot, runs=())), strict=True):
        save(path(cell), json.dumps(STORED.plain(data), indent=2) + "\n")
