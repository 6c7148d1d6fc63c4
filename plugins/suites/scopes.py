"""Assertions on what an agent said and did. A turn, a conversation and a whole attempt all have them."""

import fnmatch
import json
import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from evx.core.text import clip
from evx.core.trace import Event, Usage
from evx.plugins.suites.assertions import Assertion, Sheet, Stopped, Unavailable
from evx.plugins.suites.exchanges import Exchange
from evx.plugins.suites.judged import Judging
from evx.plugins.suites.matchers import Matcher, having, matcher, shown

_KINDS = {"command": "shell", "read": "read", "edit": "edit", "search": "search", "web": "web", "mcp": "mcp"}
_CLIPPED = re.compile(r" \[\+[0-9,]+ characters\]\Z")
Test = Callable[[Event], bool]


class Scope:
    def __init__(self, sheet: Sheet, exchanges: list[Exchange]) -> None:
        self._sheet, self._exchanges = sheet, exchanges

    @property
    def reply(self) -> str:
        """The latest one."""
        return self._had()[-1].trace.answer

    @property
    def calls(self) -> list[Event]:
        """Where they are not all known, the attempt is errored even if the eval catches what this raises."""
        try:
            return self._all_calls()
        except Unavailable as missing:
            self._sheet.add("the tool calls", "assertion", {"threshold": 1, "unavailable": str(missing)})
            raise

    @property
    def usage(self) -> Usage:
        return Usage.total(each.trace.usage for each in self._had())

    @property
    def judge(self) -> Judging:
        return Judging(self._sheet, self._exchanges)

    def succeeded(self) -> Assertion:
        """The agent answered. One that crashes, gives up or times out ends the attempt before this."""
        return self._sheet.measure("the agent finished", lambda: bool(self._had()))

    def said(self, expected: object) -> Assertion:
        """Of all the replies in the scope, as one text."""
        return self._about_replies("the reply", matcher(expected, in_text=True))

    def never_said(self, expected: object) -> Assertion:
        return self._about_replies("the reply", ~matcher(expected, in_text=True))

    def called(
        self,
        tool: str = "*",
        *,
        input: object = None,
        text: object = None,
        output: object = None,
        failed: bool | None = None,
        count: int | tuple[int, int | None] = (1, None),
    ) -> Assertion:
        """`tool` is the agent's name for it, `server.tool`, or a kind: shell, read, edit, search, web or mcp."""
        tests: dict[str, Test] = {tool: lambda call: _is(call, tool)}
        if input is not None:
            wanted = having(input) if isinstance(input, Mapping) else matcher(input, in_text=True)
            seen: Callable[[Any], Any] = _values if wanted.textual else dict
            tests[f"input {wanted.description}"] = lambda call: wanted.measure(seen(_known(call.input))) == 1
        for field, expected in (("text", text), ("output", output)):
            if expected is not None:
                found = matcher(expected, in_text=True)
                tests[f"{field} {found.description}"] = _on_text(field, found)
        if failed is not None:
            tests["failed" if failed else "not failed"] = lambda call: (
                _known(call.output) is None or call.failed == failed
            )
        least, most = (count, count) if isinstance(count, int) else count
        times = f"{least}" if least == most else f"at least {least}" if most is None else f"{least} to {most}"
        shell = _is(Event(kind="command", tool="exec_command"), tool)
        return self._counted(f"calls of {', '.join(tests)}: {times}", list(tests.values()), least, most, shell)

    def not_called(
        self, tool: str = "*", *, input: object = None, text: object = None, output: object = None
    ) -> Assertion:
        return self.called(tool, input=input, text=text, output=output, count=0)

    def called_in_order(self, *tools: str) -> Assertion:
        """Other calls may come between them."""
        if not tools:
            raise TypeError("called_in_order() needs the names of tools.")

        def observe() -> bool:
            calls = iter(self._seen())
            return all(any(_is(call, tool) for call in calls) for tool in tools) or self._all_calls() is None

        return self._sheet.measure(f"calls in the order {', '.join(tools)}", observe, ", ".join(tools), self._listed())

    def used_skill(self, name: str, *, count: int | tuple[int, int | None] = (1, None)) -> Assertion:
        """The agent loaded it with its skill tool, or read its SKILL.md. `count=0` asserts that it did not."""

        def loads(call: Event) -> bool:
            if (call.tool or "").lower() == "skill":
                return name in (call.input or {}).values() and not call.failed
            return call.kind in ("read", "command") and f"/{name}/SKILL.md" in call.text and not call.failed

        least, most = (count, count) if isinstance(count, int) else count
        return self._counted(f"the skill {name} is {'used' if least else 'not used'}", [loads], least, most, False)

    def within(
        self, *, tokens: int | None = None, dollars: float | None = None, seconds: float | None = None
    ) -> Assertion:
        given = {"tokens": tokens, "dollars": dollars, "seconds": seconds}
        limits = {key: value for key, value in given.items() if value is not None}
        if not limits:
            raise TypeError("within() needs tokens, dollars or seconds.")
        usage = Usage.total(each.trace.usage for each in self._exchanges)
        spent = {
            "tokens": usage.tokens,
            "dollars": usage.cost_usd,
            "seconds": sum(each.seconds for each in self._exchanges),
        }

        def observe() -> bool:
            self._had()
            return all(_known(spent[key], f"the agent did not report its {key}") <= limits[key] for key in limits)

        wanted = ", ".join(f"{value:g} {key}" for key, value in limits.items())
        return self._sheet.measure(
            f"within {wanted}", observe, wanted, ", ".join(f"{spent[key]} {key}" for key in limits)
        )

    def _had(self) -> list[Exchange]:
        if not self._exchanges:
            raise Unavailable("nothing has been sent to the agent")
        return self._exchanges

    def _all_calls(self) -> list[Event]:
        if any(each.hidden for each in self._had()):
            raise Unavailable("the agent does not report all of its tool calls")
        return self._seen()

    def _seen(self) -> list[Event]:
        events = (event for each in self._exchanges for event in each.trace.events)
        return [event for event in events if event.tool and event.source == "agent"]

    def _listed(self) -> str:
        calls = [f"{call.tool}({clip(repr(call.text or call.input), 120)})" for call in self._seen()[:20]]
        return ", ".join(calls) or "no call"

    def _about_replies(self, subject: str, expected: Matcher) -> Assertion:
        text = "\n\n".join(each.trace.answer for each in self._exchanges)
        fact = f"{subject} {expected.description}"
        return self._sheet.measure(
            fact, lambda: bool(self._had()) and expected.measure(text), expected.description, shown(text)
        )

    def _counted(self, fact: str, tests: Sequence[Test], least: int, most: int | None, shell: bool) -> Assertion:
        """It holds or fails only if it would, whatever the calls that cannot be told were."""

        def observe() -> bool:
            sure, doubtful, doubt = 0, 0.0, "the agent does not report all of its tool calls"
            if any(each.hidden == "all" or (each.hidden and shell) for each in self._had()):
                doubtful = math.inf
            for call in self._seen():
                try:
                    sure += all(test(call) for test in tests)
                except Unavailable as missing:
                    doubtful, doubt = doubtful + 1, str(missing)
            limit = math.inf if most is None else most
            if sure > limit or sure + doubtful < least:
                return False
            if sure < least or sure + doubtful > limit:
                raise Unavailable(doubt)
            return True

        return self._sheet.measure(fact, observe, fact, self._listed())


