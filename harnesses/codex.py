"""OpenAI's Codex CLI."""

import base64
import functools
import json
import math
import re
import shlex
from collections.abc import Iterable

from evx.core.errors import EvxError
from evx.core.hookspecs import hookimpl
from evx.core.launch import Login, McpServer, Provider, Setting
from evx.core.plan import Arm
from evx.core.process import Command, Exit
from evx.core.protocols import Harness
from evx.core.trace import Trace, Usage
from evx.harnesses.base import KEY, AgentCli, user_folder, with_version
from evx.harnesses.context.codex import loads
from evx.harnesses.hooks.codex import FORMATS
from evx.harnesses.transcript import Json, Transcript, text_of

_URL = "https://api.openai.com/v1"
_SUBSCRIPTION_URL = "https://chatgpt.com/backend-api/codex"
_SETTINGS: Json = {
    "analytics.enabled": False,
    "check_for_update_on_startup": False,
    "allow_login_shell": False,  # A login shell resets PATH.
    "project_root_markers": [],  # Instructions and skills come from the workspace, not from above it.
    "web_search": "disabled",
    "shell_environment_policy.exclude": [KEY],
    "features.plugins": False,
    "features.apps": False,
    "features.hooks": False,
    "features.unbounded_connection_retries": False,
}


class Codex(AgentCli):
    program = "codex"
    package = "@openai/codex"
    context = staticmethod(loads)
    hook_formats = FORMATS
    totals_conversation = True  # The usage that a later turn reports includes the earlier ones'.
    hides_commands_unconfined = True  # Under its own sandbox, some commands that fail leave no event.

    def default_url(self, arm: Arm) -> str:
        return _URL

    def key_names(self, arm: Arm) -> tuple[str, ...]:
        return "CODEX_API_KEY", "OPENAI_API_KEY"

    def login(self, arm: Arm) -> Login:
        file = user_folder("CODEX_HOME", ".codex") / "auth.json"
        return Login(file=file, place=".codex/auth.json", expiry=_expiry, access=functools.partial(_access, arm))

    def check(self, arm: Arm, root: str) -> str:
        """Where its own sandbox cannot start, every command fails and Codex still exits 0."""
        version = super().check(arm, root)
        if refused := re.search(r"^bwrap: .*", self.probe(arm, root, "sandbox", "--", "true").stderr.tail(), re.M):
            message = f"Codex could run no command here, because its own sandbox does not start. {refused[0]}"
            raise EvxError("agent_broken", message, fix="Allow user namespaces, or run the agent in a container.")
        return version

    def command(self, setting: Setting) -> Command:
        arm, provider = setting.arm, setting.provider
        settings = _SETTINGS | {f"mcp_servers.{server.name}": _server(server) for server in setting.mcp}
        if provider.key or arm.base_url:
            access = {"env_key": KEY} if provider.key else {"requires_openai_auth": True}
            own = {"name": "evx", "base_url": with_version(provider.url or _URL), "wire_api": "responses", **access}
            own |= {"request_max_retries": 2, "stream_max_retries": 3}
            settings |= {"model_provider": "evx"} | {f"model_providers.evx.{key}": value for key, value in own.items()}
        if arm.effort:
            settings["model_reasoning_effort"] = arm.effort
        if arm.write:
            settings["sandbox_workspace_write.network_access"] = True  # Without it, even loopback is closed.
        flags = ["exec", "--json", "--skip-git-repo-check", "--ignore-rules"]
        flags += [] if setting.resumable else ["--ephemeral"]
        flags += [f"--model={arm.model}"] if arm.model else []
        # Codex's own sandbox cannot always start inside another, and it hides some failed commands from the stream.
        unneeded = setting.confined and (arm.write or setting.read_only)
        flags += ["--sandbox", "danger-full-access" if unneeded else "workspace-write" if arm.write else "read-only"]
        flags += ["resume", "--", setting.resume, "-"] if setting.resume else ["-"]
        setting.write_file(
            ".codex/config.toml", "".join(f"{key} = {_toml(value)}\n" for key, value in settings.items())
        )
        env = {"CODEX_HOME": f"{setting.home}/.codex"} | ({KEY: provider.key} if provider.key else {})
        return self.start(setting, flags, env)

    def decode(self, lines: Iterable[str], exit: Exit, arm: Arm) -> Trace:
        transcript = Transcript(arm.model)
        for event in transcript.read(lines):
            match event:
                case {"type": "thread.started", "thread_id": id}:
                    transcript.conversation = id
                case {"type": "error", "message": str(message)}:  # A retry. It stands only if nothing follows.
                    transcript.provider_error = message
                    transcript.note("notice", message)
                case {"type": "item.completed", "item": {"type": "error", "message": str(message)}}:
                    transcript.note("notice", message)
                case {"type": "item.started" | "item.completed" as stage, "item": dict(item)}:
                    transcript.provider_error = None
                    _read_item(transcript, item, done=stage == "item.completed")
                case {"type": "turn.failed", "error": {"message": str(message)}}:
                    transcript.complete, transcript.provider_error = True, message
                case {"type": "turn.completed", "usage": dict(counts)}:
                    transcript.complete, transcript.provider_error = True, None
                    transcript.usage = Usage(  # Codex already counts cache in input and reasoning in output.
                        input_tokens=counts.get("input_tokens"),
                        cache_read_tokens=counts.get("cached_input_tokens"),
                        cache_write_tokens=counts.get("cache_write_input_tokens"),
                        output_tokens=counts.get("output_tokens"),
                        reasoning_tokens=counts.get("reasoning_output_tokens"),
                    )
        return transcript.trace(exit)


