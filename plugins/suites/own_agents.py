"""Agents of the user's own: a Python function, or an HTTP endpoint. evx calls them, and starts no process."""

import contextlib
import functools
import json
import os
import re
import time
import traceback
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, SupportsFloat

import attrs

from evx.core.codec import STORED, camel
from evx.core.errors import EvxError, describe
from evx.core.kit import foreign
from evx.core.kit.prices import priced
from evx.core.launch import Provider, Setting, Stage
from evx.core.plan import Arm
from evx.core.process import Command, Exit
from evx.core.text import clip, well_formed
from evx.core.trace import MAX_EVENT_TEXT, Event, Trace, Usage
from evx.core.trial import Ending
from evx.core.turns import Outcome
from evx.plugins.suites.assertions import Unavailable
from evx.plugins.suites.declarations import Http
from evx.plugins.suites.supervision import called, resolved

_NOT_ITS_FAULT = re.compile(r"Connect|RateLimit|Timeout|Overloaded|Authentication|Unavailable|Throttl|URLError")


@attrs.frozen(kw_only=True)
class Call:
    """A tool call that the agent made."""

    name: str = attrs.field(kw_only=False)
    input: dict[str, Any] | None = attrs.field(default=None, kw_only=False)
    output: Any = None
    failed: bool = False


@attrs.frozen(kw_only=True)
class Reply:
    """Leave `calls` as None unless they are all known: assertions on them are then unavailable."""

    text: str = attrs.field(kw_only=False)
    calls: tuple[Call, ...] | None = attrs.field(default=None, converter=attrs.converters.optional(tuple))
    usage: Usage = Usage()
    data: Any = None


@attrs.frozen(kw_only=True)
class Request:
    """What an agent is told beside the prompt."""

    prompt: str
    messages: Sequence[dict[str, str]]  # The conversation, this prompt included, each with `role` and `content`.
    conversation: str  # An id that no other conversation has.
    model: str | None
    effort: str | None
    flags: dict[str, Any]
    workspace: Path
    state: dict[str, Any]  # Lasts for the conversation.


class InProcess:
    """The harnesses `function` and `http`, which a suite calls through `respond`."""

    inherited: tuple[str, ...] = ()
    attaches_mcp = False
    can_be_read_only = False

    def validate(self, arm: Arm) -> None:
        raise ValueError(
            f"harness cannot be named {arm.harness}. It stands for a suite's Agent(function) or Http(url)."
        )

    def check(self, arm: Arm, root: str) -> str:
        return ""

    def provider(self, arm: Arm) -> Provider:
        if arm.api_key_env and not os.environ.get(arm.api_key_env, "").strip():
            raise EvxError("credential_missing", f"{arm.api_key_env} is not set.", fix=f"Export {arm.api_key_env}.")
        return Provider()

    def command(self, setting: Setting) -> Command:
        raise EvxError("suite_only", f"The harness {setting.arm.harness} works only in a suite.")

    def decode(self, lines: Iterable[str], exit: Exit, arm: Arm) -> Trace:
        return Trace(complete=False)


def respond(
    agent: Http | Callable[..., object], request: Request, stage: Stage, seconds: float
) -> tuple[Outcome, Reply]:
    started, ending, reason, reply = time.monotonic(), Ending.FINISHED, "", Reply("")
    try:
        found = _posted(agent, request, seconds) if isinstance(agent, Http) else called(agent, request.prompt, request)
        reply = _as_reply(resolved(found, seconds))
    except (Exception, SystemExit) as error:
        if time.monotonic() - started >= seconds:
            ending = Ending.TIMED_OUT
        elif _is_outage(error):
            ending, reason = Ending.OUTAGE, f"The agent could not be measured: {describe(error)}"
        else:
            ending, reason = Ending.CRASHED, f"The agent raised {describe(error)}"
        reply = Reply("", data="".join(traceback.format_exception(error)))
    arm = stage.arm
    usage = arm.price.applied(reply.usage) if arm.price else priced(reply.usage, arm.model)
    said = [Event(kind="message", text=clip(reply.text, MAX_EVENT_TEXT))] if reply.text else []
    trace = Trace(
        answer=well_formed(reply.text),
        events=(*map(_event, reply.calls or ()), *said),
        usage=usage,
        model=arm.model,
        complete=ending is Ending.FINISHED,
    )
    return Outcome(trace=trace, ending=ending, reason=clip(reason), seconds=time.monotonic() - started), reply


