"""For controllers, which choose the cells, add up the records and clean up themselves."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, TypeVar

import attrs

from evx.core.codec import STORED, Codec, Pattern, Range
from evx.core.errors import EvxError
from evx.core.execution import execute
from evx.core.kit import credentials, schemas
from evx.core.kit.files import fitted
from evx.core.kit.pack import PACK, TargetPack, Variable, tasks_for_surface
from evx.core.plan import Arm
from evx.core.record import now
from evx.core.store import sha256_of
from evx.core.trial import Ending, Status
from evx.plugins.packs import handoff, job, records, verification
from evx.plugins.packs.approval import Approval, check_approval, require_approval
from evx.plugins.packs.loading import as_pack, open_pack
from evx.plugins.packs.matrix import Matrix
from evx.plugins.packs.results import Attempt, Cell, Snapshot
from evx.plugins.packs.scoring import Result, conclude

__all__ = [
    "Approval",
    "EvaluationCell",
    "EvaluationCellSchema",
    "Result",
    "TargetPack",
    "TargetPackSchema",
    "check_approval",
    "run_cell",
    "tasks_for_surface",
    "verify_generated_pack",
]

T = TypeVar("T")
Text = Annotated[str, Range(1)]
_SNAKE = Codec(strict=True, spell=str)
_OUTCOME_KEYS = ("taskId", "difficulty", "profile", "success", "oracleResults", "error", "na")


@attrs.frozen(kw_only=True)
class PackReference:
    path: Text
    content_hash: Annotated[str, Pattern("[0-9a-f]{64}", "the SHA-256 of the pack's file")]


@attrs.frozen(kw_only=True)
class Agent:
    id: Text
    profile: Text
    model: Text
    effort: Text


@attrs.frozen(kw_only=True)
class RunContext:
    cwd: Text
    artifact_dir: Text
    invoke_timeout_ms: Annotated[int, Range(1)]
    first_action_timeout_ms: Annotated[int, Range(0)]
    invoke_retries: Annotated[int, Range(0, 10)]


@attrs.frozen(kw_only=True)
class EvaluationCell:
    schema: Literal["ax.evaluation-cell/v1"]
    cell_id: Text
    batch_id: Text
    evaluation_set_id: Text
    evaluation_set_version: Text
    target_id: Text
    pack: PackReference
    surface: Text
    harness: Agent
    trial: Annotated[int, Range(1)]
    source_commit_sha: Annotated[str, Pattern("[0-9a-f]{40}|[0-9a-f]{64}", "40 or 64 hex digits")]
    required_credentials: tuple[Variable, ...]
    run_context: RunContext


@attrs.frozen
class Schema(Generic[T]):
    kind: type[T]
    codec: Codec

    def parse(self, data: object) -> T:
        """Raises an EvxError that names each problem and its place."""
        if self.kind is TargetPack:
            return as_pack(data, Path("pack"))  # type: ignore[return-value]
        return fitted(data, self.kind, Path("cell"), "cell_invalid", self.codec)

    def json_schema(self) -> dict[str, Any]:
        return schemas.json_schema(self.kind, self.codec)


TargetPackSchema = Schema(TargetPack, PACK)
EvaluationCellSchema = Schema(EvaluationCell, _SNAKE)


def verify_generated_pack(
    pack: Path | str, results: Sequence[Path | str], *, tasks: Sequence[str] = (), min_pass_rate: float | None = None
) -> Result:
    """As `evx pack verify-generated`, without writing a report."""
    if min_pass_rate is not None and not 0 <= min_pass_rate <= 1:
        raise EvxError("usage", f"min_pass_rate must be a rate from 0 to 1, not {min_pass_rate}.")
    file, paths = open_pack(pack), [Path(each) for each in results]
    snapshot = verification.verify(file, paths, verification.Selection(tasks=tasks), min_pass_rate)
    return conclude(credentials.redaction(file.pack).document(snapshot))


def run_cell(cell: EvaluationCell | dict[str, Any], *, agent: Arm | None = None) -> dict[str, Any]:
    """Run one approved cell, confined, and give its `ax.normalized-cell-record/v1`. Nothing is cleaned up.

    `agent` gives the sandbox and the way to the model. Its id, harness, model and effort are not used.
    """
    cell = cell if isinstance(cell, EvaluationCell) else EvaluationCellSchema.parse(cell)
    context, who, started = cell.run_context, cell.harness, now()
    folder = Path(context.cwd, context.artifact_dir)
    identity = Cell(surface=cell.surface, harness=who.id, model=who.model, effort=who.effort, profile=who.profile)
    snapshot = Snapshot(pack={"name": cell.target_id}, generated_at=started, runs=())
    stem, ending = "", dict[str, Any]()
    try:
        snapshot, stem = _ran(cell, agent, folder)
        if snapshot.blocked:
            ending = _blocked(snapshot.blocked[0].blocked, snapshot.blocked[0].reason)
    except EvxError as error:
        if error.exit_code != 1:
            raise
        causes = {"variable_missing": "missing-credential", "product_unavailable": "health-check-failed"}
        ending = _blocked(causes.get(error.code), error.message)
    attempt = next(iter(snapshot.runs), None)
    files = {
        "results": ".json",
        "trace": ".trace.json",
        "transcript": ".transcript.jsonl",
        "invoke_metadata": ".invoke.json",
    }
    return {
        **records.record(snapshot, attempt or identity, snapshot.runs),
        **{key: getattr(cell, key) for key in ("cell_id", "batch_id", "evaluation_set_id", "evaluation_set_version")},
        **{key: getattr(cell, key) for key in ("target_id", "trial", "source_commit_sha")},
        "schema": "ax.normalized-cell-record/v1",
        "record_id": cell.cell_id,
        "requested_model": who.model,
        "pack_content_hash": cell.pack.content_hash,
        "started_at": started,
        "completed_at": now(),
        "artifacts": {
            "base_dir": str(folder),
            **{key: f"run-{stem}{end}" if stem else "" for key, end in files.items()},
        },
        **(_measured(attempt) if attempt else ending | {"task_results": []}),
    }


def _ran(cell: EvaluationCell, agent: Arm | None, folder: Path) -> tuple[Snapshot, str]:
    context, who = cell.run_context, cell.harness
    file = open_pack(Path(context.cwd, cell.pack.path))
    if sha256_of(file.path) != cell.pack.content_hash:
        raise EvxError("pack_changed", f"{file.path} does not have the cell's content_hash.")
    require_approval(file)
    if missing := [name for name in cell.required_credentials if not os.environ.get(name, "").strip()]:
        raise EvxError("variable_missing", f"{', '.join(missing)} is not set.")
    if cell.surface not in file.pack.surfaces.declared or not tasks_for_surface(file.pack, cell.surface):
        raise EvxError("unknown_surface", f"The pack has no task for the surface {cell.surface}.")
    chosen = Matrix(
        surfaces=[cell.surface],
        harnesses=[who.id],
        profiles=[who.profile],
        models=[who.model],
        default_effort=who.effort,
        mode="cell",
        timeout_seconds=context.invoke_timeout_ms / 1000,
        first_action_seconds=context.first_action_timeout_ms / 1000,
        retries=context.invoke_retries,
        batch=cell.batch_id,
    )
    record, versions = job.draft(file, attrs.evolve(chosen, agent=agent or chosen.agent), job.next_record(folder))
    execute(record, versions=versions)
    job.note_claims(record)
    snapshot = credentials.redaction(file.pack, record.folder).document(job.snapshot_of(record.run))
    return snapshot, "".join(each.stem for each in handoff.export(record, folder))


def _blocked(cause: str | None, message: str) -> dict[str, Any]:
    error = {"error": {"stage": "preflight", "message": message}}
    return {"status": "blocked", **error, **({"blocked": cause} if cause else {})}


def _measured(attempt: Attempt) -> dict[str, Any]:
    """`failed` says that the cell could not be measured. Tasks that the agent failed leave it `completed`."""
    errors = [each.reason for each in attempt.outcomes if each.verdict in (Status.ERRORED, Status.SKIPPED)]
    stage = "verify" if attempt.ending == Ending.FINISHED else "invoke" if attempt.ns else "provision"
    optional = {
        "execution_namespace": attempt.ns,
        "discovery": STORED.plain(attempt.discovery),
        "discovery_source": attempt.discovery_source,
    }
    return {
        "status": "failed" if errors else "completed",
        "error": {"stage": stage, "message": errors[0]} if errors else None,
        "task_results": [{key: each[key] for key in _OUTCOME_KEYS} for each in map(STORED.plain, attempt.outcomes)],
        **{key: value for key, value in optional.items() if value},
    }
