"""The output of `codex exec --json`, and the argument of Codex's `notify` program."""

from collections.abc import Iterator

from evx.core.kit.measurements import Decode, HookFormat, Items, Measurement

_ENDS = {"turn.completed": "turn-completed", "turn.failed": "turn-failed"}


def _turns(items: Items, decode: Decode) -> Iterator[Measurement]:
    """The decoder reads one turn. A file that several runs were appended to holds more."""
    start, begun = 0, False
    for at, item in enumerate(items):
        kind = str(item.get("type"))
        if kind in ("thread.started", "turn.started") and begun:
            yield _turn("turn-unfinished", items[start:at], decode)
            start, begun = at, False
        begun = begun or kind == "turn.started"
        if kind in _ENDS:
            yield _turn(_ENDS[kind], items[start : at + 1], decode)
            start, begun = at + 1, False
    if begun:
        yield _turn("turn-unfinished", items[start:], decode)


def _turn(event: str, items: Items, decode: Decode) -> Measurement:
    trace = decode(items)
    whole = trace if trace.complete else None
    return Measurement(event=event, items=items, usage=trace.usage, trace=whole, coverage={"tokens": "as-reported"})


def _notifications(items: Items, decode: Decode) -> Iterator[Measurement]:
    for item in items:
        if item.get("type") == "agent-turn-complete":
            yield Measurement(event="agent-turn-complete", items=[item], session=item.get("thread-id"))


FORMATS = {"codex-jsonl": HookFormat(_turns, needs_run_id=True), "codex-notify": HookFormat(_notifications)}
