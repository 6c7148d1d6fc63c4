"""Lists, newest first. A cursor names the last row shown, so later changes repeat and skip nothing."""

import base64
import re
from collections.abc import Callable
from typing import Annotated, Any, Generic, TypeVar

import fastapi
import sqlalchemy as sa
from pydantic import Field

from evx.core.errors import EvxError
from evx.plugins.service.api.models import Reply
from evx.plugins.service.calls import Call, Row, light

T = TypeVar("T")
PAGE = 50
_LAST = 1 << 62
Cursor = Annotated[str | None, fastapi.Query(description="The nextCursor of the page before.")]
Limit = Annotated[int, fastapi.Query(ge=1, le=100, description="The most items on the page.")]


class Page(Reply, Generic[T]):
    items: list[T]
    next_cursor: str | None = Field(None, description="Absent on the last page.", exclude_if=lambda text: not text)


def page(
    call: Call,
    table: sa.Table,
    cursor: str | None,
    limit: int,
    show: Callable[[Call, Row], object],
    *conditions: sa.ColumnElement[bool],
    **within: str,
) -> dict[str, Any]:
    """The fields of a Page of the account's rows, or of those `within` something that is known to be the account's."""
    position = _position(cursor, table.name) if cursor else _LAST
    with call.reading() as db:
        rows = before(db, table, within or {"account_id": call.member.id}, position)
        found = db.execute(rows.where(*conditions).limit(limit + 1)).all()
    following = cursor_after(table.name, found[limit - 1].seq) if len(found) > limit else None
    return {"items": [show(call, row) for row in found[:limit]], "next_cursor": following}


def before(db: sa.Connection, table: sa.Table, within: dict[str, str], position: int) -> sa.Select[*tuple[Any, ...]]:
    """A range of one index, spelt so that each database seeks to it."""
    if db.dialect.name == "sqlite":
        return light(table).filter_by(**within).where(table.c.seq < position).order_by(table.c.seq.desc())
    # Given equalities, PostgreSQL may walk `seq` past every other account's rows. Given strict bounds, it expects
    # no row and may sort them all.
    columns, values = [*(table.c[name] for name in within), table.c.seq], within.values()
    key = sa.tuple_(*columns)
    return light(table).where(key >= (*values, 0), key <= (*values, position - 1)).order_by(*map(sa.desc, columns))


def cursor_after(table: str, seq: int) -> str:
    return base64.urlsafe_b64encode(f"{table}:{seq}".encode()).decode().rstrip("=")


def _position(cursor: str, table: str) -> int:
    try:
        found = re.fullmatch(rb"%s:([0-9]{1,18})" % table.encode(), base64.urlsafe_b64decode(f"{cursor}=="))
    except ValueError:
        found = None
    if not found:
        raise EvxError("cursor_invalid", "The cursor is not one of this list.", fix="Pass nextCursor as it came.")
    return int(found[1])
