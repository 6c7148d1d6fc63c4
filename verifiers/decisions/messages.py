"""Conversations in the shapes of OpenAI Chat and Responses, Anthropic, LangChain, Ragas and evx, made one shape.

That shape is `{role, content}`, with `tool_calls` on an assistant's turn and `tool_call_id` on a tool's.
"""

import json
from collections.abc import Iterator, Mapping
from typing import Any

Json = dict[str, Any]
_ROLES = {
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "ai", "model", "agent", "bot"), "assistant"),
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("tool", "function"), "tool"),
}
_THOUGHTS = ("thinking", "redacted_thinking", "reasoning")
_MEDIA = ("image", "image_url", "input_image", "input_audio", "audio", "input_file", "file")
_ARGUMENTS = ("args", "arguments", "input", "action", "params", "parameters", "tool_input", "input_parameters")
_ABOUT_A_CALL = frozenset(
    (
        "id",
        "call_id",
        "tool_call_id",
        "index",
        "type",
        "name",
        "tool",
        "function",
        "custom",
        "status",
        "result",
        "output",
    )
)
_NO_CALLS = ("prompt", "message", "reasoning", "notice", "connection")


def plain(item: Any) -> Any:
    """An SDK's object as its fields."""
    if isinstance(item, (dict, str, list, tuple, int, float)) or item is None:
        return item
    if isinstance(item, Mapping):
        return dict(item)
    if hasattr(item, "__attrs_attrs__"):
        return {field.name: getattr(item, field.name) for field in item.__attrs_attrs__}
    return item.model_dump() if hasattr(item, "model_dump") else dict(getattr(item, "__dict__", ())) or str(item)


def text_of(content: Any) -> str:
    """What is no text is spelt as JSON, so that nothing escapes a check by its shape."""
    if type(content) is str:
        return content
    content = plain(content)
    if content is None or isinstance(content, str):
        return str(content or "")
    if isinstance(content, list | tuple):
        return "\n".join(filter(None, map(text_of, content)))
    if isinstance(content, dict):
        kind = content.get("type")
        if kind in _THOUGHTS or kind in _MEDIA:
            return f"[{kind}]" if kind in _MEDIA else ""
        for key in ("text", "refusal", "page_content"):
            if isinstance(content.get(key), str) and (kind or key == "page_content" or len(content) == 1):
                return str(content[key])
    return json.dumps(content, ensure_ascii=False, default=str)


def spelled(value: Any) -> str:
    """Data as lines of `key: value`. Unlike in JSON, every text is there letter for letter, to be found and masked."""
    return value if isinstance(value, str) else "\n".join(_lines(value, "")) or json.dumps(value, default=str)


def _lines(value: Any, key: str) -> Iterator[str]:
    if isinstance(value, dict):
        for name, each in value.items():
            yield from _lines(each, f"{name}: ") if each not in ({}, []) else [f"{name}:"]
    elif isinstance(value, list | tuple):
        for each in value:
            yield from _lines(each, key)
    else:
        yield key + text_of(value)


def call_of(raw: Any) -> Json:
    """`args` is None for a bare name."""
    raw = plain(raw)
    if isinstance(raw, str):
        return {"id": None, "name": raw, "args": None, "result": None}
    if not isinstance(raw, dict):
        raise ValueError("a tool call must be a name or an object")
    inner = plain(raw.get("function") or raw.get("custom"))
    fields = raw | inner if isinstance(inner, dict) else raw
    if not isinstance(name := fields.get("name") or fields.get("tool"), str):
        raise ValueError("a tool call has no name")
    args = next((fields[key] for key in _ARGUMENTS if fields.get(key) is not None), None)
    if args is None:  # Under another name, or beside the tool's, they must not escape a check.
        args = {key: each for key, each in fields.items() if key not in _ABOUT_A_CALL and each is not None} or None
    if isinstance(args, str):
        try:
            args = json.loads(args or "{}")
        except (ValueError, RecursionError):
            args = {"raw": args}
    result = raw.get("result", raw.get("output"))
    return {"id": raw.get("call_id") or raw.get("id"), "name": name, "args": args, "result": result}


