"""`evx hooks` and `evx integrations`."""

import uuid
from pathlib import Path
from typing import Annotated

import typer

from evx.core.errors import EvxError
from evx.plugins.account.client import TIMEOUT_SECONDS, Client
from evx.plugins.account.commands import AlwaysJson, ApiOrigin, Timeout, show
from evx.plugins.integrations.adapting import events_in

Format = Annotated[str, typer.Option("--format", help="codex-jsonl, codex-notify, claude-result or claude-hook.")]
Capture = Annotated[str, typer.Option("--file", metavar="FILE", help="The capture, or - for standard input.")]
RunId = Annotated[
    uuid.UUID | None, typer.Option("--run-id", help="One for each run of the agent. Keep it for retries.")
]


def adapt(format: Format, file: Capture, run_id: RunId = None, as_json: AlwaysJson = False) -> None:
    """Print the events that a capture gives. It contacts nothing."""
    show({"events": events_in(file, format, run_id)})


def ingest(
    format: Format,
    file: Capture,
    run_id: RunId = None,
    upload: Annotated[bool, typer.Option("--upload", help="Required: your consent to send the events.")] = False,
    project: Annotated[uuid.UUID | None, typer.Option(help="The project that the events belong to.")] = None,
    origin: ApiOrigin = None,
    timeout: Timeout = TIMEOUT_SECONDS,
    as_json: AlwaysJson = False,
) -> None:
    """Send a capture's events to the account. The same command again stores nothing twice."""
    from evx.plugins.account.resources import send_events

    if not upload:
        fix = "Add --upload. `evx hooks adapt` shows what would be sent."
        raise EvxError("upload_required", "Telemetry is sent only with --upload.", fix=fix)
    events = [event | ({"projectId": str(project)} if project else {}) for event in events_in(file, format, run_id)]
    show({"items": send_events(Client.connect(origin, timeout), events)})


def path(
    plain: Annotated[bool, typer.Option("--plain", help="Print the path alone, for a shell.")] = False,
    as_json: AlwaysJson = False,
) -> None:
    """Print where the plugin is installed. Its README says how to load it."""
    folder = Path(__file__).resolve().with_name("evals-ax")
    if plain and not as_json:
        print(folder)
    else:
        show({"path": str(folder), "readme": str(folder / "README.md")})
