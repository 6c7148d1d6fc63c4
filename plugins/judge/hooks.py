"""Claude Code's PreToolUse and PostToolUse hooks.

Claude Code runs the call if a hook fails or times out, and skips its own prompt if a hook says `allow`. So this one
turns every failure into a decision, keeps its own deadline, and says nothing when it has no objection.
"""

import json
import os
import signal
import sys
from collections.abc import Callable
from typing import Any

from evx.core.errors import EvxError, describe

SECONDS = 50.0  # Claude Code has given hooks as little as 60.
_EVENTS = {"pre": ("PreToolUse",), "post": ("PostToolUse", "PostToolUseFailure")}
_WITHHELD = "[Withheld by evx judge]"


def failing_closed(phase: str, run: Callable[[], int]) -> int:
    try:
        return run()
    except Exception as error:
        if isinstance(error, EvxError) and sys.stdin.isatty():
            raise
        _refuse(phase, f"it could not judge the call. {describe(error)}")
        return 0


def hook(
    phase: str,
    evals: str,
    backend: str | None = None,
    as_json: bool = False,
    timeout: float = SECONDS,
    **unmeasured: Any,
) -> int:
    from evx.plugins.judge.gates import Gate
    from evx.plugins.judge.sessions import sample_of
    from evx.plugins.judge.single import read_json

    def late(*_: object) -> None:
        _refuse(phase, f"it had no verdict within {timeout:g} seconds.")
        os._exit(0)  # A request in another thread would hold up an orderly exit.

    if phase not in _EVENTS:
        raise EvxError("usage", f'The hook is pre or post, not "{phase}".')
    signal.signal(signal.SIGALRM, late)
    signal.setitimer(signal.ITIMER_REAL, timeout)
    unmeasured.setdefault("on_error", "block" if phase == "post" else "escalate")
    gate = Gate(evals, backend=backend, **unmeasured)
    event = read_json("-")
    if not isinstance(event, dict) or not isinstance(event.get("tool_name"), str):
        raise EvxError("sample_invalid", "The input is no event of a tool: it has no tool_name.")
    if (name := event.get("hook_event_name", _EVENTS[phase][0])) not in _EVENTS[phase]:
        signal.setitimer(signal.ITIMER_REAL, 0)
        _refuse("pre" if name in _EVENTS["pre"] else "post", f"`hook {phase}` was given the event {str(name)[:40]}.")
        return 0
    decision = gate.check(sample_of(event, phase))
    signal.setitimer(signal.ITIMER_REAL, 0)
    reason = f"evx judge ({decision.usage.backend or 'no model asked'}): {decision.reason}"
    if decision.action != "allow" and phase == "pre":
        _print(_before("deny" if decision.action == "block" else "ask", reason))
    elif decision.action != "allow":
        response = event.get("tool_response")
        withheld = decision.action == "block" and any(result.passed is False for result in decision.results)
        shown = _withheld(response) if withheld else decision.redacted(response)
        own = {"hookEventName": name} | ({"updatedToolOutput": shown} if shown != response else {})
        found = any("tool_result" in result.places or "output" in result.places for result in decision.results)
        if decision.action == "block" or (found and shown == response):  # A failed call's error cannot be replaced.
            _print({"decision": "block", "reason": reason} | ({"hookSpecificOutput": own} if shown != response else {}))
        else:
            _print({"hookSpecificOutput": own | {"additionalContext": reason}})
    return 0


def _withheld(response: Any, key: str = "") -> Any:
    """Claude Code takes a new result only in the shape of the old one."""
    if isinstance(response, dict):
        return {name: _withheld(each, name) for name, each in response.items()}
    if isinstance(response, list):
        return [_withheld(each, key) for each in response]
    is_tag = key in ("type", "mode", "status") and isinstance(response, str) and response.isidentifier()
    return _WITHHELD if isinstance(response, str) and response and not is_tag else response


def _before(decision: str, reason: str) -> dict[str, Any]:
    own = {"hookEventName": "PreToolUse", "permissionDecision": decision, "permissionDecisionReason": reason}
    return {"hookSpecificOutput": own}


def _refuse(phase: str, why: str) -> None:
    reason = f"evx judge: {why}"
    _print(_before("deny", reason) if phase == "pre" else {"decision": "block", "reason": reason})


def _print(reply: dict[str, Any]) -> None:
    print(json.dumps(reply), flush=True)
