"""The queue is the table of reports. A worker leases one, and another takes it over if the lease runs out."""

import logging
import threading
import time
from typing import Any

import sqlalchemy as sa

from evx.core.codec import STORED
from evx.core.errors import EvxError
from evx.core.text import clip, printable
from evx.plugins.audits import readiness
from evx.plugins.audits.site import visiting
from evx.plugins.service import identity
from evx.plugins.service.audits import addresses
from evx.plugins.service.calls import Row, Service, light
from evx.plugins.service.database import packed
from evx.plugins.service.quotas import HOUR
from evx.plugins.service.tables import charges, reports

WAITING = reports.c.status.in_(("queued", "running"))
_MAX_ATTEMPTS = 10  # So that a site which brings a process down cannot do it for ever.
_POLL_SECONDS = 1
_log = logging.getLogger("evx.service")


class Workers:
    """The threads of one process that work without a request."""

    def __init__(self, service: Service) -> None:
        self._service, self._database, self._limits = service, service.database, service.settings.limits
        self._stopping = threading.Event()
        self._held: dict[str, Row] = {}
        self._swept = 0.0

    def start(self) -> None:
        for step in (self._tend, *[self._work] * self._limits.audit_workers):
            threading.Thread(target=self._repeat, args=(step,), daemon=True).start()

    def stop(self) -> None:
        """Hands back what was being audited."""
        self._stopping.set()
        self._extend(0)

    def _repeat(self, step: Any) -> None:
        while not self._stopping.is_set():
            try:
                step()
            except Exception:  # The database may come back, and a lease that ran out is taken up again.
                _log.exception("Background work failed, and will be tried again.")
                self._stopping.wait(5)

    def _tend(self) -> None:
        if time.time() - self._swept > HOUR:
            identity.sweep(self._database)
            self._swept = time.time()
        if not self._stopping.wait(self._limits.audit_lease_seconds / 4):
            self._extend(time.time() + self._limits.audit_lease_seconds)

    def _extend(self, until: float) -> None:
        for job in list(self._held.values()):
            with self._database.writing() as db:
                db.execute(reports.update().where(_still_ours(job)).values(leased_until=until))

    def _work(self) -> None:
        self._service.audit_queued.clear()
        if not (job := self._claim()):
            self._service.audit_queued.wait(_POLL_SECONDS)
            return
        self._held[job.id] = job
        try:
            outcome = self._audit(job)
            if not self._stopping.is_set():
                self._finish(job, outcome)
        finally:
            self._held.pop(job.id, None)

    def _claim(self) -> Row | None:
        due = (
            sa.select(reports.c.seq)
            .where(WAITING, reports.c.leased_until < time.time())
            .order_by(reports.c.seq)
            .limit(1)
        )
        with self._database.reading() as db:
            if not db.scalar(due):
                return None
        with self._database.writing() as db:
            lease = {"status": "running", "leased_until": time.time() + self._limits.audit_lease_seconds}
            taken = reports.update().where(reports.c.seq == db.scalar(due.with_for_update(skip_locked=True)))
            columns = light(reports).selected_columns
            return db.execute(taken.values(attempts=reports.c.attempts + 1, **lease).returning(*columns)).first()

    def _audit(self, job: Row) -> dict[str, Any]:
        if job.attempts > _MAX_ATTEMPTS:
            return _failure(EvxError("audit_interrupted", f"The audit was interrupted {_MAX_ATTEMPTS} times."))
        guard = addresses.Guard(self._service.settings.networks)
        try:
            with visiting(job.site, transport=addresses.GuardedTransport(guard)) as site:
                found = readiness.audit(site)
        except EvxError as error:
            return _failure(addresses.ineligible() if guard.refused else error)
        except Exception:  # A site can send anything. The report says that it failed, and the log says why.
            _log.exception("The audit %s crashed.", job.seq)
            return _failure(EvxError("audit_failed", "The site could not be audited."))
        return {"status": "completed", "score": found.score, "document": packed(STORED.plain(found))}

    def _finish(self, job: Row, outcome: dict[str, Any]) -> None:
        """The report and its charge change together, and only once."""
        with self._database.writing() as db:
            if db.execute(reports.update().where(_still_ours(job)).values(finished_at=time.time(), **outcome)).rowcount:
                close_charge(db, job.id, "settled" if outcome["status"] == "completed" else "released")


def close_charge(db: sa.Connection, report_id: str, status: str) -> None:
    db.execute(charges.update().where(charges.c.id == report_id, charges.c.status == "reserved").values(status=status))


def _still_ours(job: Row) -> sa.ColumnElement[bool]:
    return sa.and_(reports.c.id == job.id, reports.c.attempts == job.attempts, reports.c.status == "running")


def _failure(error: EvxError) -> dict[str, Any]:
    return {"status": "failed", "error": {"code": error.code, "message": printable(clip(error.message))}}
