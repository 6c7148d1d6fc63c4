"""The flags that name a description, for every command that reads one."""

import gc
import os
import re
import shlex
from collections.abc import Iterable
from typing import Annotated

import typer

from evx.core import registry
from evx.core.errors import EvxError
from evx.core.kit.operations import Interface, Kind, Source
from evx.core.kit.urls import is_url

OpenApi = Annotated[str | None, typer.Option("--openapi", metavar="URL|FILE", help="Swagger 2.0 or OpenAPI 3.")]
GraphQl = Annotated[
    str | None, typer.Option("--graphql", metavar="URL|FILE", help="An endpoint, introspection JSON or SDL.")
]
Mcp = Annotated[
    str | None,
    typer.Option(
        "--mcp", metavar="COMMAND|URL|FILE", help="An MCP server, or its tool list as .json. No tool is called."
    ),
]
Cli = Annotated[str | None, typer.Option("--cli", metavar="COMMAND", help="A program, which is run only with --help.")]
Headers = Annotated[
    list[str] | None,
    typer.Option(
        "--header", metavar="'NAME: VALUE'", help="Sent to the URL's origin. ${NAME} is read from the environment."
    ),
]
Env = Annotated[list[str] | None, typer.Option("--env", metavar="NAME", help="A variable to pass on to the command.")]
Hosts = Annotated[
    list[str] | None, typer.Option("--allow-host", metavar="HOST", help="Another host that references may lead to.")
]
Offline = Annotated[bool, typer.Option("--offline", help="Contact no other machine.")]

_VARIABLE = re.compile(r"\$\{(\w+)\}")


def chosen(
    named: dict[Kind, str | None],
    *,
    headers: list[str] | None = None,
    env: list[str] | None = None,
    hosts: list[str] | None = None,
    offline: bool = False,
) -> Source:
    given = [(kind, value.strip()) for kind, value in named.items() if value and value.strip()]
    if len(given) != 1:
        raise EvxError("usage", f"Give exactly one of {', '.join(f'--{kind}' for kind in named)}.")
    kind, value = given[0]
    is_list = value.lower().endswith(".json") and (os.path.isfile(value) or " " not in value)
    runs = kind == "cli" or (kind == "mcp" and not is_url(value) and not is_list)
    try:
        argv = () if not runs else (value,) if os.path.isfile(value) else tuple(shlex.split(value))
    except ValueError as error:
        raise EvxError("usage", f"--{kind} is no command line: {error}.") from None
    return Source(
        kind=kind,
        location="" if runs else value,
        argv=argv,
        env=variables(env or ()),
        headers=dict(map(header, headers or ())),
        hosts=tuple(host.lower() for host in hosts or ()),
        offline=offline,
    )


def describe(source: Source) -> Interface:
    """For a command that ends soon after. A description is many small values that all stay in use."""
    gc.disable()  # Searching them for garbage would take as long as reading them.
    try:
        interface: Interface = registry.get("surface", source.surface).describe(source)
    finally:
        gc.freeze()
        gc.enable()
    return interface


def variables(names: Iterable[str]) -> dict[str, str]:
    """The values of variables that the user named, such as those of credentials."""
    found = {name: os.environ.get(name, "").strip() for name in names}
    if missing := [name for name, value in found.items() if not value]:
        raise EvxError("variable_missing", f"{', '.join(missing)} is not set.", fix=f"Export {missing[0]}.")
    return found


def expanded(text: str) -> str:
    values = variables(_VARIABLE.findall(text))
    return _VARIABLE.sub(lambda found: values[found[1]], text)


def header(flag: str) -> tuple[str, str]:
    name, colon, value = (part.strip() for part in expanded(flag).partition(":"))
    if not colon or not re.fullmatch(r"[\w-]+", name, re.A) or not (value.isascii() and value.isprintable()):
        raise EvxError("usage", "A header is a name, a colon and a value, on one line of ASCII.")
    return name, value
