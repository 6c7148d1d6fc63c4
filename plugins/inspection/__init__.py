"""Probes of a live API, CLI or MCP server that run no agent and change nothing."""

from evx.core.hookspecs import Subcommand, hookimpl
from evx.core.kit.commands import typer_command


@hookimpl
def evx_command(name: str) -> Subcommand:
    return typer_command(name, "Probe a live API, CLI or MCP server from a plan.", f"{__name__}.cli")
