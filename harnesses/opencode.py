"""OpenCode."""

import datetime
import json
import re
from collections.abc import Iterable

from evx.core.hookspecs import hookimpl
from evx.core.launch import Login, McpServer, Setting
from evx.core.plan import Arm
from evx.core.process import Command, Exit
from evx.core.protocols import Harness
from evx.core.trace import Trace, Usage
from evx.core.trial import Ending
from evx.harnesses.base import KEY, user_folder, with_version
from evx.harnesses.context.opencode import loads
from evx.harnesses.routing import OWN, RoutingCli, login_in, route
from evx.harnesses.transcript import Json, Transcript

# The agent `plan` is not read-only: it has a shell.
_READ_ONLY = {"*": "deny", "read": "allow", "grep": "allow", "glob": "allow", "skill": "allow"}
_SWITCHED_OFF = ("MODELS_FETCH", "AUTOUPDATE", "LSP_DOWNLOAD", "CLAUDE_CODE", "PROJECT_CONFIG", "EXTERNAL_SKILLS")
_MCP = "mcp__"  # OpenCode names a tool `<server>_<tool>`. Only a mark in the server's name tells it from a built-in.
_SKILLS = (".opencode/skill", ".opencode/skills", ".agents/skills", ".claude/skills")


class OpenCode(RoutingCli):
    program = "opencode"
    package = "opencode-ai"
    context = staticmethod(loads)

    def login(self, arm: Arm) -> Login:
        file = user_folder("XDG_DATA_HOME", ".local/share") / "opencode/auth.json"
        return login_in(file, ".local/share/opencode/auth.json", arm)

    def command(self, setting: Setting) -> Command:
        arm, provider = setting.arm, setting.provider
        # A title saves a model call that no stream counts. Without --auto, one refused permission ends the run.
        flags = ["run", "--pure", "--format", "json", "--title", "trial", "--auto", f"--model={'/'.join(route(arm))}"]
        flags += ["--dir", setting.workspace, "--print-logs", "--log-level", "WARN"]
        flags += [f"--variant={arm.effort}"] if arm.effort else []
        flags += [f"--session={setting.resume}"] if setting.resume else []
        env = {f"OPENCODE_DISABLE_{name}": "1" for name in _SWITCHED_OFF}
        env["OPENCODE_CONFIG_CONTENT"] = json.dumps(_config(setting))
        if provider.key:  # The default plugins are what signs in by subscription.
            env |= {KEY: provider.key, "OPENCODE_DISABLE_DEFAULT_PLUGINS": "1"}
        # It installs a plugin kit from npm into its home on every start, unless it finds one there.
        kit = {"dependencies": {"@opencode-ai/plugin": "*"}}
        setting.write_file(".config/opencode/package-lock.json", json.dumps({"packages": {"": kit}}))
        setting.write_file(".config/opencode/node_modules/.keep", "")
        return self.start(setting, flags, env)

    def decode(self, lines: Iterable[str], exit: Exit, arm: Arm) -> Trace:
        transcript = Transcript(arm.model)
        steps: list[Usage] = []
        latest = 0
        for event in transcript.read(lines):
            latest = event.get("timestamp", latest)
            match event:
                case {"type": "step_start"}:
                    transcript.complete, transcript.provider_error = False, None
                    transcript.conversation = transcript.conversation or event.get("sessionID")
                case {"type": "text", "part": {"text": str(text)}}:
                    transcript.answer = text
                    transcript.note("message", text)
                case {"type": "reasoning", "part": {"text": str(text)}}:
                    transcript.note("reasoning", text)
                case {"type": "tool_use", "part": {"callID": str(id), "tool": str(tool), "state": dict(state)}}:
                    transcript.call(id, tool, state.get("input"))
                    output, code = (
                        state.get("output") or state.get("error") or "",
                        state.get("metadata", {}).get("exit"),
                    )
                    transcript.result(id, str(output), failed=state.get("status") == "error", exit_code=code)
                case {"type": "step_finish", "part": {"tokens": dict(tokens)} as part}:
                    transcript.complete = part.get("reason") != "tool-calls"  # There is no closing event.
                    steps.append(_usage(tokens, part.get("cost")))
                case {"type": "error", "error": dict(error)}:
                    data = error.get("data") or {}
                    said = (error.get("name"), data.get("statusCode"), data.get("message"))
                    transcript.provider_error = " ".join(str(word) for word in said if word)
        transcript.usage = Usage.total(steps)
        log = "".join(exit.stderr.lines())  # The stream says nothing of the next two.
        if down := re.search(f'message="server unavailable" key={_MCP}(\\S+)_ ', log):
            transcript.outage = f"the MCP server {down[1]} did not start"
        if exit.ending is Ending.TIMED_OUT:
            transcript.provider_error = transcript.provider_error or _retrying(log, latest)
        return transcript.trace(exit)


def _config(setting: Setting) -> Json:
    """Project configuration is off, since it can start servers. So the workspace's context is named here."""
    arm, (provider, model) = setting.arm, route(setting.arm)
    own: Json = {"options": {"apiKey": f"{{env:{KEY}}}"} if setting.provider.key else {}}
    if provider == OWN:
        variants = {arm.effort: {"reasoningEffort": arm.effort}} if arm.effort else {}
        own |= {"npm": "@ai-sdk/openai-compatible", "models": {model: {"reasoning": True, "variants": variants}}}
    if provider == OWN or setting.confined:
        own["options"]["baseURL"] = with_version(setting.provider.url or "")
    return {
        "autoupdate": False,
        "share": "disabled",
        "snapshot": False,
        "provider": {provider: own},
        "instructions": [f"{setting.workspace}/AGENTS.md"],
        "skills": {"paths": [f"{setting.workspace}/{folder}" for folder in _SKILLS]},
        "mcp": {f"{_MCP}{server.name}_": _server(server) for server in setting.mcp},
        "permission": {} if arm.write else {**_READ_ONLY, f"{_MCP}*": "allow"},
    }


def _server(server: McpServer) -> Json:
    if server.url:
        return {"type": "remote", "url": server.url, "oauth": False, "headers": dict(server.headers)}
    return {"type": "local", "command": server.argv, "environment": dict(server.env)}


def _usage(tokens: Json, cost: float | None) -> Usage:
    """OpenCode leaves cache out of input and reasoning out of output, and says 0 for a price that it lacks."""
    read, written = tokens["cache"]["read"], tokens["cache"]["write"]
    return Usage(
        input_tokens=tokens["input"] + read + written,
        cache_read_tokens=read,
        cache_write_tokens=written,
        output_tokens=tokens["output"] + tokens["reasoning"],
        reasoning_tokens=tokens["reasoning"],
        cost_usd=cost or None,
    )


def _retrying(log: str, since_ms: int) -> str | None:
    """The provider's last refusal, if nothing has happened since."""
    errors = re.findall(r'^timestamp=(\S+) .*message="stream error".* error\.error=(.*)', log, re.M)
    if errors and datetime.datetime.fromisoformat(errors[-1][0]).timestamp() * 1000 >= since_ms:
        return str(errors[-1][1]).strip('"')
    return None


@hookimpl
def evx_harness() -> Harness:
    return OpenCode()
