"""Commands that continue from a run of any kind."""

from evx.core.hookspecs import Subcommand, hookimpl
from evx.core.kit.commands import typer_command

_SUMMARIES = {
    "resume": "Finish a run that was interrupted.",
    "export": "Write a run, redacted, as a copy, JUnit, Markdown, CSV, ATIF or spans.",
    "regrade": "Judge a run's kept evidence again, without starting an agent.",
}


@hookimpl
def evx_command(name: str) -> Subcommand:
    return typer_command(name, _SUMMARIES[name], f"{__name__}.{'export' if name == 'export' else 'cli'}")
