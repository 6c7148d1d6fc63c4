"""A product's database, through SQLAlchemy."""

import decimal
import functools
import time
from typing import Any

from evx.core.errors import extra_missing
from evx.core.kit.product import Reply, Unmeasured
from evx.core.kit.templates import Values, variable

MAX_ROWS = 100_000
_DRIVERS = {"postgres": "postgresql+psycopg", "postgresql": "postgresql+psycopg", "mysql": "mysql+pymysql"}
_READ_ONLY = {
    "postgresql": ("SET TRANSACTION READ ONLY", "SET LOCAL statement_timeout = 30000"),
    "mysql": ("SET TRANSACTION READ ONLY",),
    "sqlite": ("PRAGMA query_only = ON",),
}
# SQLSTATE: no such table, column or schema, which the agent may have been asked to make; or an id of the wrong type.
_NOT_THERE = ("42P01", "42703", "3F000", "22P02", "22003", "42883", "42S02", "42S22")


def run_sql(template: str, values: Values, *, writes: bool = False) -> Reply:
    """The rows, as a reply. Only a statement that `writes` is committed."""
    try:
        import sqlalchemy
    except ImportError:
        raise extra_missing("sql", "SQL needs SQLAlchemy.") from None
    assert values.connection.sql_conn
    engine = _engine(variable(values.connection.sql_conn.connection_string_env, values.connection), writes)
    statement, bound = values.sql(template)
    for tries in range(values.connection.rate_limit.retries + 1):
        time.sleep(0.25 * (2**tries - 1))
        connected = False
        try:
            with engine.connect() as connection:
                connected = True
                for guard in () if writes else _READ_ONLY.get(engine.dialect.name, ()):
                    connection.exec_driver_sql(guard)
                rows = _rows(connection.execute(sqlalchemy.text(statement), bound))
                if writes:
                    connection.commit()
                return Reply(body=rows, data=rows)
        except sqlalchemy.exc.DBAPIError as error:
            cause = str(error.orig).partition("\n")[0]
            if getattr(error.orig, "sqlstate", None) in _NOT_THERE or cause.startswith(("no such ", "PostgreSQL text")):
                return Reply(status=422, errors=cause)
            if connected and (writes or not error.connection_invalidated):
                break
    raise Unmeasured(f"The database did not answer the query: {cause}")


@functools.cache
def _engine(address: str, writes: bool) -> Any:
    import sqlalchemy

    try:
        url = sqlalchemy.make_url(address)
        return sqlalchemy.create_engine(url.set(drivername=_DRIVERS.get(url.drivername, url.drivername)))
    except (sqlalchemy.exc.ArgumentError, ValueError):
        raise Unmeasured("The connection string is no database URL, such as postgresql://user@host/name.") from None
    except ImportError as error:
        raise extra_missing("sql", f"{error}.") from None


def _rows(result: Any) -> list[dict[str, Any]]:
    rows = result.mappings().fetchmany(MAX_ROWS + 1) if result.returns_rows else []
    if len(rows) > MAX_ROWS:
        raise Unmeasured(f"The query gives more than {MAX_ROWS:,} rows. Narrow it.")
    return [{key: _plain(value) for key, value in row.items()} for row in rows]


def _plain(value: Any) -> Any:
    if isinstance(value, decimal.Decimal):
        return float(value) if value % 1 else int(value)
    if value is None or isinstance(value, str | int | float | list | dict):
        return value
    return value.isoformat() if hasattr(value, "isoformat") else str(value)
