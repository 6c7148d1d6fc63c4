"""Interface reports in the account: automatic saving, and `evx interfaces`."""

import os
from pathlib import Path
from typing import Annotated

import attrs
import typer

from evx.core.codec import STORED
from evx.core.documents import require_schema
from evx.core.errors import EvxError
from evx.core.kit.files import fitted, named, read_json
from evx.core.kit.redaction import Redaction
from evx.plugins.account import logins
from evx.plugins.account.client import TIMEOUT_SECONDS, Client, segment
from evx.plugins.account.commands import (
    AlwaysJson,
    ApiOrigin,
    Timeout,
    connected,
    delivery,
    downloaded,
    lister,
    recovering,
    same_service,
    show,
)
from evx.plugins.inspection.report import Report

list_reports = lister("/interfaces", "List the saved reports")
Title = Annotated[str | None, typer.Option(help="The report's title. Default: the plan's name.")]
ReportFile = Annotated[str, typer.Argument(help="What `evx inspect` wrote, or - for standard input.")]
_INVALID = "report_invalid"


@attrs.frozen
class _Saved:
    id: str
    url: str


@attrs.frozen
class _Download:
    report: Report


def upload(
    file: ReportFile,
    title: Title = None,
    origin: ApiOrigin = None,
    timeout: Timeout = TIMEOUT_SECONDS,
    as_json: AlwaysJson = False,
) -> None:
    """Save a kept report. Nothing is collected again, and a repeat stores nothing twice."""
    show({"output": file, "cloud": save_to_account(_read(file), file, title, origin, timeout)})


@connected()
def get(
    client: Client,
    report_id: Annotated[str, typer.Argument(help="From `evx interfaces list`.")],
    output: Annotated[Path | None, typer.Option("--output", "-o", help="A new file for the report itself.")] = None,
) -> object:
    """Print a saved report, or download it."""
    saved = client.get(f"/interfaces/{segment(report_id)}")
    client.fitted(saved, _Download)
    return downloaded(saved, "report", output) if output else saved


def validate(file: ReportFile, as_json: AlwaysJson = False) -> None:
    """Check a report against its format. It needs no account."""
    report = _read(file)
    show({"valid": True, "file": file, "id": report.id, "status": report.status})


def save_to_account(report: Report, file: str, title: str | None, origin: str | None, timeout: float) -> dict[str, str]:
    """Returns the `cloud` receipt."""
    redaction = Redaction()
    title = redaction.text(title or report.title)

    def details(error: EvxError) -> dict[str, object]:
        cloud = {"status": delivery(error), "reportId": report.id, "reportUrl": None}
        return {"output": file, "reportSaved": True, "cloud": cloud}

    lead = f"The report is kept in {named(file)}, but saving it to the account did not finish."
    with recovering(
        lambda: upload_arguments(file, title, origin, timeout), details, code="INSPECTION_SAVE_FAILED", lead=lead
    ):
        client = Client.connect(origin := logins.choose_origin(origin), timeout)
        body = {"report": STORED.plain(redaction.document(report)), "title": title}
        saved = client.fitted(client.send("POST", "/interfaces", body), _Saved)
    return {"status": "saved", "reportId": saved.id, "reportUrl": saved.url}


def upload_arguments(file: str, title: str, origin: str | None, timeout: float) -> list[str]:
    place = file if file == "-" else os.path.abspath(file)
    return ["interfaces", "upload", place, "--title", title, *same_service(origin, timeout)]


def _read(file: str) -> Report:
    data = read_json(file, _INVALID)
    require_schema(data, Report, str(named(file)))
    return fitted(data, Report, named(file), _INVALID, STORED)
