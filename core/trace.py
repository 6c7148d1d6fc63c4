"""What an agent did, in the same terms for every harness."""

from collections.abc import Iterable
from typing import Any, Literal

import attrs

MAX_EVENT_TEXT = 100_000  # Characters. The raw stream keeps the rest.
EventKind = Literal[
    "message", "reasoning", "command", "read", "edit", "search", "web", "mcp", "tool", "notice", "connection"
]


@attrs.frozen(kw_only=True)
class Usage:
    """Tokens and money. None means not reported, which is not zero."""

    input_tokens: int | None = None  # Cache reads and writes included.
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    output_tokens: int | None = None  # Reasoning included.
    reasoning_tokens: int | None = None
    cost_usd: float | None = None

    @classmethod
    def total(cls, parts: Iterable["Usage"]) -> "Usage":
        """Add up. A figure that any part lacks is unknown for the whole."""
        columns: list[Any] = list(zip(*(attrs.astuple(part) for part in parts), strict=True))
        sums: list[Any] = [None if None in column else sum(column) for column in columns]
        return cls(**dict(zip(attrs.fields_dict(cls), sums, strict=False)))


@attrs.frozen(kw_only=True)
class Event:
    kind: EventKind
    text: str = ""  # What was said, or the command line, path, query or URL of a call.
    tool: str | None = None  # The agent's own name for the tool.
    input: dict[str, Any] | None = None
    output: str | None = None  # None when the call never came back.
    exit_code: int | None = None
    failed: bool = False
    source: Literal["agent", "observed"] = "agent"  # The agent's own report, or what a sandbox saw from outside.


@attrs.frozen(kw_only=True)
class Trace:
    schema: Literal["evx.trace/v1"] = "evx.trace/v1"
    answer: str = ""
    events: tuple[Event, ...] = ()
    usage: Usage = Usage()
    model: str | None = None
    complete: bool = True  # The stream reached its closing event.
    failure: str | None = None  # The agent's own word that it gave up.
    outage: str | None = None  # Why the agent could not be measured: its provider refused, or it never started.
