"""Paired experiments: does the candidate help an agent more than the baseline?"""

from __future__ import annotations

from typing import TYPE_CHECKING

from evx.core.hookspecs import Subcommand, hookimpl
from evx.core.kit.commands import typer_group

if TYPE_CHECKING:
    from evx.core.protocols import Job

_VERBS = {
    "init": ("cli", "Write a small experiment to start from."),
    "validate": ("cli", "Check a manifest, or a result and the hashes of its traces."),
    "plan": ("cli", "Say how many pairs, dollars and minutes an effect takes to show."),
    "run": ("cli", "Run the controls and every trial, and compare the variants."),
    "compare": ("cli", "Recompute the comparison of one result from its trials."),
    "schema": ("cli", "Print the JSON Schema of the manifest or of a stored format."),
    "upload": ("saved", "Save a run's result and traces to the account."),
    "list": ("saved:list_experiments", "List the account's experiments and other runs."),
    "get": ("saved", "Print a saved experiment."),
}


@hookimpl
def evx_command(name: str) -> Subcommand:
    return typer_group(name, "Declare, run and compare a paired experiment.", __name__, _VERBS)


@hookimpl
def evx_job() -> Job:
    from evx.plugins.experiments.job import ExperimentJob

    return ExperimentJob()
