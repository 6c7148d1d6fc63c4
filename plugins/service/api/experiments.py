"""Declarations and their results. A pack or suite run is saved as an experiment of another kind."""

import re
import time
from typing import Annotated, Any, Literal

import fastapi
import sqlalchemy as sa
from pydantic import AfterValidator, StringConstraints

from evx.core.errors import EvxError
from evx.plugins.service import evidence, quotas
from evx.plugins.service.api import models
from evx.plugins.service.api.models import Body, Deleted, Id, Moment, PathId, Reply, about
from evx.plugins.service.api.paging import PAGE, Cursor, Limit, Page, page
from evx.plugins.service.api.projects import default_project, get_project
from evx.plugins.service.api.routing import Caller, operation
from evx.plugins.service.calls import Call, Row, light
from evx.plugins.service.database import digest, packed, unpacked
from evx.plugins.service.refusals import conflict
from evx.plugins.service.tables import attachable, experiments, projects, results

_NAMED_FILE_BYTES = 128
ProjectFilter = Annotated[
    str | None,
    fastapi.Query(alias="projectId", pattern=models.UUID, description="List only the runs of this project."),
    AfterValidator(lambda id: id and id.lower()),
]
WithResult = Annotated[bool, fastapi.Query(description="False leaves out the result, which can be long.")]


class Experiment(Reply):
    id: str
    project_id: str
    kind: str
    name: str
    status: Literal["declared", "completed"]
    outcome: str | None = about("The status of the comparison, or whether a pack passed its gate.")
    scripted: bool | None = about("True when no real model took part.")
    registered_at: Moment = about("When the service was told. It does not prove when the run took place.")
    result_saved_at: Moment | None
    result_sha256: str | None
    url: str


class Concluded(Experiment):
    comparison: dict[str, Any] | None = about("As the service computed it from the trials.")


class WholeExperiment(Concluded):
    manifest: dict[str, Any]
    plan_digest: str | None
    result: dict[str, Any] | None


class Declaration(Body):
    id: Id = about("A UUID of your choice, which makes a retry safe.")
    kind: Annotated[str, StringConstraints(pattern="^[a-z][a-z0-9_.-]{0,63}$")] = about(
        "The job that runs it: experiment, pack, suite or that of a plugin.", evidence.EXPERIMENT
    )
    manifest: dict[str, Any] = about("An evx.experiment/v1 manifest. For another kind, any object with a name.")
    project_id: Id | None = about("Where to keep it. Default: the project CLI experiments.", None)
    plan_digest: models.Sha256 | None = about("The digest that the plan of the result must have.", None)


class File(Body):
    trial: Annotated[str, StringConstraints(max_length=2000)] = about("The id of the trial.")
    name: Annotated[str, StringConstraints(max_length=2000)] = about("Its name in the trial, such as stdout.")
    sha256: models.Sha256 = about("The hash of the original.")
    bytes: models.Count = about("The size of the original.")


class Outcome(Body):
    result: dict[str, Any] = about("The result.json of the run.")
    files: list[File] = about("What may be attached. The result of an experiment names its own.", [])


@operation("GET /experiments", "read", "A page of runs, newest first.", "not_found")
def list_experiments(
    call: Caller, project_id: ProjectFilter = None, cursor: Cursor = None, limit: Limit = PAGE
) -> Page[Experiment]:
    """List the account's runs.

    Each comes with its outcome, and without its manifest or result.
    """
    within = {"project_id": get_project(call, project_id).id} if project_id else {}
    return Page[Experiment](**page(call, experiments, cursor, limit, _shown, **within))


@operation(
    "POST /experiments",
    "write",
    "The new declaration.",
    *("conflict", "not_found", "manifest_invalid", "schema_unsupported"),
    status=201,
    max_bytes=16 << 20,
)
def declare_experiment(call: Caller, body: Declaration) -> Experiment:
    """Declare a run before it starts.

    A declaration never changes. Nothing that it names is ever run by the service.
    """
    manifest = evidence.declared(body.kind, body.manifest)
    blob, content = packed(manifest), digest([body.kind, manifest, body.plan_digest])
    with call.writing() as db:
        named = body.project_id and call.find(db, projects, body.project_id, "project").id
        project_id = named or default_project(call, db)
        if row := db.execute(light(experiments).where(experiments.c.id == body.id)).first():
            if (row.account_id, row.project_id, row.digest) != (call.member.id, project_id, content):
                raise conflict("an experiment")
            call.repeated = True
            return _shown(call, row)
        call.store(db, size := quotas.ROW_BYTES + len(blob))
        fields = {"id": body.id, "account_id": call.member.id, "project_id": project_id, "created_at": time.time()}
        fields |= {"kind": body.kind, "name": models.one_line(manifest["name"]), "plan_digest": body.plan_digest}
        db.execute(
            experiments.insert().values(digest=content, manifest=blob, stored_bytes=size, decoded_bytes=0, **fields)
        )
        return _shown(call, call.find(db, experiments, body.id, "experiment"))


