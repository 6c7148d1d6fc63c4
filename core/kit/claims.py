"""What an agent says that it made. A claim only tells evx where to look."""

import json
import re
from collections.abc import Iterator
from typing import Any

from evx.core.kit import anchors
from evx.core.kit.pack import PackTask
from evx.core.text import well_formed
from evx.core.trace import Trace

MAX_GUESSES = 8
_TAIL = 200_000  # Characters at the end of an answer in which its report is looked for.
_ID_FIELD = re.compile(r"""["']?\b(?:g?id|number|uuid|\w+Id)\\?["']?\s*[:=]\s*\\?["']?([\w.:-]{1,200})""", re.I)
_ID_WORD = re.compile(r"[\w-]*\d[\w-]*")


def report(answer: str) -> dict[str, Any]:
    """The last JSON object of an answer, with or without prose and fences around it."""
    decoder = json.JSONDecoder(parse_constant=lambda _: None)
    text = answer if answer.startswith("{") else answer[-_TAIL:]
    found: dict[str, Any] = {}
    end = 0
    for number, opening in enumerate(re.finditer(r'\{\s*"', text)):
        if opening.start() >= end and number < _TAIL // 100:
            try:
                candidate, end = decoder.raw_decode(text, opening.start())
            except (ValueError, RecursionError):
                continue
            found = candidate if "results" in candidate or "results" not in found else found
    return found


def claims(task: PackTask, trace: Trace, ns: str) -> list[dict[str, str]]:
    """Sets of ids to try, the agent's own first.

    An agent that did the work and left out the id still passes: a resource that carries the namespace is proof
    whoever points at it, so ids near the namespace in the trace are tried too.
    """
    if not (wanted := anchors.reported_names(task)):
        return [{}]
    said = _reported(report(trace.answer), task.id, wanted)
    missing = [name for name in wanted if name not in said]
    if len(missing) != 1 or not anchors.marks(task):
        return [said]
    guesses = list(dict.fromkeys(word for word in _guesses(trace, ns) if ns not in word))
    return [said, *(said | {missing[0]: guess} for guess in guesses[:MAX_GUESSES])]


def _reported(document: dict[str, Any], task_id: str, wanted: list[str]) -> dict[str, str]:
    results = document.get("results", document)
    entry = results.get(task_id, results) if isinstance(results, dict) else None
    entry = entry if isinstance(entry, dict) else {"gid": entry}
    entry = {"gid": entry.get("id")} | entry
    return {name: well_formed(str(entry[name]).strip()) for name in wanted if type(entry.get(name)) in (str, int)}


def _guesses(trace: Trace, ns: str) -> Iterator[str]:
    outputs = [event.output for event in reversed(trace.events) if event.output and ns in event.output]
    found = [_ID_FIELD.findall(output)[:MAX_GUESSES] for output in outputs[:MAX_GUESSES]]
    yield from (ids[0] for ids in found if ids)
    if not trace.answer.startswith("{"):
        yield from reversed(_ID_WORD.findall(trace.answer[-1000:]))
    yield from (id for ids in found for id in ids)