class Turn(Scope):
    """One prompt, and all that the agent did up to its reply."""

    @property
    def data(self) -> Any:
        """What an agent of your own returned as `data`, or else the reply as JSON. Other text fails the attempt."""
        if self._exchanges[0].data is not None:
            return self._exchanges[0].data
        fenced = re.fullmatch(r"(?s)\s*```\w*\n(.*)```\s*", self.reply)
        try:
            return json.loads(fenced[1] if fenced else self.reply)
        except (ValueError, RecursionError):
            self._sheet.measure("the reply is JSON", lambda: False, "JSON", shown(self.reply))
            raise Stopped from None


def _is(call: Event, tool: str) -> bool:
    own = (call.tool or "").lower()
    server, _, bare = own.removeprefix("mcp__").partition("__")
    names = [own, _KINDS.get(call.kind, own), *([bare, f"{server}.{bare}"] if own.startswith("mcp__") else [])]
    names += ["bash"] if call.kind == "command" else []
    return any(fnmatch.fnmatchcase(name, tool.lower()) for name in names)


def _values(data: Any) -> str:
    """All the values in a call's input, one on each line."""
    if isinstance(data, dict | list):
        return "\n".join(map(_values, data.values() if isinstance(data, dict) else data))
    return str(data)


def _on_text(field: str, expected: Matcher) -> Test:
    def test(call: Event) -> bool:
        text = _known(getattr(call, field))
        found = expected.measure(text) == 1
        if _CLIPPED.search(text) and not (found and expected.lasting):
            raise Unavailable(f"a call's {field} is too long to be kept whole")
        return found

    return test


def _known(value: Any, otherwise: str = "part of a call was not reported") -> Any:
    if value is None:
        raise Unavailable(otherwise)
    return value
