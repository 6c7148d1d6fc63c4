"""`evx experiment upload`, `list` and `get`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from evx.core.errors import EvxError
from evx.core.kit.files import named, read_json
from evx.core.record import Record
from evx.plugins.account.client import Client, segment
from evx.plugins.account.commands import Cursor, Limit, connected, downloaded
from evx.plugins.account.saving import Declared, Project, one_of
from evx.plugins.experiments import validation

if TYPE_CHECKING:
    from evx.plugins.account.evidence import Evidence


@connected()
def upload(
    client: Client,
    file: Annotated[str, typer.Argument(help="A result.json or a run's folder, of any kind. - for standard input.")],
    project: Project = None,
    experiment: Declared = None,
) -> object:
    """Save a run's result and traces to the account. It runs nothing, and a repeat stores nothing twice."""
    from evx.plugins.account.runs import AccountSaver

    one_of({"--project": project, "--experiment": experiment})
    if file != "-":
        file = str((Path(file) / "result.json" if Path(file).is_dir() else Path(file)).absolute())
    return {"output": file, "cloud": AccountSaver(client, project, experiment).upload(_evidence(file), file)}


@connected()
def list_experiments(
    client: Client,
    project: Annotated[str | None, typer.Option("--project", help="Only this project's.")] = None,
    cursor: Cursor = None,
    limit: Limit = None,
) -> object:
    """List the account's experiments and other runs, newest first, one page at a time."""
    return client.get("/experiments", projectId=project, cursor=cursor, limit=limit)


@connected()
def get(
    client: Client,
    experiment_id: Annotated[str, typer.Argument(help="From `evx experiment list`.")],
    output: Annotated[Path | None, typer.Option("--output", "-o", help="A new file for the result itself.")] = None,
) -> object:
    """Print a saved experiment with its manifest and result, or download the result. It runs nothing."""
    saved = client.fitted(client.get(f"/experiments/{segment(experiment_id)}"), dict[str, Any])
    if output and not isinstance(saved.get("result"), dict):
        raise EvxError(
            "result_missing", f"The experiment {experiment_id} has no result yet.", fix="Leave out --output."
        )
    return downloaded(saved, "result", output) if output else saved


def _evidence(file: str) -> "Evidence":
    from evx.core.kit.redaction import Redaction
    from evx.plugins.account.evidence import Evidence, files_of

    folder = None if file == "-" else Path(file).parent
    record = Record.open(folder) if folder and (folder / "run.json").is_file() else None
    if record and record.run.plan.job != "experiment" and Path(file).name == "result.json":
        return Evidence.of_record(record)
    data = read_json(file, validation.INVALID, max_bytes=1 << 30, max_values=50_000_000)
    result = validation.as_result(data, named(file))
    return Evidence(
        kind="experiment",
        run_id=result.run_id,
        plan_digest=result.plan_digest,
        declaration=result.manifest,
        result=result,
        listed=files_of(
            [*result.controls, *result.trials, *(each for row in result.trials for each in row.earlier_tries)]
        ),
        folder=folder,
        redaction=Redaction.of(folder),
    )
