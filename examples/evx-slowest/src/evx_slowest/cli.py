from pathlib import Path
from typing import Annotated

import typer

from evx.core import Record
from evx.core.kit.output import JsonFlag, respond_about_run


def main(
    run: Annotated[Path, typer.Argument(help="The output folder of a run of any kind.")],
    count: Annotated[int, typer.Option(min=1, help="How many to list.")] = 5,
    as_json: JsonFlag = False,
) -> None:
    """List the trials whose agents took longest."""
    record = Record.open(run)
    trials = [record.run.trial(slot.id) for slot in record.run.plan.slots]
    slowest = sorted((trial for trial in trials if trial.seconds), key=lambda trial: -(trial.seconds or 0))[:count]
    rows = [{"id": each.id, "seconds": each.seconds, "verdict": each.status, "reason": each.reason} for each in slowest]
    lines = [f"{trial.seconds:8.1f} s  {trial.status:8} {trial.id}" for trial in slowest] or ["No agent has run."]
    # A reason may quote a secret, and this call passes it through the redactors.
    respond_about_run({"trials": rows}, "\n".join(lines), record.folder, as_json)
