"""`evx export`."""

from pathlib import Path
from typing import Annotated, Literal

import attrs
import typer

from evx.core.errors import EvxError
from evx.core.kit.output import JsonFlag, respond
from evx.core.kit.urls import public
from evx.core.record import Record
from evx.plugins.runs import exporting


def export(
    run: Annotated[Path, typer.Argument(help="A run's folder. For a format other than record, also a record root.")],
    output: Annotated[Path | None, typer.Option("--output", "-o", help="A new file or folder.")] = None,
    format: Annotated[
        Literal["record", "junit", "markdown", "csv", "atif", "otel"],
        typer.Option(help="record and atif write a folder. The others write a file."),
    ] = "record",
    endpoint: Annotated[str | None, typer.Option(help="For otel: send the spans to this OTLP/HTTP URL.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Write a redacted copy of a run: its result and evidence with a receipt, or another tool's format."""
    if bool(output) == bool(endpoint) or (endpoint and format != "otel"):
        raise EvxError("usage", "Give --output, or with --format otel either that or --endpoint.")
    if format == "record":
        assert output
        receipt = exporting.export(Record.open(run), output)
        document = attrs.asdict(receipt, recurse=False) | {"output": str(output)}
        respond(document, exporting.summarize(receipt, output), as_json)
        return
    from evx.plugins.reports import selection
    from evx.plugins.reports.exports import export as write

    samples = selection.select(selection.Query(record=run))
    if not any(sample.parts for sample in samples):
        raise EvxError("run_not_found", f"{run} holds no current result.", fix="Name the output folder of a run.")
    count, place = write(samples, format, output, endpoint), str(output or public(endpoint or ""))
    respond({"format": format, "trials": count, "output": place}, f"Exported {count:,} trials to {place}.", as_json)
