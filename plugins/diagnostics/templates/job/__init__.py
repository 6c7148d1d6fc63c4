"""A kind of run, and the command that starts one. `evx --help` imports this module, so it stays light."""

from __future__ import annotations

from typing import TYPE_CHECKING

from evx.core import Subcommand, hookimpl
from evx.core.kit.commands import typer_command

if TYPE_CHECKING:
    from evx.core import Job


@hookimpl
def evx_command(name: str) -> Subcommand:
    return typer_command(name, "Count how often a program's answer is right.", f"{__name__}.job:main")


@hookimpl
def evx_job() -> Job:
    from .job import MyPluginJob

    return MyPluginJob()
