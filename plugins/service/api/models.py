"""What the bodies of requests and replies have in common, and how lists are paged."""

import datetime
from typing import Annotated, Any, Self

import fastapi
import pydantic
from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints

from evx.core.codec import camel
from evx.core.errors import suggestion
from evx.core.text import clip, printable
from evx.plugins.service.calls import Row

UUID = "^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$"
SHA256 = "^[0-9a-f]{64}$"
LINE = r"^[^\x00-\x1f\x7f]*[^\x00-\x20\x7f][^\x00-\x1f\x7f]*$"
PROSE = r"^[^\x00]*$"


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


def about(description: str, default: Any = ..., *, example: object = None) -> Any:
    return Field(default, description=description, examples=None if example is None else [example])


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
