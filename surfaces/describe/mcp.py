"""An MCP server's tools, from the server itself or from a saved list. No tool is ever called."""

import contextlib
import shlex
import tempfile
from typing import IO, Any, NamedTuple

from evx.core.errors import EvxError, describe
from evx.core.kit.operations import Body, Interface, Operation, Response, Source
from evx.core.kit.programs import located
from evx.core.kit.shapes import items, mapping, text
from evx.core.kit.urls import is_url, public, require_local
from evx.core.launch import McpServer
from evx.surfaces import shims
from evx.surfaces.describe.documents import load, no_spec

MAX_PAGES = 100


class Listing(NamedTuple):
    tools: list[Any]  # As the protocol spells them.
    name: str = ""
    version: str = ""
    complete: bool = True


class NoAnswer(Exception):
    """Why a server gave no list."""


def read(source: Source) -> Interface:
    name = shlex.join(source.argv) or public(source.location)
    listing = _live(source, name) if source.argv or is_url(source.location) else _saved(source)
    schemas = [mapping(mapping(tool).get("inputSchema")) for tool in listing.tools]
    return Interface(
        kind="mcp",
        source=name,
        title=listing.name,
        gaps=() if listing.complete else (f"The list goes on after {MAX_PAGES} pages, which were not read.",),
        operations=tuple(map(_operation, listing.tools)),
        definitions={
            f"#/{key}/{name}": each
            for schema in schemas
            for key in ("$defs", "definitions")
            for name, each in mapping(schema.get(key)).items()
        },
    )


def list_tools(server: McpServer, seconds: float) -> Listing:
    """A server on stdio starts in an empty home."""
    import anyio

    with (
        tempfile.TemporaryDirectory(prefix="evx-probe-") as home,
        tempfile.TemporaryFile("w+", errors="replace") as log,
    ):
        try:
            return anyio.run(_listed, server, seconds, home, log)
        except Exception as error:
            while isinstance(error, ExceptionGroup):
                error = error.exceptions[0]
            if isinstance(error, TimeoutError):
                raise NoAnswer(f"no answer in {seconds:g} s") from error
            log.seek(0)
            raise NoAnswer("".join(log.read().strip().splitlines()[-1:]) or describe(error)) from error


def _live(source: Source, name: str) -> Listing:
    if source.argv:
        server = McpServer(name=name, argv=located(source.argv), env=source.env)
    else:
        if source.offline:
            require_local(source.location)
        server = McpServer(name=name, url=source.location, headers=source.headers)
    try:
        return list_tools(server, source.timeout)
    except NoAnswer as error:
        from evx.core.kit.redaction import Redaction

        said = Redaction([*source.env.values(), *source.headers.values()]).text(
            f"{name} did not list its tools: {error}"
        )
        code = "timed_out" if isinstance(error.__cause__, TimeoutError) else "surface_broken"
        fix = "Check that it starts, and name the variables or headers that it needs."
        raise EvxError(code, f"The MCP server {said[:1000]}", fix=fix) from None


def _saved(source: Source) -> Listing:
    data = load(source.location, source).parsed()
    tools = items(data) or items(mapping(mapping(data).get("result") or data).get("tools"))
    if not tools or not all(text(mapping(tool).get("name")) for tool in tools):
        raise no_spec(
            source.location, "it is no list of named tools", "Save the reply to tools/list, or name the server."
        )
    return Listing(tools)


def _operation(tool: dict[str, Any]) -> Operation:
    hints, output = mapping(tool.get("annotations")), mapping(tool.get("outputSchema"))
    return Operation(
        method="tool",
        path=tool["name"],
        summary=text(tool.get("title") or hints.get("title")),
        description=text(tool.get("description")),
        writes=not hints["readOnlyHint"] if "readOnlyHint" in hints else True if hints.get("destructiveHint") else None,
        body=Body(media="application/json", schema=mapping(tool.get("inputSchema") or tool.get("input_schema"))),
        responses=(Response(status="", schema=output),) if output else (),
    )


async def _listed(server: McpServer, seconds: float, home: str, log: IO[str]) -> Listing:
    import anyio
    import httpx2
    import mcp
    from mcp.client.streamable_http import streamable_http_client

    tools: list[Any] = []
    transport: Any
    with anyio.fail_after(seconds):
        async with contextlib.AsyncExitStack() as stack:
            if server.url:
                http = await stack.enter_async_context(httpx2.AsyncClient(headers=server.headers, timeout=seconds))
                transport = streamable_http_client(server.url, http_client=http)
            else:
                env = shims.bare_env(home) | dict(server.env)
                start = mcp.StdioServerParameters(command=server.argv[0], args=list(server.argv[1:]), env=env, cwd=home)
                transport = mcp.stdio_client(start, errlog=log)  # type: ignore[arg-type]
            client = await stack.enter_async_context(mcp.Client(transport))
            cursor = None
            for _ in range(MAX_PAGES):
                page = await client.list_tools(cursor=cursor)
                tools += [tool.model_dump(mode="json", by_alias=True, exclude_none=True) for tool in page.tools]
                if not (cursor := page.next_cursor):
                    break
            about = client.server_info
            return Listing(tools, about.name if about else "", about.version if about else "", complete=not cursor)