def _server(server: McpServer) -> Json:
    """Unless told otherwise, Codex refuses every call, and says nothing of a server that did not start."""
    options = {"required": True, "default_tools_approval_mode": "approve", "startup_timeout_sec": 60}
    if server.url:
        return {"url": server.url, "http_headers": dict(server.headers), **options}
    return {"command": server.argv[0], "args": server.argv[1:], "env": dict(server.env), **options}


def _read_item(transcript: Transcript, item: Json, *, done: bool) -> None:
    id, output = str(item.get("id")), ""
    match item:
        case {"type": "agent_message", "text": str(text)} if done:
            transcript.answer = text
            transcript.note("message", text)
        case {"type": "reasoning", "text": str(text)} if done:
            transcript.note("reasoning", text)
        case {"type": "command_execution", "command": str(command)}:
            transcript.call(id, "exec_command", {"command": _unwrapped(command)}, kind="command")
            output = item.get("aggregated_output") or ""
        case {"type": "file_change", "changes": list(changes)}:
            paths = ", ".join(str(change.get("path")) for change in changes)
            transcript.call(id, "apply_patch", {"changes": changes}, text=paths)
        case {"type": "mcp_tool_call", "server": server, "tool": tool}:
            transcript.call(id, f"mcp__{server}__{tool}", item.get("arguments"))
            output = text_of((item.get("result") or {}).get("content") or (item.get("error") or {}).get("message"))
        case {"type": "web_search"}:
            transcript.call(id, "web_search", {"query": item.get("query", "")}, kind="web")
        case {"type": str(kind)} if kind not in ("agent_message", "reasoning"):
            transcript.call(id, kind, {key: value for key, value in item.items() if key not in ("id", "type")})
    if done and item.get("status") != "in_progress":
        failed = item.get("status") in ("failed", "declined")
        transcript.result(id, output, failed=failed, exit_code=item.get("exit_code"))


def _unwrapped(command: str) -> str:
    """The command as the model wrote it, without the shell that Codex puts around it."""
    try:
        match shlex.split(command):
            case [_, "-c" | "-lc", script]:
                return script
    except ValueError:
        pass
    return command


def _toml(value: object) -> str:
    """For strings, numbers, booleans and their lists, JSON is TOML."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_toml(key)} = {_toml(item)}" for key, item in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False)


def _expiry(content: bytes) -> float:
    saved = json.loads(content)
    if not saved.get("tokens") and saved["OPENAI_API_KEY"]:
        return math.inf  # Signed in with a key, which nothing refreshes.
    token = saved["tokens"]["access_token"]
    try:
        return float(json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))["exp"])
    except (ValueError, LookupError):
        return 0  # Not known, so it may be refreshed at any time.


def _access(arm: Arm, content: bytes) -> Provider:
    saved = json.loads(content)
    if not (tokens := saved.get("tokens")):
        return Provider(key=saved["OPENAI_API_KEY"])
    headers = {"chatgpt-account-id": tokens["account_id"]} if tokens.get("account_id") else {}
    return Provider(url=arm.base_url or _SUBSCRIPTION_URL, key=tokens["access_token"], headers=headers)


@hookimpl
def evx_harness() -> Harness:
    return Codex()
