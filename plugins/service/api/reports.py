"""Website audits: asking for one, and reading its report by its public link."""

import time
import uuid
from typing import Annotated, Any, Literal

import sqlalchemy as sa
from pydantic import StringConstraints

from evx.core.codec import STORED
from evx.core.errors import EvxError
from evx.plugins.audits.readiness import Readiness
from evx.plugins.service import quotas
from evx.plugins.service.api.models import Body, Deleted, Id, Moment, PathId, Reply, about
from evx.plugins.service.api.paging import PAGE, Cursor, Limit, Page, page
from evx.plugins.service.api.routing import PREFIX, Caller, operation
from evx.plugins.service.audits import addresses, plans, queue
from evx.plugins.service.calls import Call, Row, light
from evx.plugins.service.database import digest, unpacked
from evx.plugins.service.refusals import conflict, later, not_found
from evx.plugins.service.tables import audit_requests, charges, reports, websites

_REPORT_BYTES = 16 << 10  # A report is charged for as it is admitted, so that admitted work is never refused.


class Failure(Reply):
    code: str
    message: str


class Report(Reply):
    id: str
    site: str
    status: Literal["queued", "running", "completed", "failed"]
    created_at: Moment
    finished_at: Moment | None
    score: int | None
    error: Failure | None
    compare_to: str | None
    url: str = about("Anyone who has this link can read the report.")


class Admitted(Report):
    request_id: str
    property_key: str = about("Names the site's history, at /websites.")
    charge_url: str | None = about("Where the charge is, during the pricing trial.")


class WholeReport(Report):
    audit: dict[str, Any] | None = about("An evx.readiness/v1 document, once the report is completed.")
    comparison: plans.Comparison | None


class AuditRequest(Body):
    url: Annotated[str, StringConstraints(max_length=8000)] = about(
        "The page to audit, as an http or https URL.", example="https://docs.example/"
    )
    request_id: Id = about("A UUID of your choice, which makes a retry safe. It stays private.")
    compare_to: Id | None = about("The id of a completed report of yours to compare with.", None)


@operation(
    "POST /reports",
    "optional",
    "The audit is in the queue.",
    *("conflict", "not_found", "url_invalid", "address_ineligible", "comparison_invalid", "queue_full"),
    status=202,
)
def request_audit(call: Caller, body: AuditRequest) -> Admitted:
    """Ask for an audit of a website.

    It runs whether or not the caller waits. Read its report until the status is completed or failed.
    """
    owner = None if call.limits.anonymous_audits_per_day and not call.account else call.member.id
    site = addresses.normalized(body.url)
    content = digest([owner, site, body.compare_to])
    with call.service.database.writing("audits", owner or "") as db:
        if earlier := db.execute(sa.select(audit_requests).where(audit_requests.c.id == body.request_id)).first():
            if earlier.digest != content:
                raise conflict("an audit request")
            call.repeated = True
        id = earlier.report_id if earlier else _enqueue(call, db, owner, site, body.compare_to)
        if not earlier:
            db.execute(audit_requests.insert().values(id=body.request_id, digest=content, report_id=id))
        row, charged = _report(db, id), db.scalar(sa.select(charges.c.id).where(charges.c.id == id))
    call.service.audit_queued.set()
    charge_url = call.url(f"{PREFIX}/billing/audits/{id}") if charged else None
    return Admitted(**dict(shown(call, row)), request_id=body.request_id, property_key=row.key, charge_url=charge_url)


@operation("GET /reports", "read", "A page of reports, newest first.")
def list_reports(call: Caller, cursor: Cursor = None, limit: Limit = PAGE) -> Page[Report]:
    """List the account's website reports.

    The list is private, although each report has a public link.
    """
    return Page[Report](**page(call, reports, cursor, limit, shown))


@operation("GET /reports/{id}", "public", "The report, with the audit once it is completed.")
def get_report(call: Caller, id: PathId) -> WholeReport:
    """Read a website report by its id.

    Knowing the id is enough. It says nothing about the account that asked for it.
    """
    with call.reading() as db:
        row = _report(db, id)
        earlier = row.compare_to and db.scalar(sa.select(reports.c.document).where(reports.c.id == row.compare_to))
    if not row.finished_at:
        call.headers["Retry-After"] = "1"
    comparison = (
        plans.compare(_audit(earlier), _audit(row.document), row.compare_to) if earlier and row.document else None
    )
    return WholeReport(**dict(shown(call, row)), audit=unpacked(row.document), comparison=comparison)