def _as_reply(found: object) -> Reply:
    """In plain types that the record can hold. A mistake in the form says nothing about the agent's work."""
    if not isinstance(found, str | dict | Reply):
        raise Unavailable(f"it returned {type(found).__name__}, and must return text or a Reply")
    if isinstance(found, str):
        return Reply(found)
    try:
        fields = _fields(found)
        plain = {
            "text": fields.get("text"),
            "usage": {camel(key): _figure(each) for key, each in _fields(fields.get("usage", {})).items()},
        }
        plain |= {"calls": [_call(_fields(each)) for each in fields["calls"]]} if "calls" in fields else {}
        return attrs.evolve(STORED.typed(plain, Reply), data=fields.get("data"))
    except (ValueError, TypeError, RecursionError) as error:
        raise Unavailable(f"its reply has the wrong form: {error}") from None


def _fields(value: Any) -> dict[str, Any]:
    if not (isinstance(value, dict) or attrs.has(type(value))):
        raise TypeError(f"a {type(value).__name__} is in the place of a Call, a Usage or a dict")
    given = value if isinstance(value, dict) else attrs.asdict(value, recurse=False)
    return {key: each for key, each in given.items() if each is not None}


def _figure(value: Any) -> Any:
    """A provider's own usage may have parts that are no figures. Those under other keys than ours are dropped."""
    if isinstance(value, SupportsFloat) and not 0 <= (value := float(value)) < 1e15:
        raise ValueError(f"its usage has {value}")
    return value


def _call(fields: dict[str, Any]) -> dict[str, Any]:
    """OpenAI gives a call's input as JSON text. Any other input that is no mapping is kept under the key `input`."""
    given = fields.get("input", fields.get("arguments"))
    if isinstance(given, str) and given.lstrip().startswith("{"):
        with contextlib.suppress(ValueError):
            given = foreign.loads(given)
    given = given if isinstance(given, dict | None) else {"input": given}
    plain: dict[str, Any] = foreign.loads(json.dumps({**fields, "input": given}, default=str))
    return plain


def _event(call: Call) -> Event:
    output = call.output if isinstance(call.output, str | None) else json.dumps(call.output, ensure_ascii=False)
    shell, given = call.name.lower() in ("shell", "bash"), call.input or {}
    text = given.get("command", given.get("input")) if shell else None
    return Event(
        kind="mcp" if call.name.startswith("mcp__") else "command" if shell else "tool",
        tool=call.name,
        text=clip(text if isinstance(text, str) else json.dumps(given, ensure_ascii=False), MAX_EVENT_TEXT),
        input=call.input,
        output=output and clip(output, MAX_EVENT_TEXT),
        failed=call.failed,
    )


def _is_outage(error: BaseException | None) -> bool:
    """SDKs have errors of their own, but agree on how to name them and where to put the status."""
    for _ in range(10):
        if error is None:
            return False
        status = getattr(error, "status_code", None) or getattr(getattr(error, "response", None), "status_code", None)
        if isinstance(status, int):
            return status in (401, 402, 403, 408, 429) or status >= 500
        if any(_NOT_ITS_FAULT.search(kind.__name__) for kind in type(error).__mro__):
            return True
        error = error.__cause__
    return False


def _posted(agent: Http, request: Request, seconds: float) -> object:
    from evx.core.kit import http

    body = attrs.asdict(request, filter=lambda field, _: field.name not in ("workspace", "state"))
    headers = {"Authorization": f"Bearer {os.environ[agent.token_env].strip()}"} if agent.token_env else {}
    try:
        response = _client().post(agent.url, json=body, headers=headers, timeout=seconds)
    except http.FAILURES as error:
        raise Unavailable(f"its endpoint did not answer: {http.reason(error)}") from None
    if not response.is_success:
        said = f"its endpoint answered {response.status_code}: {clip(response.text, 300)}"
        raise (RuntimeError if response.status_code == 500 else Unavailable)(said)
    kind = response.headers.get("content-type", "")
    if "json" not in kind and not kind.startswith("text/plain"):
        raise Unavailable(f'its endpoint answered with "{kind}", which is neither JSON nor text/plain')
    return foreign.loads(response.text) if "json" in kind else response.text


@functools.cache
def _client() -> Any:
    import httpx

    from evx.core.kit import http

    return http.client(timeout=604_800, cookies=http.no_cookies(), limits=httpx.Limits(max_connections=None))
