"""Copies of the files that a result names. Each is kept once, under the hash of its original."""

import base64
import hashlib
from typing import Annotated, Any, Literal

import fastapi
import sqlalchemy as sa
from pydantic import Field

from evx.core.errors import EvxError
from evx.plugins.service import bodies
from evx.plugins.service.api import models
from evx.plugins.service.api.models import Body, Count, Label, PathId, Prose, Reply, Sha256, about
from evx.plugins.service.api.paging import PAGE, Cursor, Page, page
from evx.plugins.service.api.routing import Caller, operation
from evx.plugins.service.calls import Call, Row, light
from evx.plugins.service.quotas import ROW_BYTES
from evx.plugins.service.refusals import not_found, too_large
from evx.plugins.service.tables import attachable, experiments, traces

Status = Literal["unchanged", "redacted", "omitted"]
Original = Annotated[str, fastapi.Path(pattern=models.SHA256, description="The hash of the original, from the result.")]
Limit = Annotated[int, fastapi.Query(ge=1, le=1000, description="The most items on the page.")]


class TraceLimits(Reply):
    file_bytes: int = 2 << 20
    file_gzip_bytes: int = 1_400_000
    experiment_bytes: int = 16 << 20
    batch_files: int = 1000
    batch_bytes: int = 8 << 20


LIMITS = TraceLimits()


class Redaction(Body):
    redactors: Annotated[dict[Label, Label], Field(max_length=100)] = about("The version of each redactor.")
    replacements: Annotated[dict[Label, Count], Field(max_length=200)] = about("How many secrets of each kind.")


class Upload(Body):
    sha256: Sha256 = about("The hash of the original, as the result names it.")
    status: Status = about("Whether the copy is the original, was redacted, or could not be made.")
    gzip_base64: str | None = about("The copy, compressed with gzip and then in Base64.", None)
    copy_sha256: Sha256 | None = about("The hash of a redacted copy.", None)
    redaction: Redaction | None = about("What changed a redacted copy.", None)
    reason: Prose | None = about("Why the file is omitted.", None)


class Uploads(Body):
    files: Annotated[list[Upload], Field(min_length=1, max_length=LIMITS.batch_files)] = about("Copies and omissions.")


class Trace(Reply):
    sha256: str
    status: Status
    copy_sha256: str | None
    bytes: int | None
    gzip_bytes: int | None
    redaction: dict[str, Any] | None
    reason: str | None
    url: str


class WholeTrace(Trace):
    gzip_base64: str | None


class Attached(Reply):
    items: list[Trace]


class Traces(Page[Trace]):
    decoded_bytes: int
    limits: TraceLimits


@operation(
    "POST /experiments/{id}/traces",
    "write",
    "What is now kept of each file, in the order sent.",
    *("trace_invalid", "trace_conflict", "result_missing"),
    max_bytes=LIMITS.batch_bytes,
)
def attach_traces(call: Caller, id: PathId, body: Uploads) -> Attached:
    """Attach copies of a result's files.

    All are kept or none. The same copy again changes nothing, and a copy may take the place of an omission.
    """
    with call.reading() as db:
        if not call.find(db, experiments, id, "experiment").result_sha256:
            raise EvxError("result_missing", "The experiment has no result yet.", fix="Save the result first.")
    copies, decoded = [], 0
    for upload in body.files:
        copies.append(_checked(upload))
        _require_room(decoded := decoded + (copies[-1]["bytes"] or 0))
    hashes = [copy["sha256"] for copy in copies]
    theirs = traces.c.experiment_id == id, traces.c.sha256.in_(hashes)
    with call.writing() as db:
        experiment = call.find(db, experiments, id, "experiment")
        _require_named(db, id, hashes)
        kept = {row.sha256: row._asdict() for row in db.execute(light(traces).where(*theirs))}
        if new := _new(copies, kept):
            decoded = experiment.decoded_bytes + sum(copy["bytes"] or 0 for copy in new.values())
            _require_room(decoded)
            call.store(db, size := sum(ROW_BYTES + (copy["gzip_bytes"] or 0) for copy in new.values()))
            db.execute(
                traces.delete().where(traces.c.experiment_id == id, traces.c.sha256.in_(new.keys() & kept.keys()))
            )
            db.execute(traces.insert(), [copy | {"experiment_id": id} for copy in new.values()])
            totals = {"decoded_bytes": decoded, "stored_bytes": experiment.stored_bytes + size}
            db.execute(experiments.update().where(experiments.c.id == id).values(totals))
    return Attached(items=[_shown(call, id, new.get(sha256) or kept[sha256]) for sha256 in hashes])