def tool_of(raw: Any) -> Json:
    if isinstance(raw, str):
        return {"name": raw, "description": "", "parameters": {}}
    if not isinstance(raw, Mapping):
        name = getattr(raw, "name", None) or getattr(raw, "__name__", None)
        raw = {key: getattr(raw, key, None) for key in ("description", "params_json_schema", "args")} | {
            "name": name,
            "doc": raw.__doc__,
        }
    fields = raw["function"] if isinstance(raw.get("function"), Mapping) else raw
    if not (name := fields.get("name") or fields.get("type")):
        raise ValueError("a tool has no name")
    keys = ("parameters", "input_schema", "inputSchema", "params_json_schema", "args")
    return {
        "name": str(name),
        "description": text_of(fields.get("description") or fields.get("doc")),
        "parameters": next((fields[key] for key in keys if fields.get(key)), {}),
    }


def conversation(items: Any) -> list[Json]:
    found: list[Json] = []
    for number, item in enumerate(items if isinstance(items, list | tuple) else [items]):
        try:
            found += _turns(plain(item))
        except ValueError as error:
            raise ValueError(f"messages[{number}]: {error}") from None
    return found


def _turns(item: Any) -> Iterator[Json]:
    if isinstance(item, str):
        yield {"role": "user", "content": item}
    elif not isinstance(item, dict):
        raise ValueError("it must be text or an object")
    elif "kind" in item and "role" not in item:
        yield from _event(item)
    elif role := _ROLES.get(str(item.get("role") or item.get("type")).lower()):
        yield from _message(role, item | item["data"] if isinstance(item.get("data"), dict) else item)
    elif (kind := str(item.get("type"))).endswith("_call_output"):
        yield _result(item.get("call_id"), item.get("output"))
    elif kind.endswith("_call"):
        yield from _called({"name": kind.removesuffix("_call"), **item})
    elif kind not in ("reasoning", "item_reference", "mcp_list_tools", "compaction"):
        raise ValueError(f"its role, {str(item.get('role') or item.get('type'))[:40]}, is not known")


def _message(role: str, item: Json) -> Iterator[Json]:
    content = item.get("content")
    if role == "tool":
        yield _result(item.get("tool_call_id"), content)
        return
    said, results = [], []
    calls = [*(item.get("tool_calls") or ()), *filter(None, [item.get("function_call")])]
    listed = bool(calls)  # LangChain holds each call twice.
    blocks: list[Any] = list(map(plain, content)) if isinstance(content, list | tuple) else [content]
    for block in blocks:
        kind = str(block.get("type")) if isinstance(block, dict) else ""
        if kind.endswith("tool_use"):
            calls += [] if listed else [block]
        elif kind.endswith("tool_result"):
            results.append(_result(block.get("tool_use_id"), block.get("content")))
        else:
            said.append(block)
    turn: Json = {"role": role, "content": text_of(said) or text_of(item.get("refusal"))}
    if calls:
        turn["tool_calls"] = [_made(call) for call in calls]
    own = [turn] if turn["content"] or calls or not results else []
    yield from [*results, *own] if role == "user" else [*own, *results]


def _event(event: Json) -> Iterator[Json]:
    kind, text = event["kind"], event.get("text") or ""
    if kind in ("prompt", "message"):
        yield {"role": "user" if kind == "prompt" else "assistant", "content": text}
    elif kind not in _NO_CALLS and event.get("source") != "observed":
        args = event.get("input") or ({"text": text} if text else {})
        yield from _called({"name": event.get("tool") or kind, "args": args, "output": event.get("output")})


def _called(raw: Json) -> Iterator[Json]:
    call = _made(raw)
    yield {"role": "assistant", "content": "", "tool_calls": [call]}
    if raw.get("output") is not None:
        yield _result(call["id"], raw["output"]) | {"name": call["name"], "follows": True}


def _made(raw: Any) -> Json:
    call = call_of(raw)
    return {"id": call["id"], "name": call["name"], "args": {} if call["args"] is None else call["args"]}


def _result(id: Any, content: Any) -> Json:
    return {"role": "tool", "tool_call_id": id, "content": text_of(content)}


def calls_in(messages: list[Json]) -> tuple[list[Json], list[str]]:
    """The calls with their results, and all results. One without a known id answers the oldest open call."""
    calls: list[Json] = []
    results = []
    waiting: dict[str | int, Json] = {}
    for message in messages:
        for call in message.get("tool_calls", ()):
            calls.append(call | {"result": None})
            key = call["id"] if isinstance(call["id"], str) and call["id"] not in waiting else len(calls)
            waiting[key] = calls[-1]
        if message["role"] == "tool":
            results.append(message["content"])
            if waiting:
                id = message["tool_call_id"]
                fallback = next(reversed(waiting) if message.get("follows") else iter(waiting))
                waiting.pop(id if isinstance(id, str) and id in waiting else fallback)["result"] = message["content"]
    return calls, results
