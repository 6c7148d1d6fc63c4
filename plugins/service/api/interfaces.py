"""The reports of `evx inspect`."""

import re
import time
from typing import Any

from evx.core.errors import EvxError
from evx.plugins.inspection.report import Report
from evx.plugins.service import evidence, quotas
from evx.plugins.service.api import models
from evx.plugins.service.api.models import Body, Deleted, Moment, PathId, Prose, Reply, about
from evx.plugins.service.api.paging import PAGE, Cursor, Limit, Page, page
from evx.plugins.service.api.routing import Caller, operation
from evx.plugins.service.calls import Call, Row
from evx.plugins.service.database import digest, packed, unpacked
from evx.plugins.service.refusals import conflict
from evx.plugins.service.tables import interfaces

_INVALID = "report_invalid"
_WHAT = "interface report"


class Interface(Reply):
    id: str
    title: str
    name: str
    kind: str
    status: str
    created_at: Moment
    url: str


class WholeInterface(Interface):
    report: dict[str, Any]


class NewInterface(Body):
    report: dict[str, Any] = about("An evx.interface-report/v1 document, as evx inspect wrote it.")
    title: Prose | None = about("The title to save it under. Default: the report's own.", None)


@operation("GET /interfaces", "read", "A page of interface reports, newest first.")
def list_interfaces(call: Caller, cursor: Cursor = None, limit: Limit = PAGE) -> Page[Interface]:
    """List the account's interface reports.

    Each comes with its title and status, and without its observations.
    """
    return Page[Interface](**page(call, interfaces, cursor, limit, _shown))


@operation(
    "POST /interfaces",
    "write",
    "The saved report, without its observations.",
    *("conflict", _INVALID, "schema_unsupported"),
    status=201,
    max_bytes=8 << 20,
)
def save_interface(call: Caller, body: NewInterface) -> Interface:
    """Save an interface report privately.

    It is immutable, and keeps its own id. The same id, content and title again change nothing.
    """
    report = evidence.typed(body.report, Report, "report", _INVALID)
    if not re.fullmatch(models.UUID, report.id):
        raise EvxError(_INVALID, "report: id must be a UUID.", fix="Send the report as evx inspect wrote it.")
    id, title, blob = report.id.lower(), body.title or report.title, packed(body.report)
    content = digest([body.report, title])
    with call.writing() as db:
        if row := db.execute(call.own(interfaces).where(interfaces.c.id == id)).first():
            if row.digest != content:
                raise conflict(f"an {_WHAT}")
            call.repeated = True
            return _shown(call, row)
        call.store(db, size := quotas.ROW_BYTES + len(blob))
        fields: dict[str, Any] = {"id": id, "account_id": call.member.id, "created_at": time.time(), "digest": content}
        fields |= {"title": models.one_line(title), "name": models.one_line(report.name), "kind": report.kind}
        db.execute(interfaces.insert().values(status=report.status, stored_bytes=size, document=blob, **fields))
        return _shown(call, call.find(db, interfaces, id, _WHAT))


@operation("GET /interfaces/{id}", "read", "The report, as it was saved.")
def get_interface(call: Caller, id: PathId) -> WholeInterface:
    """Download an interface report.

    It describes what was observed, not how well an agent does.
    """
    with call.reading() as db:
        row = call.find(db, interfaces, id, _WHAT, interfaces.c.document)
    return WholeInterface(**dict(_shown(call, row)), report=unpacked(row.document))


@operation("DELETE /interfaces/{id}", "write", "The report is gone, and its storage is free.")
def delete_interface(call: Caller, id: PathId) -> Deleted:
    """Delete an interface report.

    The copy on the machine that made it is not touched.
    """
    with call.writing() as db:
        row = call.find(db, interfaces, id, _WHAT)
        quotas.release(db, call.member.id, row.stored_bytes)
        db.execute(interfaces.delete().where(interfaces.c.seq == row.seq))
    return Deleted(id=id)


def _shown(call: Call, row: Row) -> Interface:
    return Interface.of(row, url=call.url(f"/interfaces/{row.id}"))
