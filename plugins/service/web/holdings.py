"""Pages of what an account holds, apart from its runs."""

import uuid

from starlette.responses import Response

from evx.core.errors import EvxError
from evx.plugins.service.api import accounts, billing, experiments, interfaces, projects, reports, telemetry, websites
from evx.plugins.service.web.visits import Visit, go, page


@page("GET /")
def home(visit: Visit) -> Response:
    return go("/projects")


@page("GET /projects")
def project_list(visit: Visit) -> Response:
    latest = None if visit.cursor else experiments.list_experiments(visit.call, limit=5)
    return visit.show("projects.html", listed=projects.list_projects(visit.call, visit.cursor), latest=latest)


@page("POST /projects", "writer")
def create_project(visit: Visit) -> Response:
    made = projects.create_project(visit.call, visit.checked(projects.NewProject, name=visit.field("name")))
    return go(f"/projects/{made.id}")


@page("GET /projects/{id:uuid}")
def project(visit: Visit, id: str) -> Response:
    listed = experiments.list_experiments(visit.call, id, visit.cursor)
    return visit.show("project.html", project=projects.get_project(visit.call, id), listed=listed)


@page("GET /experiments")
def run_list(visit: Visit) -> Response:
    return visit.show("project.html", project=None, listed=experiments.list_experiments(visit.call, None, visit.cursor))


@page("GET /websites")
def website_list(visit: Visit, error: EvxError | None = None) -> Response:
    listed = websites.list_websites(visit.call, visit.cursor)
    return visit.show("websites.html", error, listed=listed, request_id=uuid.uuid4())


@page("POST /websites", "writer")
def audit(visit: Visit) -> Response:
    """The form holds its request id, so a double click starts one audit."""
    fields = {
        "url": visit.field("url"),
        "requestId": visit.field("request"),
        "compareTo": visit.field("compare") or None,
    }
    try:
        return go(f"/reports/{reports.request_audit(visit.call, visit.checked(reports.AuditRequest, **fields)).id}")
    except EvxError as error:
        return website_list(visit, error)


@page("GET /websites/{key}")
def website(visit: Visit, key: str) -> Response:
    history = websites.get_website(visit.call, key if key.isalnum() else "", visit.cursor)
    latest = next((each.id for each in history.items if each.status == "completed"), "")
    return visit.show("website.html", listed=history, latest=latest, request_id=uuid.uuid4())


@page("POST /reports/{id:uuid}/deletion", "writer")
def delete_report(visit: Visit, id: str) -> Response:
    reports.delete_report(visit.call, id)
    return go("/websites")


@page("GET /interfaces")
def interface_list(visit: Visit) -> Response:
    return visit.show("interfaces.html", listed=interfaces.list_interfaces(visit.call, visit.cursor))


@page("POST /interfaces/{id:uuid}/deletion", "writer")
def delete_interface(visit: Visit, id: str) -> Response:
    interfaces.delete_interface(visit.call, id)
    return go("/interfaces")


@page("GET /telemetry")
def event_list(visit: Visit) -> Response:
    return visit.show("telemetry.html", listed=telemetry.list_telemetry(visit.call, visit.cursor))


@page("GET /usage")
def usage(visit: Visit) -> Response:
    charges = billing.list_charges(visit.call, visit.cursor)
    return visit.show("usage.html", usage=accounts.get_usage(visit.call), listed=charges, price=billing.PRICE_USD)


@page("POST /usage/trial", "operator")
def start_trial(visit: Visit) -> Response:
    billing.start_trial(visit.call)
    return go("/usage")
