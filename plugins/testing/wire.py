"""Anthropic Messages, OpenAI Responses and OpenAI Chat Completions, as far as coding agents use them."""

import json
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import attrs

from evx.core.trace import Usage
from evx.plugins.testing.script import Call, Request, Say

Json = dict[str, Any]
PATHS = {"/messages": "messages", "/responses": "responses", "/chat/completions": "chat"}


@attrs.frozen
class Reply:
    """The same reply in its two forms."""

    whole: Json
    events: list[Json]
    usage: Usage  # What this protocol can say of the script's usage.

    def stream(self) -> bytes:
        if "type" in self.events[0]:
            return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in self.events).encode()
        return "".join(f"data: {data}\n\n" for data in (*map(json.dumps, self.events), "[DONE]")).encode()


def read_request(protocol: str, headers: Mapping[str, str], body: Json) -> Request:
    turns = body.get("messages", body.get("input", []))
    turns = turns if isinstance(turns, list) else []
    blocks = [block for turn in turns if isinstance(turn.get("content"), list) for block in turn["content"]]
    results = [
        "\n".join(_texts(item.get("output", item.get("content"))))
        for item in (*turns, *blocks)
        if item.get("role") == "tool"
        or item.get("type") in ("tool_result", "function_call_output", "custom_tool_call_output")
    ]
    specs = [tool.get("function", tool) for tool in body.get("tools") or ()]
    tools = {spec["name"]: spec.get("input_schema", spec.get("parameters", {})) for spec in specs if "name" in spec}
    shown = [body.get(key) for key in ("system", "instructions", "messages", "input", "tools")]
    text = "\n".join(_texts(shown))
    return Request(protocol=protocol, headers=headers, body=body, text=text, tools=tools, results=tuple(results))


def write_reply(request: Request, step: Say | Call, usage: Usage, number: int) -> Reply:
    return _WRITERS[request.protocol](request.body.get("model", "scripted"), step, usage, f"scripted_{number}")


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        inner = (
            [item for key, item in value.items() if key not in ("type", "role")] if isinstance(value, dict) else value
        )
        for item in inner:
            yield from _texts(item)


def _messages(model: str, step: Say | Call, usage: Usage, id: str) -> Reply:
    read, written = usage.cache_read_tokens or 0, usage.cache_write_tokens or 0
    counts = {
        "input_tokens": (usage.input_tokens or 0) - read - written,
        "cache_read_input_tokens": read,
        "cache_creation_input_tokens": written,
        "output_tokens": usage.output_tokens,
    }
    block: Json
    empty: Json
    if isinstance(step, Say):
        block, empty, stop = {"type": "text", "text": step.text}, {"text": ""}, "end_turn"
        delta = {"type": "text_delta", "text": step.text}
    else:
        block = {"type": "tool_use", "id": f"toolu_{id}", "name": step.tool, "input": step.arguments}
        empty, stop = {"input": {}}, "tool_use"
        delta = {"type": "input_json_delta", "partial_json": json.dumps(step.arguments)}
    head = {"id": f"msg_{id}", "type": "message", "role": "assistant", "model": model}
    events: list[Json] = [
        {"type": "message_start", "message": {**head, "content": [], "usage": {**counts, "output_tokens": 1}}},
        {"type": "content_block_start", "index": 0, "content_block": {**block, **empty}},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": usage.output_tokens}},
        {"type": "message_stop"},
    ]
    whole = {**head, "content": [block], "stop_reason": stop, "usage": counts}
    return Reply(whole, events, attrs.evolve(usage, reasoning_tokens=0))


def _responses(model: str, step: Say | Call, usage: Usage, id: str) -> Reply:
    item: Json
    if isinstance(step, Say):
        part = {"type": "output_text", "text": step.text, "annotations": []}
        item = {"type": "message", "id": f"msg_{id}", "role": "assistant", "status": "completed", "content": [part]}
        opening = {**item, "content": []}
        deltas: list[Json] = [
            {"type": "response.content_part.added", "part": {**part, "text": ""}},
            {"type": "response.output_text.delta", "delta": step.text},
        ]
    else:
        item = {"type": "function_call", "id": f"fc_{id}", "call_id": f"call_{id}", "name": step.tool}
        item |= {"arguments": json.dumps(step.arguments), "status": "completed"}
        item |= {"namespace": step.namespace} if step.namespace else {}
        opening = {**item, "arguments": ""}
        deltas = [{"type": "response.function_call_arguments.delta", "delta": item["arguments"]}]
    head = {"id": f"resp_{id}", "object": "response", "created_at": 0, "model": model}
    whole = {**head, "status": "completed", "output": [item], "usage": _openai_usage(usage, "input", "output")}
    events: list[Json] = [
        {"type": "response.created", "response": {**head, "status": "in_progress", "output": []}},
        {"type": "response.output_item.added", "output_index": 0, "item": opening},
        *({**delta, "item_id": item["id"], "output_index": 0, "content_index": 0} for delta in deltas),
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": whole},
    ]
    return Reply(whole, events, attrs.evolve(usage, cache_write_tokens=0))


def _chat(model: str, step: Say | Call, usage: Usage, id: str) -> Reply:
    message: Json
    if isinstance(step, Say):
        message, finish = {"role": "assistant", "content": step.text}, "stop"
    else:
        function = {"name": step.tool, "arguments": json.dumps(step.arguments)}
        call = {"index": 0, "id": f"call_{id}", "type": "function", "function": function}
        message, finish = {"role": "assistant", "content": None, "tool_calls": [call]}, "tool_calls"
    head = {"id": f"chatcmpl_{id}", "object": "chat.completion.chunk", "created": 0, "model": model}
    counts = _openai_usage(usage, "prompt", "completion")
    events: list[Json] = [
        {**head, "choices": [{"index": 0, "delta": message}]},
        {**head, "choices": [{"index": 0, "delta": {}, "finish_reason": finish}], "usage": counts},
    ]
    choice = {"index": 0, "message": message, "finish_reason": finish}
    whole = {**head, "object": "chat.completion", "choices": [choice], "usage": counts}
    return Reply(whole, events, attrs.evolve(usage, cache_write_tokens=0))


def _openai_usage(usage: Usage, into: str, out: str) -> Json:
    return {
        f"{into}_tokens": usage.input_tokens,
        f"{into}_tokens_details": {"cached_tokens": usage.cache_read_tokens or 0},
        f"{out}_tokens": usage.output_tokens,
        f"{out}_tokens_details": {"reasoning_tokens": usage.reasoning_tokens or 0},
        "total_tokens": (usage.input_tokens or 0) + (usage.output_tokens or 0),
    }


_WRITERS: dict[str, Callable[[str, Say | Call, Usage, str], Reply]] = {
    "messages": _messages,
    "responses": _responses,
    "chat": _chat,
}
