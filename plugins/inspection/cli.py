"""`evx inspect`."""

from pathlib import Path
from typing import Annotated

import typer

from evx.core.codec import to_document
from evx.core.documents import refuse_existing
from evx.core.errors import Cancelled, EvxError
from evx.core.kit.files import save
from evx.core.kit.output import JsonFlag, respond
from evx.plugins.account.commands import retry
from evx.plugins.account.saving import TIMEOUT_SECONDS, ApiOrigin, LocalOnly, Timeout, stays_local
from evx.plugins.inspection import saved
from evx.plugins.inspection.plan import read_plan
from evx.plugins.inspection.probing import inspect_product
from evx.plugins.inspection.report import summarize


def inspect(
    plan: Annotated[Path, typer.Argument(help="The plan, in JSON or YAML. Its commands will be run.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="A new file for the report.")],
    title: saved.Title = None,
    local_only: LocalOnly = False,
    origin: ApiOrigin = None,
    timeout: Timeout = TIMEOUT_SECONDS,
    as_json: JsonFlag = False,
) -> None:
    """Probe an API with GET and HEAD, run a CLI with declared arguments, or list an MCP server's tools.

    With a login, the report is then saved to your account.
    """
    declared, reason = read_plan(plan), stays_local(local_only, origin)
    refuse_existing(output)
    output.parent.mkdir(parents=True, exist_ok=True)
    report = inspect_product(declared, plan, title or declared.name)
    save(output, "".join(to_document(report)).encode())
    details: dict[str, object] = {"output": str(output), "reportSaved": True}
    if report.status == "interrupted":
        details |= {} if reason else retry(saved.upload_arguments(str(output), report.title, origin, timeout))
        raise Cancelled("cancelled", f"Cancelled. What was collected is in {output}.", details=details)
    if report.status == "failed":
        message = f"Nothing could be observed. {report.observations[0].detail}"
        raise EvxError("inspection_failed", message, fix=f"See {output}, and check the product.", details=details)
    cloud = {"status": "local-only", "reason": reason, "reportId": None, "reportUrl": None}
    text = f"{summarize(report)}\n\nReport: {output}"
    if not reason:
        cloud = {**saved.save_to_account(report, str(output), None, origin, timeout)}
        text += f"\nSaved: {cloud['reportUrl']}"
    respond({"output": str(output), "report": report, "cloud": cloud}, text, as_json)
