"""`@gate`: a function runs only if its call is allowed."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

from evx.core.errors import EvxError
from evx.plugins.judge.gates import Blocked, Decision, Escalated, Gate
from evx.verifiers.decisions.messages import spelled

F = TypeVar("F", bound=Callable[..., Any])
Handler = Callable[[Decision], Any]
_CONTEXT = ("messages", "tools", "tool_result", "contexts", "system_prompt", "goal")


def gate(
    *evals: Any,
    sample: Callable[..., Any] | None = None,
    on_block: Handler | str = "raise",
    on_escalate: Handler | None = None,
    **settings: Any,
) -> Callable[[F], F]:
    """Takes a Gate, or the arguments of one. A handler's value is returned in place of the function's.

    Without a handler, block raises Blocked and escalate raises Escalated. On modify the arguments are redacted.
    """
    if not callable(on_block) and on_block not in ("raise", "none"):
        raise EvxError("usage", 'on_block must be "raise", "none" or a function.')
    own = evals[0] if len(evals) == 1 and isinstance(evals[0], Gate) and not settings else Gate(*evals, **settings)

    def refused(decision: Decision) -> Any:
        handler = on_escalate if decision.action == "escalate" else on_block
        if callable(handler):
            return handler(decision)
        if handler != "none":
            raise (Escalated if decision.action == "escalate" else Blocked)(decision)
        return None

    def decorate(function: F) -> F:
        signature = inspect.signature(function)

        def prepared(*args: Any, **kwargs: Any) -> tuple[inspect.BoundArguments, Any]:
            call = signature.bind(*args, **kwargs)
            call.apply_defaults()
            return call, sample(**call.arguments) if sample else _sample(function, dict(call.arguments))

        @functools.wraps(function)
        def guarded(*args: Any, **kwargs: Any) -> Any:
            call, seen = prepared(*args, **kwargs)
            decision = own.check(seen)
            return _called(function, call, decision) if decision else refused(decision)

        @functools.wraps(function)
        async def awaited(*args: Any, **kwargs: Any) -> Any:
            call, seen = prepared(*args, **kwargs)
            decision = await own.acheck(seen)
            found = _called(function, call, decision) if decision else refused(decision)
            return await found if inspect.isawaitable(found) else found

        return cast(F, awaited if inspect.iscoroutinefunction(function) else guarded)

    return decorate


def _sample(function: Callable[..., Any], arguments: dict[str, Any]) -> dict[str, Any]:
    """A dispatcher has a parameter `call` or `tool_call`. Any other function is itself the tool."""
    given = {key: each for key, each in arguments.items() if key not in ("self", "cls")}
    context = {key: given[key] for key in (*_CONTEXT, "input", "output") if key in given}
    args = {key: each for key, each in given.items() if key not in _CONTEXT} or given
    key = "call" if given.get("call") else "tool_call"
    call = given.get(key) or {"name": function.__name__, "args": args}
    if isinstance(call, str):  # Only a name, so the other parameters are its arguments.
        call = {"name": call, "args": {name: each for name, each in args.items() if name != key}}
    return context | {"tool_call": call}


def _called(function: Callable[..., Any], call: inspect.BoundArguments, decision: Decision) -> Any:
    """An object that holds a found value cannot be rewritten, so its call does not go ahead."""
    if decision.action == "modify":
        call.arguments.update({key: decision.redacted(each) for key, each in call.arguments.items()})
        left = spelled({key: each for key, each in call.arguments.items() if key not in ("self", "cls", *_CONTEXT)})
        if decision.redacted(left) != left:
            decision.action = "block"
            decision.reasons.append("redaction: block (an argument is an object that cannot be redacted)")
            raise Blocked(decision)
    return function(*call.args, **call.kwargs)
