"""`evx vibecheck` and `evx reports`."""

import time
import uuid
from typing import Annotated, Any

import attrs
import typer

from evx.core.errors import EvxError
from evx.core.kit.output import print_text
from evx.plugins.account.client import Client, RequestError, segment
from evx.plugins.account.commands import connected, lister, recovering, same_service

list_reports = lister("/reports", "List your website reports")
ReportId = Annotated[str, typer.Argument(help="From `evx vibecheck` or `evx reports list`.")]
WAIT_SECONDS = 300
_LONGEST_PAUSE_SECONDS = 2


@attrs.frozen
class _Report:
    id: str
    status: str


@connected("public")
def get(client: Client, report_id: ReportId) -> object:
    """Print a report. Its `status` says whether the audit has ended, and how."""
    return client.get(f"/reports/{segment(report_id)}")


@connected("public")
def fixes(client: Client, report_id: ReportId) -> object:
    """Print a completed report's action plan, with an `agentBrief` to paste into a coding agent. Nothing is run."""
    return client.get(f"/reports/{segment(report_id)}/fixes")


@connected("optional")
def vibecheck(
    client: Client,
    url: Annotated[str, typer.Argument(help="A public web page.")],
    wait: Annotated[bool, typer.Option("--wait", help="Wait up to five minutes for the audit to end.")] = False,
    compare: Annotated[str | None, typer.Option(metavar="REPORT_ID", help="An earlier report to compare with.")] = None,
    request_id: Annotated[uuid.UUID | None, typer.Option(help="That of a request whose reply was lost.")] = None,
) -> object:
    """Have the account service audit a page. Anyone who is given the report's link can read it."""
    request, service = {"requestId": str(request_id or uuid.uuid4())}, same_service(client.origin, client.timeout)
    again = ["vibecheck", url, "--request-id", request["requestId"], *service, *["--wait"] * wait]
    again += ["--compare", compare] if compare else []
    print_text(f"Request {request['requestId']}", err=True)  # Known even if this process is killed.
    with recovering(lambda: again, lambda _: request):
        admitted = client.send(
            "POST", "/reports", {"url": url, **request} | ({"compareTo": compare} if compare else {})
        )
        id = client.fitted(admitted, _Report).id
    if not wait:
        return admitted
    print_text(f"Report {id} is admitted. Waiting...", err=True)
    lead = "The audit was admitted, and goes on without this command."
    with recovering(lambda: ["reports", "get", id, *service], lambda _: request | {"reportId": id}, lead=lead):
        return admitted | ended(client, id)


def ended(client: Client, id: str, seconds: float = WAIT_SECONDS) -> dict[str, Any]:
    deadline, pause = time.monotonic() + seconds, 0.1
    while True:
        asked: object = None
        try:
            report: dict[str, Any] = client.get(f"/reports/{segment(id)}")
            if client.fitted(report, _Report).status not in ("queued", "running"):
                return report
        except RequestError as error:
            if (asked := error.details.get("retryAfterSeconds")) is None:
                raise
        if (left := deadline - time.monotonic()) <= 0:
            raise EvxError("wait_timeout", f"It has not ended after {seconds:g} s.")
        time.sleep(min(left, max(pause, asked if isinstance(asked, int | float) else 0)))
        pause = min(pause * 1.5, _LONGEST_PAUSE_SECONDS)
