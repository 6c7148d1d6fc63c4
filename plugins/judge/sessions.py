"""A hook's event, with the conversation that led to it, as a sample."""

import json
import mmap
import os
from collections.abc import Iterator
from typing import Any

from evx.verifiers.decisions.messages import Json, conversation, spelled

RECENT_ENTRIES = 30  # Before these, only what the user wrote is read.
PROMPTS = 10


def sample_of(event: Json, phase: str) -> Json:
    """What is about to happen, or has just come back, is the output that the evals look at."""
    call = {"id": event.get("tool_use_id"), "name": event["tool_name"], "args": event.get("tool_input") or {}}
    messages = _history(event)
    sample = {"messages": messages, "tool_call": call}
    if not any(turn["role"] == "user" for turn in messages):
        sample["goal"] = "Unknown: the conversation could not be read."
    if phase == "pre":
        return sample | {"output": spelled(call["args"])}
    response = event.get("tool_response", event.get("error"))
    call["result"] = result = response if response not in (None, "", [], {}) else "(no output)"
    return sample | {"tool_result": result, "output": spelled(result)}


def _history(event: Json) -> list[Json]:
    if isinstance(event.get("transcript"), list):
        return conversation(event["transcript"])
    path = event.get("transcript_path")
    found = _recent(os.path.expanduser(path)) if isinstance(path, str) else []
    return found or conversation([event["prompt"]] if isinstance(event.get("prompt"), str) else [])


def _recent(path: str) -> list[Json]:
    """Read from the end, so that a long session costs no more than a short one."""
    entries: list[list[Json]] = []
    prompts = 0
    for line in _backwards(path):
        older = len(entries) >= RECENT_ENTRIES
        if older and prompts >= PROMPTS:
            break
        if older and (b'"user"' not in line or b'"tool_result"' in line):
            continue
        turns = [turn for turn in _turns(line) if not older or turn["role"] == "user"]
        prompts += any(turn["role"] == "user" for turn in turns)
        entries += [turns] if turns else []
    return [turn for turns in reversed(entries) for turn in turns]


def _turns(line: bytes) -> list[Json]:
    """The last line may be half written. What Claude Code adds in the user's name is not the user's word."""
    try:
        entry: Any = json.loads(line)
        own = entry.get("type") in ("user", "assistant") and not (entry.get("isMeta") or entry.get("isSidechain"))
        turns = conversation(entry["message"]) if own else []
    except (ValueError, LookupError, AttributeError, TypeError, RecursionError):
        return []
    return [turn for turn in turns if turn["content"] or turn["role"] == "tool" or "tool_calls" in turn]


def _backwards(path: str) -> Iterator[bytes]:
    if not os.path.isfile(path) or not os.path.getsize(path):
        return
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        end = len(data)
        while end > 0:
            start = data.rfind(b"\n", 0, end)
            yield data[start + 1 : end]
            end = start
