"""The product's MCP server, on stdio or HTTP."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from evx.core.errors import EvxError
from evx.core.hookspecs import hookimpl
from evx.core.launch import McpServer
from evx.core.process import Runner
from evx.core.surface import Access, Conduct, Equipment, Offer, Surface, Use
from evx.surfaces import shims
from evx.surfaces.describe import describe_source
from evx.surfaces.describe.mcp import NoAnswer, list_tools

START_SECONDS = 60


class McpSurface:
    needs_mcp = True
    describe = staticmethod(describe_source)

    def probe(self, access: Access) -> Offer:
        try:
            listing = list_tools(_server(access), START_SECONDS)
        except NoAnswer as error:
            message = f"The MCP server {access.options['server']} did not start: {str(error)[:500]}"
            raise EvxError("surface_broken", message, fix="Check surfaces.mcp and its credential.") from None
        tools = {tool["name"]: not tool.get("annotations", {}).get("readOnlyHint") for tool in listing.tools}
        return Offer(version=listing.version, tools=tools)

    def instructions(self, options: Mapping[str, Any], signed_in: bool) -> str:
        which = (
            "that is attached to you" if signed_in else f"({' '.join([options['server'], *options.get('args', ())])})"
        )
        setup = f"{options['setup']} " if not signed_in and "setup" in options else ""
        return (
            f"Do everything through the tools of the product's MCP server {which}. {setup}"
            "Do not call the HTTP API, a CLI or an SDK. If no tool can do what is asked, say so."
        )

    def provision(self, access: Access, folder: Path, runner: Runner) -> Equipment:
        """The server gets the credential, and the agent's shell does not."""
        server = _server(access)
        if server.url:
            return Equipment(mcp=(server,), urls=(server.url,))
        shim = folder / "home/.evx/mcp-server"
        shims.logging_shim(shim, "mcp", server.argv, {**server.env, "PATH": os.environ.get("PATH", os.defpath)}, folder)
        files = tuple(word for word in server.argv[1:] if os.path.isabs(word) and os.path.isfile(word))
        return Equipment(mcp=(McpServer(name=server.name, argv=(str(shim),)),), programs=server.argv[:1], paths=files)

    def withhold(self, options: Mapping[str, Any], folder: Path) -> None:
        if options.get("transport") != "http" and not options.get(
            "args"
        ):  # With arguments it may be `python` or `npx`.
            shims.withhold(options["server"], folder)

    def uses(self, conduct: Conduct, options: Mapping[str, Any]) -> Iterator[Use]:
        own = _name(conduct.product)
        for event in conduct.events:
            if (tool := re.fullmatch("mcp__(.+?)__(.+)", event.tool or "")) and own in _name(tool[1], 200):
                yield Use(operation=tool[2], writes=True, failed=event.failed, event=event)
        words = {os.path.basename(word) for word in (options["server"], *options.get("args", ())) if word[0] != "-"}
        for action in conduct.actions:
            by_hand = words - {"npx", "uvx"} <= set(map(os.path.basename, action.argv)) and "tools/call" in action.text
            if by_hand and shims.WITHHELD not in (action.event.output or ""):
                yield Use(operation="tools/call", writes=True, failed=action.event.failed, event=action.event)

    def fault(self, conduct: Conduct, options: Mapping[str, Any]) -> str | None:
        """Some agents carry on in silence without a server. A status above 127 is the signal that ended it."""
        statuses = [int(status) for surface, status, _ in conduct.log if surface == "mcp" and status.isdecimal()]
        if not any(event.kind == "mcp" for event in conduct.events) and any(0 < status <= 127 for status in statuses):
            return f"the MCP server {options['server']} did not start"
        return None


def _name(text: str, limit: int = 20) -> str:
    """Agents put a server's name into each tool's, which has a limit and an alphabet of its own."""
    return re.sub("[^a-z0-9]", "", text.lower())[:limit] or "product"


def _server(access: Access) -> McpServer:
    name, options = _name(access.product), access.options
    if options.get("transport") == "http":
        headers = {"Authorization": f"Bearer {access.token}"} if access.token else {}
        return McpServer(name=name, url=options["server"], headers=headers)
    argv = (shims.find(options["server"], access), *shims.beside(options.get("args", ()), access))
    return McpServer(name=name, argv=argv, env=access.env)


@hookimpl
def evx_surface() -> Surface:
    return McpSurface()
