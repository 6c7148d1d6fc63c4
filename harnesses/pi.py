"""The Pi coding agent."""

import json
from collections.abc import Iterable

import attrs

from evx.core.hookspecs import hookimpl
from evx.core.launch import Login, Setting
from evx.core.plan import Arm
from evx.core.process import Command, Exit
from evx.core.protocols import Harness
from evx.core.trace import Trace, Usage
from evx.harnesses.base import KEY, user_folder, with_version
from evx.harnesses.context.pi import loads
from evx.harnesses.routing import OWN, RoutingCli, login_in, route
from evx.harnesses.transcript import Json, Transcript, exit_code_in, text_of


class Pi(RoutingCli):
    program = "pi"
    package = "@mariozechner/pi-coding-agent"
    context = staticmethod(loads)
    attaches_mcp = False
    efforts = ("off", "minimal", "low", "medium", "high", "xhigh")
    inherited = ("AGENTS.md", "AGENTS.MD", "CLAUDE.md", "CLAUDE.MD", ".agents")

    def login(self, arm: Arm) -> Login:
        file = user_folder("PI_CODING_AGENT_DIR", ".pi/agent") / "auth.json"
        return login_in(file, ".pi/agent/auth.json", arm)

    def command(self, setting: Setting) -> Command:
        arm, key, (provider, model) = setting.arm, setting.provider.key, route(setting.arm)
        flags = ["-p", "--mode", "json", "--offline", "--no-extensions", "--no-prompt-templates"]
        flags += ["--session", setting.resume] if setting.resume else [] if setting.resumable else ["--no-session"]
        flags += ["--no-themes", "--provider", provider, "--model", model]
        flags += ["--thinking", arm.effort] if arm.effort else []
        flags += [] if arm.write else ["--tools", "read,grep,find,ls"]
        if provider == OWN or setting.confined:
            setting.write_file(".pi/agent/models.json", json.dumps({"providers": {provider: _provider(setting)}}))
        if key:
            setting.write_file(".pi/agent/auth.json", json.dumps({provider: {"type": "api_key", "key": KEY}}))
        env = {"PI_CODING_AGENT_DIR": f"{setting.home}/.pi/agent", "PI_TELEMETRY": "0"} | ({KEY: key} if key else {})
        # Each update repeats the whole message so far: one long file would print hundreds of MB. Its end has it all.
        return attrs.evolve(self.start(setting, flags, env), noise=b'{"type":"message_update"')

    def decode(self, lines: Iterable[str], exit: Exit, arm: Arm) -> Trace:
        transcript = Transcript(arm.model)
        replies: list[Usage] = []  # From `message_end` alone: three other events repeat each usage.
        for event in transcript.read(lines):
            match event:
                case {"type": "session", "id": id}:
                    transcript.conversation = id
                case {"type": "agent_start" | "agent_end" as edge}:
                    transcript.complete = edge == "agent_end"
                case {"type": "message_end", "message": {"role": "assistant", "stopReason": "error"} as message}:
                    transcript.provider_error = str(message.get("errorMessage"))  # Pi still exits 0.
                    transcript.note("notice", transcript.provider_error)
                case {"type": "message_end", "message": {"role": "assistant", "content": list(blocks)} as message}:
                    transcript.provider_error = None
                    transcript.answer = text_of(blocks)
                    replies.append(_usage(message["usage"]))
                    for block in blocks:
                        _read_block(transcript, block)
                case {"type": "tool_execution_end", "toolCallId": str(id), "result": dict(result)}:
                    output, failed = text_of(result.get("content")), bool(event.get("isError"))
                    code = exit_code_in(r"exited with code (\d{1,3})\s*\Z", output) if failed else None
                    transcript.result(id, output, failed=failed, exit_code=code)
        transcript.usage = Usage.total(replies)
        return transcript.trace(exit)


def _provider(setting: Setting) -> Json:
    """A whole provider for a `baseUrl`. For one that Pi knows, only its new address."""
    url, (provider, model) = setting.provider.url or "", route(setting.arm)
    if provider != OWN:
        return {"baseUrl": url}
    models = [{"id": model, "reasoning": setting.arm.effort is not None, "thinkingLevelMap": {"xhigh": "xhigh"}}]
    return {"baseUrl": with_version(url), "api": "openai-completions", "apiKey": KEY, "models": models}


def _read_block(transcript: Transcript, block: Json) -> None:
    match block:
        case {"type": "text", "text": str(text)}:
            transcript.note("message", text)
        case {"type": "thinking", "thinking": str(text)}:
            transcript.note("reasoning", text)
        case {"type": "toolCall", "id": str(id), "name": str(name)}:
            transcript.call(id, name, block.get("arguments"))


def _usage(counts: Json) -> Usage:
    """Pi leaves cache out of input, does not count reasoning apart, and says 0 for a price that it lacks."""
    return Usage(
        input_tokens=counts["input"] + counts["cacheRead"] + counts["cacheWrite"],
        cache_read_tokens=counts["cacheRead"],
        cache_write_tokens=counts["cacheWrite"],
        output_tokens=counts["output"],
        cost_usd=counts["cost"]["total"] or None,
    )


@hookimpl
def evx_harness() -> Harness:
    return Pi()
