"""Commands that say what is installed, and whether it works."""

from evx.core.hookspecs import Subcommand, hookimpl
from evx.core.kit.commands import typer_command

_SUMMARIES = {
    "doctor": "Check which agents and sandboxes can run on this machine.",
    "plugins": "List the installed plugins.",
}


@hookimpl
def evx_command(name: str) -> Subcommand:
    return typer_command(name, _SUMMARIES[name], f"{__name__}.cli")
