"""Probes of a live API, CLI or MCP server that run no agent and change nothing."""

from evx.core.hookspecs import Subcommand, hookimpl
from evx.core.kit.commands import typer_command, typer_group

_INTERFACES = {
    "list": ("saved:list_reports", "List the saved reports."),
    "get": ("saved", "Print a saved report, or download it."),
    "upload": ("saved", "Save a report that `evx inspect` kept."),
    "validate": ("saved", "Check a report against its format."),
}


@hookimpl
def evx_command(name: str) -> Subcommand:
    if name == "interfaces":
        return typer_group(name, "Save, list and download the account's interface reports.", __name__, _INTERFACES)
    return typer_command(name, "Probe a live API, CLI or MCP server from a plan.", f"{__name__}.cli")
