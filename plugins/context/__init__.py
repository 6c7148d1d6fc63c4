"""What coding agents would be told in a folder before the user types a word."""

from evx.core.hookspecs import Subcommand, hookimpl
from evx.core.kit.commands import typer_group


@hookimpl
def evx_command(name: str) -> Subcommand:
    verbs = {"scan": ("cli", "List what each harness would load here.")}
    return typer_group(name, "See the instructions, skills and MCP servers that agents load.", __name__, verbs)
