"""What a script sees, and the steps that it can take."""

import shlex
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs


@attrs.frozen(kw_only=True)
class Request:
    """One request of an agent, the same for every protocol."""

    protocol: str  # "messages", "responses" or "chat".
    headers: Mapping[str, str]  # With lower-case names.
    body: dict[str, Any]
    text: str  # All the text that the model was shown.
    tools: Mapping[str, dict[str, Any]]  # The JSON Schema of each offered tool's arguments.
    results: tuple[str, ...]  # What the tool calls so far gave back.


@attrs.frozen
class Say:
    """End the turn with this answer."""

    text: str


@attrs.frozen
class Call:
    """Call a tool by the agent's own name for it."""

    tool: str
    arguments: dict[str, Any]
    namespace: str | None = None


@attrs.frozen
class Shell:
    """Run a command with whichever shell tool the agent has."""

    command: str

    def call(self, request: Request) -> Call:
        if request.protocol == "responses":
            return Call("exec_command", {"cmd": self.command})
        if name := next((tool for tool in request.tools if "shell_command" in tool), None):
            return Call(name, {"command": self.command, "is_background": False})
        name = _offered(request, "bash") or ("Bash" if request.protocol == "messages" else "bash")
        return Call(name, {"command": self.command, "description": "Scripted step"})


@attrs.frozen
class Read:
    """Read a file with whichever tool the agent has for it."""

    path: str

    def call(self, request: Request) -> Call:
        if name := _offered(request, "read"):
            key = next(key for key in request.tools[name]["properties"] if key.lower().endswith("path"))
            return Call(name, {key: self.path})
        return Shell(f"cat {shlex.quote(self.path)}").call(request)


@attrs.frozen
class Mcp:
    """Call a tool of an attached MCP server."""

    server: str
    tool: str
    arguments: dict[str, Any]

    def call(self, request: Request) -> Call:
        if request.protocol == "responses":
            return Call(self.tool, self.arguments, namespace=f"mcp__{self.server}")
        return Call(f"mcp__{self.server}__{self.tool}", self.arguments)


@attrs.frozen
class Refuse:
    """Answer with an HTTP error, as a provider does."""

    status: int
    message: str = "Refused by the scripted model."
    retry_after: int | None = None


Step = Say | Call | Shell | Read | Mcp | Refuse
Script = Callable[[Request], Step] | Sequence[Step]


def next_step(script: Script, request: Request) -> Say | Call | Refuse:
    """A list gives its step by the number of tool results so far, so that any number of agents can share it."""
    step = script(request) if callable(script) else script[min(len(request.results), len(script) - 1)]
    return step.call(request) if isinstance(step, Shell | Read | Mcp) else step


def _offered(request: Request, name: str) -> str | None:
    return next((tool for tool in request.tools if tool.lower() == name), None)
