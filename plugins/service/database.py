"""Transactions that behave alike on SQLite and PostgreSQL, and the documents kept in them."""

import contextlib
import gzip
import hashlib
import json
import threading
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from evx.core.errors import EvxError

_DRIVERS = {"sqlite": "sqlite", "postgres": "postgresql+psycopg", "postgresql": "postgresql+psycopg"}
_WAIT_SECONDS = 30
# A prepared statement's plan cannot see how few reports are waiting, and would read them all.
_POSTGRESQL = {"connect_timeout": 10, "prepare_threshold": None}
FAILURES = (sa.exc.OperationalError, sa.exc.InterfaceError, sa.exc.TimeoutError)  # The database's, not a request's.


class Database:
    def __init__(self, url: str) -> None:
        address = _parsed(url)
        self.sqlite = address.drivername == "sqlite"
        self.name = address.set(drivername=address.get_backend_name(), query={}).render_as_string()
        self.engine = sa.create_engine(
            address,
            isolation_level="AUTOCOMMIT",  # A read is one statement, and `writing` begins its own transaction.
            pool_size=10,
            max_overflow=0,
            pool_timeout=_WAIT_SECONDS,
            pool_pre_ping=not self.sqlite,
            hide_parameters=True,
            connect_args={"timeout": _WAIT_SECONDS} if self.sqlite else _POSTGRESQL,
        )
        # SQLite's own waiters poll, which starves some of them when many write.
        self._turn = threading.Lock() if self.sqlite else contextlib.nullcontext()
        sa.event.listen(self.engine, "connect", _durable if self.sqlite else _ordered_by_index)

    def reading(self) -> sa.Connection:
        return self.engine.connect()

    @contextlib.contextmanager
    def writing(self, *locks: str) -> Iterator[sa.Connection]:
        """Committed and on disk when the block ends. Blocks that name the same lock take turns, in any process."""
        with self._turn, self.engine.connect() as db:
            if not self.sqlite:
                db.execution_options(isolation_level="READ COMMITTED")
            with db.begin():
                if self.sqlite:
                    db.exec_driver_sql("BEGIN IMMEDIATE")
                for name in () if self.sqlite else locks:
                    db.execute(sa.select(sa.func.pg_advisory_xact_lock(zlib.crc32(name.encode()))))
                yield db

    def migrate(self) -> None:
        from alembic import command, config, util

        options = config.Config()
        options.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
        try:
            with self.writing("migrations") as options.attributes["connection"]:
                command.upgrade(options, "head")
        except sa.exc.DBAPIError as error:
            message = f"The database {self.name} cannot be used: {str(error.orig).strip()}"
            raise EvxError("database_unusable", message, fix="Check --database, and that it is running.") from None
        except util.CommandError:
            message = f"The database {self.name} was made by a newer evx, or by another program."
            raise EvxError("schema_unsupported", message, fix="Upgrade evx, or name an empty database.") from None


def _parsed(url: str) -> sa.URL:
    with contextlib.suppress(sa.exc.ArgumentError, ValueError, KeyError):
        address = sa.make_url(url)
        if address.get_backend_name() != "sqlite" or address.database not in (None, "", ":memory:"):
            return address.set(drivername=_DRIVERS[address.get_backend_name()])
    raise EvxError("usage", "--database takes postgresql://USER@HOST/NAME or sqlite:///FILE.")


def _durable(connection: Any, _: object) -> None:
    connection.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA foreign_keys=ON")


def _ordered_by_index(connection: Any, _: object) -> None:
    """Until a grown table is analysed, PostgreSQL would take a smaller index and sort a whole list for one page."""
    connection.execute("SET enable_incremental_sort = off")
    connection.commit()


def digest(value: object) -> str:
    """The same for equal JSON, whatever its spacing and order of keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def packed(value: object) -> bytes:
    return gzip.compress(json.dumps(value, separators=(",", ":")).encode(), 3, mtime=0)


def unpacked(blob: bytes | None) -> Any:
    return json.loads(gzip.decompress(blob)) if blob else None
