"""What a harness can measure in the output of an agent that evx did not start."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import attrs

from evx.core.trace import Trace, Usage

Items = Sequence[dict[str, Any]]
Decode = Callable[[Items], Trace]  # The harness's own `decode`.


@attrs.frozen(kw_only=True)
class Measurement:
    """Figures and fixed words. `items` and `session` are only ever hashed, so no text of the capture gets out."""

    event: str
    items: Items  # The part of the capture that this is about.
    session: object = None  # The provider's own id for the run.
    usage: Usage | None = None  # None for a lifecycle observation.
    duration_ms: float | None = None
    turns: int | None = None
    trace: Trace | None = None  # Where the capture holds every tool call.
    coverage: Mapping[str, str] = attrs.Factory(dict)  # Whose work the tokens and the cost include.


@attrs.frozen
class HookFormat:
    """An entry of a harness's `hook_formats`. `read` yields nothing for a capture of another format."""

    read: Callable[[Items, Decode], Iterable[Measurement]]
    needs_run_id: bool = False
