"""One request, by the API or the web app: who makes it, and what it may reach."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any

import attrs
import sqlalchemy as sa

from evx.core.errors import EvxError
from evx.plugins.service import quotas
from evx.plugins.service.database import Database
from evx.plugins.service.refusals import not_found
from evx.plugins.service.settings import Limits, Settings

Row = sa.Row[*tuple[Any, ...]]


class Service:
    """What the requests of one process share."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.database = Database(settings.database)
        self.pace = quotas.Pace(settings.limits.requests_per_minute)
        self.audit_queued = threading.Event()


@attrs.define
class Call:
    service: Service
    address: str = ""
    account: Row | None = None
    token: Row | None = None  # None in the web app.
    repeated: bool = False  # Set by an operation that found its work already done.
    headers: dict[str, str] = attrs.Factory(dict)  # For the reply.

    @property
    def member(self) -> Row:
        if self.account is None:
            raise EvxError("not_authenticated", "This needs an account.", fix=["evx", "auth", "login"])
        return self.account

    @property
    def limits(self) -> Limits:
        return self.service.settings.limits

    @property
    def accepted_terms(self) -> bool:
        return bool(self.member.terms == self.service.settings.terms_version)

    def require_terms(self) -> None:
        if not self.accepted_terms:
            message, url = "The account has not accepted the current terms.", self.url("/terms")
            raise EvxError("terms_required", message, fix=f"Accept them at {url}.", details={"termsUrl": url})

    def url(self, path: str) -> str:
        return self.service.settings.origin + path

    def reading(self) -> sa.Connection:
        return self.service.database.reading()

    @contextlib.contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        """An account's writes take turns, which is what deduplicates concurrent retries."""
        with self.service.database.writing(self.member.id) as db:
            yield db

    def store(self, db: sa.Connection, size: int) -> None:
        quotas.store(db, self.member.id, size, self.limits)

    def own(self, table: sa.Table) -> sa.Select[*tuple[Any, ...]]:
        """The account's rows of a table, without their documents."""
        return light(table).where(table.c.account_id == self.member.id)

    def find(self, db: sa.Connection, table: sa.Table, id: str, what: str, *more: sa.Column[Any]) -> Row:
        if not (row := db.execute(self.own(table).add_columns(*more).where(table.c.id == id)).first()):
            raise not_found(what)
        return row

    def throttle(self, key: str, limit: int, seconds: int, what: str) -> None:
        """Count one try. A flood is refused by a read alone."""
        with self.reading() as db:
            quotas.require_room(db, key, limit, seconds, what)
        with self.service.database.writing(key) as db:
            quotas.spend(db, key, limit, seconds, what)

    def throttle_login(self, step: str) -> None:
        self.throttle(f"{step} {self.address}", self.limits.logins_per_minute, quotas.MINUTE, "tries a minute")


def light(table: sa.Table) -> sa.Select[*tuple[Any, ...]]:
    return sa.select(*(column for column in table.c if not isinstance(column.type, sa.LargeBinary)))
