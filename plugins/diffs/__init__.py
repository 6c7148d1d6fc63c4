"""Whether a pass rate fell between two runs, with few false alarms."""

from evx.core.hookspecs import Subcommand, hookimpl
from evx.core.kit.commands import typer_command


@hookimpl
def evx_command(name: str) -> Subcommand:
    return typer_command(name, "Gate on whether a run did worse than an earlier one.", f"{__name__}.cli")
