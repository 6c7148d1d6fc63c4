"""Qwen Code, on any server that speaks Chat Completions."""

import json
import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import urlsplit

from evx.core import Arm, Command, Ending, Exit, Harness, McpServer, Setting, Trace, Usage, hookimpl
from evx.harnesses.base import AgentCli, with_version
from evx.harnesses.transcript import Transcript, text_of

_URL = "https://dashscope-intl.aliyuncs.com/compatible-mode/v1"
_SETTINGS = {
    "privacy": {"usageStatisticsEnabled": False},
    "telemetry": {"enabled": False},
    "general": {"enableAutoUpdate": False},
    "memory": {"enableManagedAutoMemory": False},
    "model": {"generationConfig": {"maxRetries": 1}},  # By default it waits out a 429 for longer than most timeouts.
}
_KINDS: dict[str, Any] = {
    "run_shell_command": "command",
    "read_file": "read",
    "write_file": "edit",
    "grep_search": "search",
    "list_directory": "search",
    "web_fetch": "web",
}
_PROVIDER_ERROR = re.compile(r"\[API Error: (.*)\]", re.S)


class Qwen(AgentCli):
    program = "qwen"
    package = "@qwen-code/qwen-code"
    inherited = ("QWEN.md", "AGENTS.md", ".qwen", ".env")

    def default_url(self, arm: Arm) -> str:
        return _URL

    def key_names(self, arm: Arm) -> tuple[str, ...]:
        return ("DASHSCOPE_API_KEY",)

    def validate(self, arm: Arm) -> None:
        if not arm.model:
            raise ValueError("model is missing. qwen needs one, such as qwen3-coder-plus.")
        if arm.effort:
            raise ValueError("effort has no effect on qwen.")

    def command(self, setting: Setting) -> Command:
        arm, servers = setting.arm, {server.name: _server(server) for server in setting.mcp}
        url = with_version(setting.provider.url or _URL)
        # It ignores NO_PROXY, but a blank proxy of its own lets it reach a gateway or a model on this machine.
        direct = {"proxy": " "} if urlsplit(url).hostname in ("127.0.0.1", "localhost", "::1") else {}
        setting.write_file(".qwen/settings.json", json.dumps(_SETTINGS | direct | {"mcpServers": servers}))
        flags = ["--auth-type=openai", f"--model={arm.model}", "--output-format=stream-json"]
        flags += [f"--approval-mode={'yolo' if arm.write else 'default'}"]  # Unattended, `default` refuses all changes.
        flags += [f"--resume={setting.resume}"] if setting.resume else []
        env = {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": setting.provider.key or "", "QWEN_CODE_NO_RELAUNCH": "1"}
        return self.start(setting, flags, env)

    def decode(self, lines: Iterable[str], exit: Exit, arm: Arm) -> Trace:
        transcript, replied = Transcript(arm.model), False
        for item in transcript.read(lines):
            match item:
                case {"type": "system", "subtype": "init", "session_id": str(id)}:
                    transcript.conversation = id
                    down = [each["name"] for each in item.get("mcp_servers", ()) if each["status"] != "connected"]
                    transcript.outage = f"the MCP server {down[0]} did not start" if down else None
                case {"type": "assistant" | "user", "message": {"content": list(blocks)}}:
                    replied = True
                    for block in blocks:
                        _read_block(transcript, block)
                case {"type": "result", "usage": dict(counts)}:
                    _read_result(transcript, item, counts)
        if exit.ending is Ending.TIMED_OUT and not replied:  # It prints nothing while it retries.
            transcript.provider_error = "no reply before the timeout"
        return transcript.trace(exit)


def _server(server: McpServer) -> dict[str, Any]:
    if server.url:
        return {"httpUrl": server.url, "headers": dict(server.headers), "trust": True}
    return {"command": server.argv[0], "args": server.argv[1:], "env": dict(server.env), "trust": True}


def _read_block(transcript: Transcript, block: object) -> None:
    match block:
        case {"type": "text", "text": str(text)}:
            transcript.note("message", text)
        case {"type": "thinking", "thinking": str(text)}:
            transcript.note("reasoning", text)
        case {"type": "tool_use", "id": str(id), "name": str(name), "input": input}:
            transcript.call(id, name, input, kind=_KINDS.get(name))
        case {"type": "tool_result", "tool_use_id": str(id), **result}:
            transcript.result(id, text_of(result.get("content")), failed=bool(result.get("is_error")))


def _read_result(transcript: Transcript, result: dict[str, Any], counts: dict[str, Any]) -> None:
    """A provider's error arrives as a successful result, with the error as its text."""
    text = str(result.get("result") or (result.get("error") or {}).get("message") or "")
    transcript.complete = True
    if refusal := _PROVIDER_ERROR.search(text):
        transcript.provider_error = refusal[1]
    elif result.get("is_error"):
        transcript.failure = text or "no reason given"
    else:
        transcript.answer = text
    transcript.usage = Usage(
        input_tokens=counts.get("input_tokens"),
        cache_read_tokens=counts.get("cache_read_input_tokens"),
        output_tokens=counts.get("output_tokens"),
    )


@hookimpl
def evx_harness() -> Harness:
    return Qwen()