@operation("GET /experiments/{id}/traces", "read", "A page of files, with the limits on attachments.")
def list_traces(call: Caller, id: PathId, cursor: Cursor = None, limit: Limit = PAGE) -> Traces:
    """List the attached files and the omissions.

    A file that the result names and that is not listed has not been sent.
    """
    with call.reading() as db:
        decoded = call.find(db, experiments, id, "experiment").decoded_bytes
    found = page(call, traces, cursor, limit, lambda _, row: _shown(call, id, row._asdict()), experiment_id=id)
    return Traces(**found, decoded_bytes=decoded, limits=LIMITS)


@operation("GET /experiments/{id}/traces/{sha256}", "read", "The file's receipt and its content.")
def get_trace(call: Caller, id: PathId, sha256: Original) -> WholeTrace:
    """Download one attached file.

    Decoded from Base64 and gzip, its content has the hash copySha256.
    """
    row = kept_file(call, id, sha256)
    content = row.gzip and base64.b64encode(row.gzip).decode()
    return WholeTrace(**dict(_shown(call, id, row._asdict())), gzip_base64=content)


def kept_file(call: Call, id: str, sha256: str) -> Row:
    with call.reading() as db:
        theirs = traces.c.experiment_id == call.find(db, experiments, id, "experiment").id, traces.c.sha256 == sha256
        if not (row := db.execute(sa.select(traces).where(*theirs)).first()):
            raise not_found("attachment")
    return row


def _checked(upload: Upload) -> dict[str, Any]:
    """The row of a file whose content is what it claims to be."""
    row = dict.fromkeys(("copy_sha256", "bytes", "gzip_bytes", "redaction", "reason", "gzip"))
    row |= {"sha256": upload.sha256, "status": upload.status}
    try:
        if upload.status == "omitted":
            if not upload.reason or upload.gzip_base64:
                raise ValueError("an omission has a reason and no content")
            return row | {"reason": upload.reason}
        if (upload.status == "redacted") != bool(upload.redaction) or (upload.redaction and not upload.copy_sha256):
            raise ValueError("a redacted copy, and no other, has a redaction and a copySha256")
        if len(packed := base64.b64decode(upload.gzip_base64 or "", validate=True)) > LIMITS.file_gzip_bytes:
            raise too_large(f"Compressed, the file {upload.sha256}", LIMITS.file_gzip_bytes)
        plain = bodies.inflate(packed, LIMITS.file_bytes, f"The file {upload.sha256}")
        found = hashlib.sha256(plain).hexdigest()
        if upload.copy_sha256 not in (None, found) or (upload.status == "unchanged" and found != upload.sha256):
            raise ValueError("its content has another hash")
    except ValueError as error:
        raise _invalid(upload.sha256, str(error)) from None
    redaction = upload.redaction and upload.redaction.model_dump()
    return row | {
        "copy_sha256": found,
        "bytes": len(plain),
        "gzip_bytes": len(packed),
        "redaction": redaction,
        "gzip": packed,
    }


def _new(copies: list[dict[str, Any]], kept: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    new: dict[str, dict[str, Any]] = {}
    for copy in copies:
        before = new.get(sha256 := copy["sha256"]) or kept.get(sha256)
        if not before or (copy["copy_sha256"] and not before["copy_sha256"]):
            new[sha256] = copy
        elif copy["copy_sha256"] not in (None, before["copy_sha256"]):
            message = f"Another copy of the file {sha256} is attached already."
            raise EvxError("trace_conflict", message, fix="Leave that file out.", details={"sha256": sha256})
    return new


def _require_named(db: sa.Connection, id: str, hashes: list[str]) -> None:
    named = sa.select(attachable.c.sha256).where(attachable.c.experiment_id == id, attachable.c.sha256.in_(hashes))
    if strangers := set(hashes) - set(db.scalars(named)):
        raise _invalid(min(strangers), "the result does not name it")


def _require_room(decoded: int) -> None:
    if decoded > LIMITS.experiment_bytes:
        raise too_large("The total of the experiment's files", LIMITS.experiment_bytes)


def _invalid(sha256: str, problem: str) -> EvxError:
    return EvxError("trace_invalid", f"The file {sha256} is refused: {problem}.", details={"sha256": sha256})


def _shown(call: Call, id: str, row: dict[str, Any]) -> Trace:
    return Trace(**row, url=call.url(f"/experiments/{id}/files/{row['sha256']}"))
