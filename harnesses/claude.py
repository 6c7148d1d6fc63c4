"""Claude Code."""

import json
import os
from collections.abc import Iterable

from evx.core.hookspecs import hookimpl
from evx.core.launch import Login, McpServer, Provider, Setting
from evx.core.plan import Arm
from evx.core.process import Command, Exit
from evx.core.protocols import Harness
from evx.core.trace import Trace, Usage
from evx.harnesses.base import AgentCli, user_folder, without_version
from evx.harnesses.context.claude import loads
from evx.harnesses.hooks.claude import FORMATS
from evx.harnesses.transcript import Json, Transcript, exit_code_in, text_of

_URL = "https://api.anthropic.com"
_KEYS = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN")
# WebFetch asks Anthropic about each domain first, which it cannot do from a sandbox.
_SETTINGS = {"disableAllHooks": True, "disableSkillShellExecution": True, "skipWebFetchPreflight": True}
_READ_TOOLS = "Read,Grep,Glob,Skill"
_WRITE_TOOLS = "Bash,Edit,Write,NotebookEdit,Read,Grep,Glob,Skill,WebFetch"


class Claude(AgentCli):
    program = "claude"
    package = "@anthropic-ai/claude-code"
    context = staticmethod(loads)
    hook_formats = FORMATS
    totals_conversation = True  # The usage that a later turn reports includes the earlier ones'.
    skills_folder = ".claude/skills"
    efforts = ("low", "medium", "high", "xhigh", "max")
    inherited = ("CLAUDE.md", "CLAUDE.local.md", "AGENTS.md", ".claude")

    def default_url(self, arm: Arm) -> str:
        return _URL

    def key_names(self, arm: Arm) -> tuple[str, ...]:
        return _KEYS

    def login(self, arm: Arm) -> Login:
        file = user_folder("CLAUDE_CONFIG_DIR", ".claude") / ".credentials.json"
        return Login(file=file, place=".claude/.credentials.json", expiry=_expiry, access=_access)

    def command(self, setting: Setting) -> Command:
        arm, provider = setting.arm, setting.provider
        # The workspace's instructions and skills load, since they may be what is tested. Its hooks and servers do not.
        flags = ["-p", "--output-format", "stream-json", "--verbose", "--strict-mcp-config"]
        flags += [] if setting.resumable else ["--no-session-persistence"]
        flags += [f"--resume={setting.resume}"] if setting.resume else []
        flags += ["--setting-sources", "project", "--settings", json.dumps(_SETTINGS)]
        # bypassPermissions would be simpler, but is refused to root.
        flags += ["--permission-mode", "dontAsk"]
        allowed = [_WRITE_TOOLS if arm.write else "Skill", *(f"mcp__{server.name}" for server in setting.mcp)]
        flags += ["--allowedTools", ",".join(allowed), *([] if arm.write else ["--tools", _READ_TOOLS])]
        if setting.mcp:
            setting.write_file(
                "mcp.json", json.dumps({"mcpServers": {each.name: _server(each) for each in setting.mcp}})
            )
            flags += [f"--mcp-config={setting.home}/mcp.json"]
        flags += [f"--model={arm.model}"] if arm.model else []
        flags += [f"--effort={arm.effort}"] if arm.effort else []
        env = {
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
            "CLAUDE_CODE_MAX_RETRIES": "4",  # The default spends three minutes on a wrong key.
            "DISABLE_AUTOUPDATER": "1",
            "ANTHROPIC_BASE_URL": without_version(provider.url or _URL),
        }
        if provider.key:
            env[provider.key_env if provider.key_env in _KEYS else _KEYS[0]] = provider.key
        if provider.login:
            # Claude saves a refreshed token by renaming, which breaks a link. This has it use the user's file and lock.
            env["CLAUDE_SECURESTORAGE_CONFIG_DIR"] = os.fspath(provider.login.file.parent)
        return self.start(setting, flags, env)

    def decode(self, lines: Iterable[str], exit: Exit, arm: Arm) -> Trace:
        transcript = Transcript(arm.model)
        replies: dict[str, Usage] = {}  # Each content block repeats its message's usage.
        for item in transcript.read(lines):
            match item:
                case {"type": "system", "subtype": "init", "model": str(model)}:
                    transcript.model, transcript.conversation = model, item.get("session_id")
                    down = [each["name"] for each in item.get("mcp_servers", ()) if each["status"] == "failed"]
                    transcript.outage = f"the MCP server {down[0]} did not start" if down else None
                case {"type": "system", "subtype": "api_retry"}:
                    transcript.provider_error = f"{item.get('error_status') or 'no reply'} ({item.get('error')})"
                    transcript.note("notice", f"Retrying after {transcript.provider_error}")
                case {"type": "assistant", "message": {"model": "<synthetic>", "content": content}}:
                    transcript.note("notice", text_of(content))
                case {"type": "assistant", "message": {"id": str(id), "content": list(blocks), "usage": dict(usage)}}:
                    transcript.provider_error, transcript.complete = None, False
                    replies[id] = _opening_usage(usage)
                    for block in blocks:
                        _read_block(transcript, block)
                case {"type": "user", "message": {"content": list(blocks)}}:
                    for block in blocks:
                        _read_tool_result(transcript, block)
                case {"type": "result"}:
                    _read_result(transcript, item)
        if not transcript.complete:
            transcript.usage = Usage.total(replies.values())
        return transcript.trace(exit)


