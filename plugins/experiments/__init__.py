"""Paired experiments: does the candidate help an agent more than the baseline?"""

from __future__ import annotations

from typing import TYPE_CHECKING

from evx.core.hookspecs import Subcommand, hookimpl
from evx.core.kit.commands import typer_command

if TYPE_CHECKING:
    from evx.core.protocols import Job


@hookimpl
def evx_command(name: str) -> Subcommand:
    return typer_command(name, "Declare, run and compare a paired experiment.", f"{__name__}.cli")


@hookimpl
def evx_job() -> Job:
    from evx.plugins.experiments.job import ExperimentJob

    return ExperimentJob()
