"""A whole experiment that needs no key, no agent and no network."""

from evx.core.hookspecs import Subcommand, hookimpl
from evx.core.kit.commands import typer_command


@hookimpl
def evx_command(name: str) -> Subcommand:
    return typer_command(name, "See a whole experiment, with no key and no network.", f"{__name__}.cli")
