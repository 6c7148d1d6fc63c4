"""Builds a Trace while a harness reads its agent's stream."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

import attrs

from evx.core.kit import foreign
from evx.core.kit.prices import priced
from evx.core.process import Exit
from evx.core.text import clip
from evx.core.trace import MAX_EVENT_TEXT, Event, EventKind, Trace, Usage
from evx.core.trial import Ending

Json = dict[str, Any]

_KINDS: dict[str, EventKind] = {
    "bash": "command",
    "read": "read",
    **dict.fromkeys(("edit", "multiedit", "notebookedit", "write", "patch", "apply_patch"), "edit"),
    **dict.fromkeys(("grep", "glob", "find", "ls", "list"), "search"),
    **dict.fromkeys(("webfetch", "websearch"), "web"),
}
_SUBJECTS = ("command", "pattern", "url", "query", "file_path", "filePath", "path")
# The agent filled its own context. The provider says so, but the fault is not the provider's.
_OVERFLOW = re.compile(
    r"context.?(window|length|overflow)|prompt is too long|maximum context|exceeded the \d+ output token max", re.I
)


class Transcript:
    def __init__(self, model: str | None) -> None:
        self.model = model
        self.answer = ""
        self.conversation: str | None = None
        self.usage = Usage()
        self.complete = False
        self.failure: str | None = None
        self.outage: str | None = None
        self.provider_error: str | None = None  # The latest one, until the model answers again.
        self._events: list[Event] = []
        self._calls: dict[str, int] = {}
        self._started = False

    def read(self, lines: Iterable[str]) -> Iterator[Json]:
        for item in foreign.objects(lines):
            self._started = True
            yield item

    def note(self, kind: EventKind, text: str) -> None:
        if text:
            self._events.append(Event(kind=kind, text=clip(text, MAX_EVENT_TEXT)))

    def call(self, id: str, tool: str, input: object, *, kind: EventKind | None = None, text: str = "") -> None:
        """A tool call. A second call with the same id replaces the first."""
        arguments = input if isinstance(input, dict) else {}
        kind = kind or ("mcp" if tool.startswith("mcp__") else _KINDS.get(tool.lower(), "tool"))
        if not text and kind not in ("mcp", "tool"):
            text = next((str(arguments[key]) for key in _SUBJECTS if key in arguments), "")
        event = Event(kind=kind, text=clip(text, MAX_EVENT_TEXT), tool=tool, input=arguments)
        if id in self._calls:
            self._events[self._calls[id]] = event
        else:
            self._calls[id] = len(self._events)
            self._events.append(event)

    def result(self, id: str, output: str, *, failed: bool, exit_code: int | None = None) -> None:
        if (index := self._calls.pop(id, None)) is not None:
            event = self._events[index]
            if event.kind != "command":
                exit_code = None
            elif exit_code is None and not failed:
                exit_code = 0
            failed = failed or bool(exit_code)
            self._events[index] = attrs.evolve(
                event, output=clip(output, MAX_EVENT_TEXT), exit_code=exit_code, failed=failed
            )

    def trace(self, exit: Exit) -> Trace:
        outage, failure = self.provider_error, self.failure
        if outage and _OVERFLOW.search(outage):
            outage, failure = None, outage
        elif outage:
            outage = f"its provider did not answer: {outage}"
        elif not self._started and exit.ending is Ending.CRASHED:
            outage = f"it did not start, and {exit.explained()}"
        return Trace(
            answer=self.answer,
            events=tuple(self._events),
            usage=priced(self.usage, self.model),
            model=self.model,
            conversation=self.conversation if isinstance(self.conversation, str) else None,
            complete=self.complete,
            failure=failure,
            outage=self.outage or outage,
        )


def text_of(content: object) -> str:
    """The text in a string, or in a list of content blocks."""
    if isinstance(content, list):
        return "\n".join(str(block["text"]) for block in content if isinstance(block, dict) and "text" in block)
    return "" if content is None else str(content)


def exit_code_in(pattern: str, text: str) -> int | None:
    """Some agents give a failed command's status only in words."""
    return int(found[1]) if (found := re.search(pattern, text)) else None
