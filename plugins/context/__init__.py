"""What coding agents would be told in a folder before the user types a word."""

from evx.core.hookspecs import Subcommand, hookimpl
from evx.core.kit.commands import typer_command


@hookimpl
def evx_command(name: str) -> Subcommand:
    return typer_command(name, "See the instructions, skills and MCP servers that agents load.", f"{__name__}.cli")
