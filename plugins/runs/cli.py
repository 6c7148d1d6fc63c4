"""`evx resume` and `evx regrade`."""

from pathlib import Path
from typing import Annotated

import typer

from evx.core import registry
from evx.core.errors import EvxError
from evx.core.execution import execute
from evx.core.kit.executors import ExecutorOption
from evx.core.kit.output import JsonFlag, respond_with_result
from evx.core.kit.progress import progress
from evx.core.record import Record
from evx.plugins.account import saving as account
from evx.plugins.runs import derive

RunArgument = Annotated[Path, typer.Argument(help="The output folder of the run.")]
OutputOption = Annotated[Path | None, typer.Option("--output", "-o", help="The new run's folder. Default: beside RUN.")]


def resume(
    run: RunArgument,
    retry_errored: Annotated[
        bool,
        typer.Option("--retry-errored", help="In a new run, try again where the provider or sandbox was at fault."),
    ] = False,
    budget: Annotated[
        float | None,
        typer.Option(min=0, max=1e9, help="In a new run, go on until the total spent is this many dollars."),
    ] = None,
    output: OutputOption = None,
    executor: ExecutorOption = None,
    local_only: account.LocalOnly = False,
    origin: account.ApiOrigin = None,
    timeout: account.Timeout = account.TIMEOUT_SECONDS,
    as_json: JsonFlag = False,
) -> None:
    """Finish a run that was interrupted. Trials that ended are not repeated. One that was registered is then saved."""
    anew = retry_errored or budget is not None
    if output and not anew:
        raise EvxError("usage", "--output needs --retry-errored or --budget. A plain resume keeps its folder.")
    record = Record.open(run)
    saver = account.continuing(record.folder, local_only, origin, timeout)
    record = derive.for_retry(record, output, errored=retry_errored, budget=budget) if anew else record
    _finish(record, saver, as_json)


def regrade(
    run: RunArgument,
    manifest: Annotated[Path | None, typer.Option(help="Read the verifier here. Default: the run's manifest.")] = None,
    output: OutputOption = None,
    executor: ExecutorOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Judge a run's kept evidence with the verifier as it is now, and write a new run. No agent starts."""
    _finish(derive.for_regrade(Record.open(run), output, manifest), account.Saver("not-registered"), as_json)


def _finish(record: Record, saver: account.Saver, as_json: bool) -> None:
    with saver.running():
        saver.register(record)
        with progress() as listener:
            result = execute(record, [listener])
    cloud, summary = saver.save(result), registry.get("job", record.run.plan.job).summary(result)
    respond_with_result(result, summary + saver.note, record.folder, as_json, cloud=cloud)
