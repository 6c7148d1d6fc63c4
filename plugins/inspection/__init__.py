"""Probes of a live API, CLI or MCP server that run no agent and change nothing."""

from evx.core.hookspecs import Subcommand, hookimpl
from evx.core.kit.commands import typer_command

_COMMANDS = {
    "inspect": ("cli", "Probe a live API, CLI or MCP server from a plan."),
    "interfaces": ("saved", "Save, list and download the account's interface reports."),
}


@hookimpl
def evx_command(name: str) -> Subcommand:
    module, summary = _COMMANDS[name]
    return typer_command(name, summary, f"{__name__}.{module}")
