"""Reports: what a run of any kind says, why trials failed, and what to change."""

from __future__ import annotations

from typing import TYPE_CHECKING

from evx.core.hookspecs import Subcommand, hookimpl
from evx.core.kit.commands import typer_command

if TYPE_CHECKING:
    from evx.core.execution import Listener, Update

INDEXED_ABOVE = 1000  # Trials. A smaller run is read about as fast as its index would be.
_SUMMARIES = {"show": "Print a run's verdict, its advice, or one trial.", "view": "Open a run's report in a browser."}
_BARE = {"--host": "0.0.0.0", "--timing": "summary"}


@hookimpl
def evx_command(name: str) -> Subcommand:
    command = typer_command(name, _SUMMARIES[name], f"{__name__}.cli")
    return Subcommand(command.summary, lambda arguments: command.run(_with_values(arguments)))


def _with_values(arguments: list[str]) -> list[str]:
    """typer has no option whose value may be left out."""
    return [
        f"{word}={_BARE[word]}" if word in _BARE and following.startswith(("-", "@")) else word
        for word, following in zip(arguments, [*arguments[1:], "-"], strict=False)
    ]


def index_large_run(update: Update) -> None:
    if update.kind == "run_ended" and update.folder and len(update.run.plan.slots) > INDEXED_ABOVE:
        from evx.plugins.reports.reading import Opened

        Opened(update.folder, update.run).overview()


@hookimpl
def evx_listener() -> Listener:
    return index_large_run
