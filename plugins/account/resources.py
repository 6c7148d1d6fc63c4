"""`evx projects`, `evx telemetry` and `evx api`."""

import re
from typing import Annotated, Any, Literal
from urllib.parse import unquote

import attrs
import typer

from evx.core.errors import EvxError
from evx.core.kit.files import named, read_json
from evx.plugins.account.client import BASE, Client, segment
from evx.plugins.account.commands import File, connected, lister

list_projects = lister("/projects", "List the projects")
list_events = lister("/telemetry", "List the events")

ProjectId = Annotated[str, typer.Argument(help="From `evx projects list`.")]
Name = Annotated[str | None, typer.Option()]
OptionalFile = Annotated[
    str | None, typer.Option("--file", metavar="FILE", help="A JSON file, or - for standard input.")
]
_INVALID = "input_invalid"
_BATCH_EVENTS = 1000


@attrs.frozen
class _Stored:
    items: tuple[Any, ...]


@connected()
def create(client: Client, name: Name = None, description: Name = None, file: OptionalFile = None) -> object:
    """Make a private project."""
    return client.send("POST", "/projects", _fields(file, name=name, description=description))


@connected()
def get(client: Client, project_id: ProjectId) -> object:
    """Print a project."""
    return client.get(f"/projects/{segment(project_id)}")


@connected()
def update(
    client: Client, project_id: ProjectId, name: Name = None, description: Name = None, file: OptionalFile = None
) -> object:
    """Change a project's name or description."""
    return client.send("PATCH", f"/projects/{segment(project_id)}", _fields(file, name=name, description=description))


@connected()
def ingest(client: Client, file: File) -> object:
    """Send one event, a list of them, or the output of `evx hooks adapt`."""
    match read_json(file, _INVALID):
        case list(events) | {"events": list(events)}:
            return {"items": send_events(client, events)}
        case dict(event):
            return client.send("POST", "/telemetry", event)
    raise EvxError(_INVALID, f"{named(file)} holds neither an event nor a list of events.", fix="Correct the file.")


def send_events(client: Client, events: list[Any]) -> list[Any]:
    """The service stores an id once, so all of them may be sent again after a failure."""
    batches = (events[at : at + _BATCH_EVENTS] for at in range(0, len(events), _BATCH_EVENTS))
    replies = [client.send("POST", "/telemetry/batches", {"events": batch}) for batch in batches]
    return [item for reply in replies for item in client.fitted(reply, _Stored).items]


@connected("optional")
def api(
    client: Client,
    method: Annotated[Literal["GET", "POST", "PUT", "PATCH", "DELETE"], typer.Argument(case_sensitive=False)],
    path: Annotated[str, typer.Argument(help=f"Below {BASE}, such as /account.")],
    file: OptionalFile = None,
    cursor: Annotated[str | None, typer.Option(help="For a list: the nextCursor of the page before.")] = None,
) -> object:
    """Send one request to the account service, and print its reply. GET /openapi.json lists the resources."""
    path = "/" + re.sub(rf"^({re.escape(client.origin)})?{BASE}/|^/", "", path, count=1)
    route = unquote(path.partition("?")[0])
    if re.search(r"//|\\|/\.\.?(/|$)", route) or re.search(r"[#\x00-\x1f\x7f]", path):
        raise EvxError("usage", f"The path must lie below {client.origin}{BASE}.", fix="Write it like /account.")
    if method == "POST" and route.rstrip("/") == "/auth/tokens":
        raise EvxError("usage", "This would print a token.", fix=["evx", "auth", "tokens", "create", "--help"])
    if method == "GET" and file:
        raise EvxError("usage", "GET takes no --file.")
    if cursor:
        path += f"{'&' if '?' in path else '?'}cursor={segment(cursor)}"
    return client.send(method, path, read_json(file, _INVALID, max_bytes=64 << 20) if file else None)


def _fields(file: str | None, **flags: str | None) -> dict[str, Any]:
    """Flags win over the file."""
    written = read_json(file, _INVALID) if file else {}
    if not isinstance(written, dict):
        raise EvxError(_INVALID, f"{named(file or '')} does not hold a JSON object.", fix="Correct the file.")
    if not (fields := written | {key: value for key, value in flags.items() if value is not None}):
        raise EvxError("usage", "Give --name, --description or --file.")
    return fields
