"""Projects, which group an account's runs."""

import time
import uuid

import sqlalchemy as sa

from evx.plugins.service.api.models import Body, Id, Label, Moment, PathId, Prose, Reply, about
from evx.plugins.service.api.paging import PAGE, Cursor, Limit, Page, page
from evx.plugins.service.api.routing import Caller, operation
from evx.plugins.service.calls import Call, Row
from evx.plugins.service.quotas import ROW_BYTES
from evx.plugins.service.refusals import conflict
from evx.plugins.service.tables import projects

_DEFAULT_NAME = "CLI experiments"


class Project(Reply):
    id: str
    name: str
    description: str
    default: bool = about("Runs that name no project are saved here.")
    created_at: Moment
    url: str


class NewProject(Body):
    name: Label = about("Its name. Two projects may share one.")
    description: Prose = about("What it is for.", "")
    id: Id | None = about("A UUID of your choice, which makes a retry safe.", None)


class ProjectChanges(Body):
    name: Label | None = about("Its new name.", None)
    description: Prose | None = about("Its new description.", None)


@operation("GET /projects", "read", "A page of projects, newest first.")
def list_projects(call: Caller, cursor: Cursor = None, limit: Limit = PAGE) -> Page[Project]:
    """List the account's projects.

    The default project appears once a run has been saved without naming one.
    """
    return Page[Project](**page(call, projects, cursor, limit, _shown))


@operation("POST /projects", "write", "The new project.", "conflict", status=201)
def create_project(call: Caller, body: NewProject) -> Project:
    """Make a private project.

    Pass its id as projectId when declaring an experiment.
    """
    with call.writing() as db:
        if row := body.id and db.execute(sa.select(projects).where(projects.c.id == body.id)).first():
            if (row.account_id, row.name, row.description) != (call.member.id, body.name, body.description):
                raise conflict("a project")
            call.repeated = True
        return _shown(call, row or _insert(call, db, body.id or str(uuid.uuid4()), body.name, body.description))


@operation("GET /projects/{id}", "read", "The project's name and description.")
def get_project(call: Caller, id: PathId) -> Project:
    """Read one of the account's projects.

    Its runs are at /experiments, with projectId in the query.
    """
    with call.reading() as db:
        return _shown(call, call.find(db, projects, id, "project"))


@operation("PATCH /projects/{id}", "write", "The project as it now is.")
def update_project(call: Caller, id: PathId, body: ProjectChanges) -> Project:
    """Rename or describe a project.

    What the body leaves out stays as it is.
    """
    with call.writing() as db:
        row = call.find(db, projects, id, "project")
        if changes := body.model_dump(exclude_none=True):
            row = db.execute(projects.update().where(projects.c.id == id).values(changes).returning(projects)).one()
        return _shown(call, row)


def default_project(call: Call, db: sa.Connection) -> str:
    """Its id. Only the account itself is told the account's id, from which this one follows."""
    id = str(uuid.uuid5(uuid.UUID(call.member.id), _DEFAULT_NAME))
    if not db.execute(call.own(projects).where(projects.c.id == id)).first():
        _insert(call, db, id, _DEFAULT_NAME, "", default=True)
    return id


def _insert(call: Call, db: sa.Connection, id: str, name: str, description: str, default: bool = False) -> Row:
    call.store(db, ROW_BYTES + len(description))
    fields = {"id": id, "name": name, "description": description, "default": default, "created_at": time.time()}
    return db.execute(projects.insert().values(account_id=call.member.id, **fields).returning(projects)).one()


def _shown(call: Call, row: Row) -> Project:
    return Project.of(row, url=call.url(f"/projects/{row.id}"))