@operation("GET /experiments/{id}", "read", "The declaration, and the result if there is one.")
def get_experiment(call: Caller, id: PathId, result: WithResult = True) -> WholeExperiment:
    """Read a run with its manifest and result.

    The result is as it was saved, so `evx experiment validate --schema-only` accepts it.
    """
    wanted = results.c.comparison, results.c.document if result else sa.null()
    with call.reading() as db:
        row = call.find(db, experiments, id, "experiment", experiments.c.manifest)
        saved = row.result_sha256 and db.execute(sa.select(*wanted).where(results.c.experiment_id == id)).first()
    comparison, document = map(unpacked, saved or (None, None))
    more = {"manifest": unpacked(row.manifest), "plan_digest": row.plan_digest, "result": document}
    return WholeExperiment(**dict(_shown(call, row)), comparison=comparison, **more)


@operation(
    "PUT /experiments/{id}/result",
    "write",
    "The run, with the comparison that its trials give.",
    *("result_invalid", "schema_unsupported", "result_exists", "manifest_mismatch"),
    max_bytes=64 << 20,
)
def save_result(call: Caller, id: PathId, body: Outcome) -> Concluded:
    """Attach the result to its declaration.

    The result must follow from its own trials. It is immutable: the same one again changes nothing.
    """
    with call.reading() as db:
        row = call.find(db, experiments, id, "experiment", experiments.c.manifest)
    found = evidence.assess(row.kind, unpacked(row.manifest), body.result)
    if row.plan_digest and body.result.get("planDigest", row.plan_digest) != row.plan_digest:
        message = "The result was run with other files than the declared ones."
        raise EvxError("manifest_mismatch", message, fix="Save it as a new experiment.")
    files = [file.model_dump() for file in body.files] if found.files is None else found.files
    hashes = sorted({file["sha256"] for file in files if re.fullmatch(models.SHA256, file["sha256"])})
    blobs = {"document": packed(body.result), "files": packed(files), "comparison": packed(found.comparison)}
    sha256, size = digest(body.result), sum(map(len, blobs.values())) + _NAMED_FILE_BYTES * len(hashes)
    with call.writing() as db:
        row = call.find(db, experiments, id, "experiment")
        if row.result_sha256 not in (None, sha256):
            raise EvxError("result_exists", "Another result is attached already.", fix="Save it as a new experiment.")
        if not row.result_sha256:
            call.store(db, size)
            db.execute(results.insert().values(experiment_id=id, **blobs))
            if hashes:
                db.execute(attachable.insert(), [{"experiment_id": id, "sha256": each} for each in hashes])
            changes = {"outcome": found.outcome, "scripted": found.scripted, "stored_bytes": row.stored_bytes + size}
            own = experiments.update().where(experiments.c.id == id)
            db.execute(own.values(result_sha256=sha256, result_saved_at=time.time(), **changes))
        return Concluded(
            **dict(_shown(call, call.find(db, experiments, id, "experiment"))), comparison=found.comparison
        )


@operation("DELETE /experiments/{id}", "write", "The run is gone, and its storage is free.")
def delete_experiment(call: Caller, id: PathId) -> Deleted:
    """Delete a run with its result and traces.

    The copy on the machine that ran it is not touched.
    """
    with call.writing() as db:
        quotas.release(db, call.member.id, call.find(db, experiments, id, "experiment").stored_bytes)
        db.execute(experiments.delete().where(experiments.c.id == id))
    return Deleted(id=id)


def _shown(call: Call, row: Row) -> Experiment:
    status = "completed" if row.result_sha256 else "declared"
    return Experiment.of(row, status=status, registered_at=row.created_at, url=call.url(f"/experiments/{row.id}"))
