"""Turns as they were recorded."""

from collections.abc import Sequence
from typing import Any

import attrs

from evx.core.trace import Event, Trace, Usage


@attrs.frozen(kw_only=True)
class Exchange:
    """One turn as it was recorded."""

    prompt: str
    trace: Trace
    seconds: float
    data: Any = None
    hidden: str | None = None  # The calls that the trace may lack: "all", or "shell".


def whole(exchanges: Sequence[Exchange]) -> Trace:
    """Several turns as one trace, in which each prompt is an event."""
    events = [event for each in exchanges for event in (Event(kind="prompt", text=each.prompt), *each.trace.events)]
    if not exchanges:
        return Trace(usage=Usage(input_tokens=0, output_tokens=0, cost_usd=0))
    usage = Usage.total(each.trace.usage for each in exchanges)
    return attrs.evolve(exchanges[-1].trace, events=tuple(events), usage=usage)