def _server(server: McpServer) -> Json:
    if server.url:
        return {"type": "http", "url": server.url, "headers": dict(server.headers)}
    return {"type": "stdio", "command": server.argv[0], "args": server.argv[1:], "env": dict(server.env)}


def _read_block(transcript: Transcript, block: Json) -> None:
    match block:
        case {"type": "text", "text": str(text)}:
            transcript.note("message", text)
        case {"type": "thinking", "thinking": str(text)}:
            transcript.note("reasoning", text)
        case {"type": "tool_use", "id": str(id), "name": str(name)}:
            transcript.call(id, name, block.get("input"))


def _read_tool_result(transcript: Transcript, block: Json) -> None:
    match block:
        case {"type": "tool_result", "tool_use_id": str(id)}:
            output, failed = text_of(block.get("content")), bool(block.get("is_error"))
            code = exit_code_in(r"\AExit code (\d{1,3})\b", output) if failed else None
            transcript.result(id, output, failed=failed, exit_code=code)


def _read_result(transcript: Transcript, result: Json) -> None:
    """A provider's error arrives as `subtype: success`, so the subtype alone says nothing."""
    text = str(result.get("result") or "")
    transcript.complete, transcript.provider_error = True, None
    if not result.get("is_error"):
        transcript.answer = text
    elif (
        result.get("terminal_reason") == "api_error"
        or result.get("api_error_status")
        or result.get("subtype") == "success"
    ):
        transcript.provider_error = text or "no reason given"
    else:
        transcript.failure = text or str(result.get("subtype"))
    # `usage` covers the main agent alone. This also has its subagents.
    transcript.usage = Usage.total(map(_model_usage, (result.get("modelUsage") or {}).values()))


def _model_usage(counts: Json) -> Usage:
    read, written = counts.get("cacheReadInputTokens", 0), counts.get("cacheCreationInputTokens", 0)
    return Usage(
        input_tokens=counts["inputTokens"] + read + written,
        cache_read_tokens=read,
        cache_write_tokens=written,
        output_tokens=counts["outputTokens"],
        reasoning_tokens=counts.get("thinkingTokens"),
        cost_usd=None if counts.get("costBasis") == "unknown" else counts.get("costUSD"),  # It prices any name.
    )


def _opening_usage(counts: Json) -> Usage:
    """What a killed run leaves. Its output count is from before the model wrote, so output stays unknown."""
    read, written = counts.get("cache_read_input_tokens") or 0, counts.get("cache_creation_input_tokens") or 0
    total = (counts.get("input_tokens") or 0) + read + written
    return Usage(input_tokens=total, cache_read_tokens=read, cache_write_tokens=written)


def _expiry(content: bytes) -> float:
    return float(json.loads(content)["claudeAiOauth"]["expiresAt"]) / 1000


def _access(content: bytes) -> Provider:
    return Provider(key=json.loads(content)["claudeAiOauth"]["accessToken"], key_env="CLAUDE_CODE_OAUTH_TOKEN")


@hookimpl
def evx_harness() -> Harness:
    return Claude()
