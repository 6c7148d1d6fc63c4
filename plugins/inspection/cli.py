"""`evx inspect`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from evx.core.codec import to_document
from evx.core.errors import Cancelled, EvxError
from evx.core.kit.files import save
from evx.core.kit.output import JsonFlag, respond
from evx.plugins.inspection.plan import read_plan
from evx.plugins.inspection.probing import inspect_product
from evx.plugins.inspection.report import summarize


def inspect(
    plan: Annotated[Path, typer.Argument(help="The plan, in JSON or YAML. Its commands will be run.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="A new file for the report.")],
    title: Annotated[str | None, typer.Option(help="The report's title. Default: the plan's name.")] = None,
    local_only: Annotated[bool, typer.Option("--local-only", help="Keep the report on this machine.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Probe an API with GET and HEAD, run a CLI with declared arguments, or list an MCP server's tools."""
    declared = read_plan(plan)
    if os.path.lexists(output):
        raise EvxError(
            "output_exists", f"{output} already exists, and evx never writes over it.", fix="Name a new file."
        )
    output.parent.mkdir(parents=True, exist_ok=True)
    report = inspect_product(declared, plan, title or declared.name)
    save(output, "".join(to_document(report)).encode())
    details = {"output": str(output), "reportSaved": True}
    if report.status == "interrupted":
        raise Cancelled("cancelled", f"Cancelled. What was collected is in {output}.", details=details)
    if report.status == "failed":
        message = f"Nothing could be observed. {report.observations[0].detail}"
        raise EvxError("inspection_failed", message, fix=f"See {output}, and check the product.", details=details)
    reason = "requested" if local_only else "not-authenticated"
    cloud = {"status": "local-only", "reason": reason, "reportId": None, "reportUrl": None}
    respond(
        {"output": str(output), "report": report, "cloud": cloud}, f"{summarize(report)}\n\nReport: {output}", as_json
    )
