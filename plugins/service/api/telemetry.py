"""Measurements of agents' runs. An event has no field for free text."""

import datetime
import json
import time
from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import AfterValidator, Field

from evx.plugins.service.api.models import Body, Count, Id, Label, Moment, Reply, about
from evx.plugins.service.api.paging import PAGE, Cursor, Limit, Page, page
from evx.plugins.service.api.routing import Caller, operation
from evx.plugins.service.calls import Call
from evx.plugins.service.refusals import conflict
from evx.plugins.service.tables import projects, telemetry

Amount = Annotated[float, Field(ge=0, le=1e15)]


def _zoned(text: str) -> str:
    if not datetime.datetime.fromisoformat(text).tzinfo:
        raise ValueError("it needs a time zone, as in 2027-01-04T12:00:00Z")
    return text


class Metrics(Body):
    """Null means not measured, which is not zero."""

    input_tokens: Count | None = None
    cache_read_tokens: Count | None = None
    cache_write_tokens: Count | None = None
    output_tokens: Count | None = None
    reasoning_tokens: Count | None = None
    cost_usd: Amount | None = None
    duration_ms: Count | Amount | None = None
    turns: Count | None = None
    tool_calls: Count | None = None
    failed_tool_calls: Count | None = None


class Event(Body):
    schema_: Literal["evx.telemetry/v1"] = about("The version of this format.", "evx.telemetry/v1")
    id: Id = about("A UUID of your choice, which makes a retry safe.")
    source: Label = about("Where the figures come from, such as claude-result.")
    evidence: Literal["provider-reported", "lifecycle", "independent-verifier", "self-reported"] = about(
        "Who measured them. A lifecycle event has no metrics."
    )
    run_id: Id | None = about("The run of the agent that it belongs to.", None)
    event: Label | None = about("What happened, such as Stop.", None)
    harness: Label | None = about("The agent, such as codex.", None)
    model: Label | None = about("The model that the agent used.", None)
    project_id: Id | None = about("One of the account's projects.", None)
    occurred_at: Annotated[Label, AfterValidator(_zoned)] | None = about("When, in ISO 8601 with a zone.", None)
    outcome: Literal["unknown", "passed", "failed"] = about("Only an independent verifier knows it.", "unknown")
    metrics: Metrics = about("What was measured. The rest is null.", Metrics())
    coverage: Annotated[list[Label], Field(max_length=20)] = about("What the figures include and leave out.", [])

    @pydantic.model_validator(mode="after")
    def _supported(self) -> Self:
        if self.outcome != "unknown" and self.evidence != "independent-verifier":
            raise ValueError("outcome must be unknown unless the evidence is independent-verifier")
        if self.evidence == "lifecycle" and self.metrics != Metrics():
            raise ValueError("a lifecycle event has no metrics")
        return self


class Events(Body):
    events: Annotated[list[Event], Field(min_length=1, max_length=1000)] = about("The events, oldest first.")


class Received(Reply):
    """An Event, with every key filled in, and when it arrived."""

    model_config = pydantic.ConfigDict(extra="allow")
    id: str
    source: str
    evidence: str
    outcome: str
    metrics: dict[str, int | float | None]
    received_at: Moment


class Batch(Reply):
    items: list[Received]


@operation("GET /telemetry", "read", "A page of events, the last to arrive first.")
def list_telemetry(call: Caller, cursor: Cursor = None, limit: Limit = PAGE) -> Page[Received]:
    """List the account's telemetry.

    A metric that is null was not measured.
    """
    found = page(call, telemetry, cursor, limit, lambda _, row: Received(**row.event, received_at=row.created_at))
    return Page[Received](**found)


@operation("POST /telemetry", "write", "The event as it is kept.", "conflict", "not_found", status=201)
def ingest_event(call: Caller, body: Event) -> Received:
    """Save one event of telemetry.

    The same event again changes nothing.
    """
    return _ingest(call, [body])[0]


@operation(
    "POST /telemetry/batches", "write", "The events as they are kept.", "conflict", "not_found", max_bytes=8 << 20
)
def ingest_events(call: Caller, body: Events) -> Batch:
    """Save many events at once.

    All are kept or none. Those that are kept already change nothing.
    """
    return Batch(items=_ingest(call, body.events))


def _ingest(call: Call, events: list[Event]) -> list[Received]:
    now, new = time.time(), list[dict[str, Any]]()
    with call.writing() as db:
        for project_id in {event.project_id for event in events if event.project_id}:
            call.find(db, projects, project_id, "project")
        known = call.own(telemetry).where(telemetry.c.id.in_([event.id for event in events]))
        rows = {row.id: row._asdict() for row in db.execute(known)}
        for event in events:
            row = {"id": event.id, "account_id": call.member.id, "created_at": now, "event": event.model_dump()}
            if rows.setdefault(event.id, row) is row:
                new.append(row)
            elif rows[event.id]["event"] != row["event"]:
                raise conflict("an event")
        if new:
            call.store(db, len(json.dumps(new)))
            db.execute(telemetry.insert(), new)
    call.repeated = not new
    return [Received(**rows[event.id]["event"], received_at=rows[event.id]["created_at"]) for event in events]
