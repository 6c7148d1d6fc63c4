"""What an agent did, in the same terms for every harness."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal

import attrs

from evx.core.codec import Range

MAX_EVENT_TEXT = 100_000  # Characters. The raw stream keeps the rest.
EventKind = Literal[
    "prompt", "message", "reasoning", "command", "read", "edit", "search", "web", "mcp", "tool", "notice", "connection"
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

    @property
    def tokens(self) -> int | None:
        return (
            None if self.input_tokens is None or self.output_tokens is None else self.input_tokens + self.output_tokens
        )

    def beyond(self, earlier: "Usage") -> "Usage":
        """For a running total: what has been added since."""
        pairs = zip(attrs.astuple(self), attrs.astuple(earlier), strict=True)
        added: list[Any] = [None if now is None or now < (then or 0) else now - (then or 0) for now, then in pairs]
        return Usage(**dict(zip(attrs.fields_dict(Usage), added, strict=True)))

    @classmethod
    def total(cls, parts: Iterable["Usage"]) -> "Usage":
        """Add up. A figure that any part lacks is unknown for the whole."""
        columns: list[Any] = list(zip(*(attrs.astuple(part) for part in parts), strict=True))
        sums: list[Any] = [None if None in column else sum(column) for column in columns]
        return cls(**dict(zip(attrs.fields_dict(cls), sums, strict=False)))


Dollars = Annotated[float, Range(0, 1_000_000)]


@attrs.frozen(kw_only=True)
class Price:
    """Dollars for a million tokens. Cached tokens cost as much as other input unless stated."""

    input: Dollars
    output: Dollars
    cache_read: Dollars | None = None
    cache_write: Dollars | None = None

    def applied(self, usage: Usage) -> Usage:
        if usage.input_tokens is None or usage.output_tokens is None:
            return usage
        cost = usage.input_tokens * self.input + usage.output_tokens * self.output
        for count, rate in ((usage.cache_read_tokens, self.cache_read), (usage.cache_write_tokens, self.cache_write)):
            cost += count * (rate - self.input) if count and rate is not None else 0
        return attrs.evolve(usage, cost_usd=round(cost / 1e6, 8))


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
    conversation: str | None = None  # The agent's own id for it, by which a later turn goes on.
    treated: bool | None = None  # Whether the plan's treatment reached the model. None where nobody could tell.
    complete: bool = True  # The stream reached its closing event.
    failure: str | None = None  # The agent's own word that it gave up.
    outage: str | None = None  # Why the agent could not be measured: its provider refused, or it never started.
