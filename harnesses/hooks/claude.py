"""The output of `claude -p` as JSON or as a stream, and what Claude Code gives to a hook on stdin."""

from collections.abc import Iterator
from typing import Any

from evx.core.kit.measurements import Decode, HookFormat, Items, Measurement
from evx.core.trace import Usage

_EVENTS = (
    *("SessionStart", "SessionEnd", "UserPromptSubmit", "Stop", "StopFailure", "SubagentStart", "SubagentStop"),
    *("PreToolUse", "PostToolUse", "PostToolUseFailure", "PermissionRequest", "PermissionDenied"),
    *("Notification", "PreCompact", "PostCompact"),
)


def _results(items: Items, decode: Decode) -> Iterator[Measurement]:
    start = 0
    for at, item in enumerate(items):
        if item.get("type") == "result":
            trace, streamed = (
                decode(items[start : at + 1]),
                any(each.get("type") == "assistant" for each in items[start:at]),
            )
            # The decoder knows when Claude has priced a model that it has no price for.
            cost = trace.usage.cost_usd if item.get("modelUsage") else item.get("total_cost_usd")
            yield Measurement(
                event="result-error" if item.get("is_error") else "result",
                items=[item],
                session=item.get("session_id"),
                usage=_main_agent(item.get("usage") or {}, cost),
                duration_ms=item.get("duration_ms"),
                turns=item.get("num_turns"),
                trace=trace if streamed else None,
                coverage={"tokens": "main-agent", "cost": "estimate-with-subagents"},
            )
            start = at + 1


def _main_agent(counts: dict[str, Any], cost: float | None) -> Usage:
    fresh, read, written = (counts.get(f"{kind}input_tokens") for kind in ("", "cache_read_", "cache_creation_"))
    return Usage(
        input_tokens=None if fresh is None else fresh + (read or 0) + (written or 0),
        cache_read_tokens=read,
        cache_write_tokens=written,
        output_tokens=counts.get("output_tokens"),
        reasoning_tokens=(counts.get("output_tokens_details") or {}).get("thinking_tokens"),
        cost_usd=cost,
    )


def _hooks(items: Items, decode: Decode) -> Iterator[Measurement]:
    for item in items:
        if name := item.get("hook_event_name"):
            yield Measurement(event=name if name in _EVENTS else "other", items=[item])


FORMATS = {"claude-result": HookFormat(_results), "claude-hook": HookFormat(_hooks, needs_run_id=True)}
