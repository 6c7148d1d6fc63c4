"""What the bodies of requests and replies have in common, and how lists are paged."""

import base64
import binascii
import datetime
import re
from collections.abc import Callable
from typing import Annotated, Any, Generic, Self, TypeVar

import fastapi
import pydantic
import sqlalchemy as sa
from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints

from evx.core.codec import camel
from evx.core.errors import EvxError, suggestion
from evx.core.text import clip, printable
from evx.plugins.service.calls import Row

T = TypeVar("T")
UUID = "^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$"
SHA256 = "^[0-9a-f]{64}$"
LINE = r"^[^\x00-\x1f\x7f]*[^\x00-\x20\x7f][^\x00-\x1f\x7f]*$"
PROSE = r"^[^\x00]*$"
PAGE = 50


def _iso(seconds: float | str) -> str:
    if isinstance(seconds, str):
        return seconds
    return datetime.datetime.fromtimestamp(seconds, datetime.UTC).isoformat(timespec="milliseconds")


Id = Annotated[str, StringConstraints(pattern=UUID, to_lower=True)]
Sha256 = Annotated[str, StringConstraints(pattern=SHA256)]
Label = Annotated[str, StringConstraints(max_length=200, pattern=LINE)]
Prose = Annotated[str, StringConstraints(max_length=2000, pattern=PROSE)]
Count = Annotated[int, Field(ge=0, le=1 << 53)]
Moment = Annotated[str, BeforeValidator(_iso), Field(json_schema_extra={"format": "date-time"})]
PathId = Annotated[
    str, fastapi.Path(pattern=UUID, description="The UUID that it was given when made."), AfterValidator(str.lower)
]
Cursor = Annotated[str | None, fastapi.Query(description="The nextCursor of the page before.")]
Limit = Annotated[int, fastapi.Query(ge=1, le=100, description="The most items on the page.")]


def about(description: str, default: Any = ...) -> Any:
    return Field(default, description=description)


def one_line(text: str) -> str:
    """A name out of a document, fit for a column."""
    return clip(printable(" ".join(text.split())), 200)


class Body(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(alias_generator=camel, extra="forbid", strict=True, serialize_by_alias=True)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        keys = [field.alias or name for name, field in cls.model_fields.items()]
        for key in data if isinstance(data, dict) else ():
            if key not in keys:
                raise ValueError(f'"{clip(key, 80)}" is not a known key. {suggestion(key, keys)}')
        return data


class Reply(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(
        alias_generator=pydantic.AliasGenerator(serialization_alias=camel), serialize_by_alias=True
    )

    @classmethod
    def of(cls, row: Row, **more: Any) -> Self:
        return cls(**row._asdict() | more)


class Page(Reply, Generic[T]):
    items: list[T]
    next_cursor: str | None = Field(None, description="Absent on the last page.", exclude_if=lambda text: not text)


class Deleted(Reply):
    id: str
    deleted: bool = True


class Problem(Reply):
    code: str
    message: str
    fix: str | None
    details: dict[str, Any]


class Refusal(Reply):
    error: Problem


def page(
    db: sa.Connection, rows: sa.Select[*tuple[Any, ...]], cursor: str | None, limit: int, show: Callable[[Row], T]
) -> dict[str, Any]:
    """The fields of a Page, newest first. The cursor names the last row, so later changes repeat or skip nothing."""
    seq: Any = rows.selected_columns.seq
    if cursor:
        rows = rows.where(seq < _position(cursor, seq.table.name))
    found = db.execute(rows.order_by(seq.desc()).limit(limit + 1)).all()
    following = cursor_after(seq.table.name, found[limit - 1].seq) if len(found) > limit else None
    return {"items": [show(row) for row in found[:limit]], "next_cursor": following}


def cursor_after(table: str, seq: int) -> str:
    return base64.urlsafe_b64encode(f"{table}:{seq}".encode()).decode().rstrip("=")


def _position(cursor: str, table: str) -> int:
    try:
        found = re.fullmatch(rb"%s:([0-9]{1,18})" % table.encode(), base64.urlsafe_b64decode(f"{cursor}=="))
    except (binascii.Error, ValueError):
        found = None
    if not found:
        raise EvxError("cursor_invalid", "The cursor is not one of this list.", fix="Pass nextCursor as it came.")
    return int(found[1])
