"""The account service that a team runs for itself. Its libraries are the extra `server`."""

from evx.core.hookspecs import Subcommand, hookimpl
from evx.core.kit.commands import typer_command


@hookimpl
def evx_command(name: str) -> Subcommand:
    return typer_command(name, "Run the account service: saved evidence and website audits.", f"{__name__}.cli")
