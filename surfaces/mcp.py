"""The product's MCP server, on stdio or HTTP."""

import contextlib
import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any

from evx.core.errors import EvxError, describe
from evx.core.hookspecs import hookimpl
from evx.core.launch import McpServer
from evx.core.process import Runner
from evx.core.surface import Access, Conduct, Equipment, Offer, Surface, Use
from evx.surfaces import shims

START_SECONDS = 60
_MAX_PAGES = 100


class McpSurface:
    needs_mcp = True

    def probe(self, access: Access) -> Offer:
        import anyio

        server = _server(access)
        with (
            tempfile.TemporaryDirectory(prefix="evx-probe-") as home,
            tempfile.TemporaryFile("w+", errors="replace") as log,
        ):
            try:
                return anyio.run(_listed, server, home, log)
            except Exception as error:
                while isinstance(error, ExceptionGroup):
                    error = error.exceptions[0]
                log.seek(0)
                said = "".join(log.read().strip().splitlines()[-1:])
                cause = (
                    f"no answer in {START_SECONDS} s" if isinstance(error, TimeoutError) else said or describe(error)
                )
        message = f"The MCP server {access.options['server']} did not start: {cause[:500]}"
        raise EvxError("surface_broken", message, fix="Check surfaces.mcp and its credential.")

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


async def _listed(server: McpServer, home: str, log: IO[str]) -> Offer:
    import anyio
    import httpx2
    import mcp
    from mcp.client.streamable_http import streamable_http_client

    tools: dict[str, bool] = {}
    transport: Any
    with anyio.fail_after(START_SECONDS):
        async with contextlib.AsyncExitStack() as stack:
            if server.url:
                http = await stack.enter_async_context(
                    httpx2.AsyncClient(headers=server.headers, timeout=START_SECONDS)
                )
                transport = streamable_http_client(server.url, http_client=http)
            else:
                env = shims.bare_env(home) | dict(server.env)
                start = mcp.StdioServerParameters(command=server.argv[0], args=list(server.argv[1:]), env=env, cwd=home)
                transport = mcp.stdio_client(start, errlog=log)  # type: ignore[arg-type]
            client = await stack.enter_async_context(mcp.Client(transport))
            cursor = None
            for _ in range(_MAX_PAGES):
                page = await client.list_tools(cursor=cursor)
                tools |= {tool.name: not (tool.annotations and tool.annotations.read_only_hint) for tool in page.tools}
                if not (cursor := page.next_cursor):
                    break
            return Offer(version=client.server_info.version if client.server_info else "", tools=tools)


@hookimpl
def evx_surface() -> Surface:
    return McpSurface()
