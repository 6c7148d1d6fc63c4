"""How much and how often. Counts live in the database, so they hold across processes and restarts."""

import collections
import threading
import time

import sqlalchemy as sa

from evx.core.errors import EvxError
from evx.plugins.service.refusals import later
from evx.plugins.service.settings import Limits
from evx.plugins.service.tables import accounts, counters

MINUTE, HOUR, DAY = 60, 3600, 86_400
ROW_BYTES = 512  # What any stored thing counts for at least, so that the quota bounds the number of rows too.


def counted(db: sa.Connection, key: str) -> int:
    live = sa.select(counters.c.count).where(counters.c.key == key, counters.c.expires_at > time.time())
    return db.scalar(live) or 0


def require_room(db: sa.Connection, key: str, limit: int, seconds: int, what: str, amount: int = 1) -> int:
    """Gives the count so far."""
    row = db.execute(sa.select(counters).where(counters.c.key == key, counters.c.expires_at > time.time())).first()
    used: int = row._mapping["count"] if row else 0
    if used + amount > limit:
        wait = row.expires_at - time.time() if row else seconds
        raise later("daily_limit" if seconds == DAY else "rate_limited", f"The limit of {limit:,} {what} is met.", wait)
    return used


def spend(db: sa.Connection, key: str, limit: int, seconds: int, what: str, amount: int = 1) -> None:
    """The caller holds a lock that covers `key`. A period starts with its first use."""
    if require_room(db, key, limit, seconds, what, amount):
        db.execute(counters.update().where(counters.c.key == key).values(count=counters.c.count + amount))
    else:
        forget(db, key)
        db.execute(counters.insert().values(key=key, count=amount, expires_at=time.time() + seconds))


def forget(db: sa.Connection, key: str) -> None:
    db.execute(counters.delete().where(counters.c.key == key))


def store(db: sa.Connection, account_id: str, size: int, limits: Limits) -> None:
    """Charge an account for new bytes."""
    own = sa.func.sum(sa.case((accounts.c.id == account_id, accounts.c.stored_bytes), else_=0))
    used = db.execute(sa.select(own, sa.func.sum(accounts.c.stored_bytes))).one()
    for whose, stored, limit in zip(
        ("account", "service"), used, (limits.account_bytes, limits.service_bytes), strict=True
    ):
        if stored + size > limit:
            message, fix = f"The {whose} would hold over {limit:,} bytes.", "Delete old runs, or ask the operator."
            raise EvxError("quota_exceeded", message, fix=fix, details={"limit": limit})
    spend(db, f"transfer {account_id}", limits.transfer_bytes_per_day, DAY, "bytes saved a day", size)
    release(db, account_id, -size)


def release(db: sa.Connection, account_id: str, size: int) -> None:
    db.execute(accounts.update().where(accounts.c.id == account_id).values(stored_bytes=accounts.c.stored_bytes - size))


class Pace:
    """Requests in this minute. It is kept in memory, by each process, so that a read never has to write."""

    def __init__(self, limit: int) -> None:
        self._limit, self._lock = limit, threading.Lock()
        self._counts: collections.Counter[str] = collections.Counter()
        self._ends = 0.0

    def admit(self, who: str) -> None:
        with self._lock:
            if (now := time.monotonic()) >= self._ends:
                self._counts, self._ends = collections.Counter(), now + MINUTE
            self._counts[who] += 1
            if self._counts[who] > self._limit:
                raise later("rate_limited", f"The limit of {self._limit:,} requests a minute is met.", self._ends - now)