@operation("GET /reports/{id}/fixes", "public", "Every observation, the actions, and a brief.", "report_not_completed")
def get_fixes(call: Caller, id: PathId) -> plans.ActionPlan:
    """Read the action plan of a report.

    It is made from the stored report, so nothing is fetched again and no model is asked.
    """
    with call.reading() as db:
        row = _report(db, id)
    if row.status != "completed":
        fix = "Ask for a new audit." if row.finished_at else "Try again when it is completed."
        raise EvxError("report_not_completed", f"The report is {row.status}.", fix=fix, details={"status": row.status})
    return plans.action_plan(_audit(row.document), id, row.site, shown(call, row).url)


@operation("DELETE /reports/{id}", "write", "The report's link and action plan no longer work.")
def delete_report(call: Caller, id: PathId) -> Deleted:
    """Delete a website report.

    An audit that has not finished is dropped, and its charge is released.
    """
    with call.writing() as db:
        row = call.find(db, reports, id, "report")
        db.execute(reports.delete().where(reports.c.id == id))
        queue.close_charge(db, id, "released")
        quotas.release(db, call.member.id, _REPORT_BYTES)
        _index(db, call.member.id, row.key)
    return Deleted(id=id)


def shown(call: Call, row: Row) -> Report:
    return Report.of(row, url=call.url(f"/reports/{row.id}"))


def _enqueue(call: Call, db: sa.Connection, owner: str | None, site: str, compare_to: str | None) -> str:
    addresses.refuse_literal(site, call.service.settings.networks)
    own, limits = reports.c.account_id == owner, call.limits
    comparable = sa.select(reports.c.id).where(own, reports.c.id == compare_to, reports.c.status == "completed")
    if compare_to and not db.scalar(comparable):
        raise EvxError("comparison_invalid", "The report to compare with is not a completed one of this account.")
    waiting = list(db.scalars(sa.select(reports.c.account_id).where(queue.WAITING)))
    if waiting.count(owner) >= limits.waiting_audits or len(waiting) >= limits.service_waiting_audits:
        raise later("queue_full", "Too many audits are waiting.", 10)
    allowance = limits.audits_per_day if owner else limits.anonymous_audits_per_day
    quotas.spend(db, f"audits {owner or call.address}", allowance, quotas.DAY, "audits a day")
    quotas.spend(db, "audits", limits.service_audits_per_day, quotas.DAY, "audits a day for the whole service")
    made = {"id": (id := str(uuid.uuid4())), "account_id": owner, "created_at": (now := time.time())}
    job = {"site": site, "key": (key := digest(site)[:32]), "compare_to": compare_to, "attempts": 0, "leased_until": 0}
    db.execute(reports.insert().values(status="queued", **made, **job))
    if owner:
        call.store(db, _REPORT_BYTES)
        _index(db, owner, key)
        if now < (call.member.trial_ends_at or 0):
            db.execute(charges.insert().values(status="reserved", **made))
    return id


def _index(db: sa.Connection, owner: str, key: str) -> None:
    """A website stands for its latest report, and goes when its last report does."""
    db.execute(websites.delete().where(websites.c.account_id == owner, websites.c.key == key))
    history = light(reports).where(reports.c.account_id == owner, reports.c.key == key)
    if last := db.execute(history.order_by(reports.c.seq.desc()).limit(1)).first():
        fields = {"site": last.site, "seq": last.seq, "last_audit_at": last.created_at}
        db.execute(websites.insert().values(account_id=owner, key=key, **fields))


def _report(db: sa.Connection, id: str) -> Row:
    if not (row := db.execute(sa.select(reports).where(reports.c.id == id)).first()):
        raise not_found("report")
    return row


def _audit(document: bytes) -> Readiness:
    return STORED.typed(unpacked(document), Readiness)
