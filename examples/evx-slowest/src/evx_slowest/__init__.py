"""`evx --help` imports this module, so the work is in `cli`, which loads only when the command runs."""

from evx.core import Subcommand, hookimpl
from evx.core.kit.commands import typer_command


@hookimpl
def evx_command(name: str) -> Subcommand:
    return typer_command(name, "List the slowest trials of a run.", f"{__name__}.cli:main")
