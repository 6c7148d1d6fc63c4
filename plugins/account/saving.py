"""Automatic saving, as a command that runs trials sees it. Without a login it loads and contacts nothing more.

saver = saving(...)        # Before any command runs.
with saver.running():
    saver.register(record)
    execute(record)
cloud = saver.save()       # For the output, with `saver.note` for the summary.
"""

import contextlib
import uuid
from pathlib import Path
from typing import Annotated

import typer

from evx.core.errors import EvxError
from evx.core.record import Record
from evx.plugins.account import logins
from evx.plugins.account.client import TIMEOUT_SECONDS
from evx.plugins.account.commands import ApiOrigin, Timeout

__all__ = ["TIMEOUT_SECONDS", "ApiOrigin", "Timeout"]

LocalOnly = Annotated[bool, typer.Option("--local-only", help="Contact no account, and save nothing to one.")]
Project = Annotated[
    uuid.UUID | None, typer.Option("--project", help='The project to save to. Default: "CLI experiments".')
]
Declared = Annotated[uuid.UUID | None, typer.Option("--experiment", help="A declaration that is already registered.")]
NOTE = "cloud.json"  # In a run's folder: where it was registered.


class Saver:
    """Keeps a run on this machine. With a login, `saving` gives an AccountSaver in its place."""

    note = ""  # To append to a summary, after `save`.

    def __init__(self, reason: str) -> None:
        self.reason = reason

    def register(self, record: Record, declaration: object = None, output: Path | None = None) -> None:
        """While the record is still a draft, name its `output`: a failure then leaves no folder behind.

        `declaration` is a typed manifest, to hold against the one that `--experiment` names.
        """

    def running(self) -> contextlib.AbstractContextManager[None]:
        """Gives an error that ends the run early the command that saves what there is."""
        return contextlib.nullcontext()

    def save(self, result: object = None) -> object:
        """Returns the `cloud` receipt. Without `result`, the record's own is saved."""
        return {"status": "local-only", "reason": self.reason}


def saving(
    local_only: bool = False,
    project: uuid.UUID | None = None,
    origin: str | None = None,
    timeout: float = TIMEOUT_SECONDS,
    experiment: uuid.UUID | None = None,
) -> Saver:
    """With a login, checks that a run could be saved, and raises if not. It never falls back to a local run."""
    one_of({"--local-only": local_only, "--project": project, "--experiment": experiment})
    if reason := stays_local(local_only, origin, wanted=bool(project or experiment)):
        return Saver(reason)
    from evx.plugins.account.runs import AccountSaver

    return AccountSaver.checked(origin, timeout, project, experiment)


def continuing(folder: Path, local_only: bool, origin: str | None, timeout: float) -> Saver:
    """For more trials of the run in a folder. One that began without the account stays without it."""
    return saving(local_only, None, origin, timeout) if (folder / NOTE).is_file() else Saver("not-registered")


def stays_local(local_only: bool, origin: str | None, *, wanted: bool = False) -> str | None:
    """Why nothing is saved, if so. Whoever names a destination wants an error rather than a local run."""
    if local_only:
        return "requested"
    return None if wanted or logins.signed_in(origin) else "not-authenticated"


def one_of(flags: dict[str, object]) -> None:
    if len(given := [flag for flag, value in flags.items() if value]) > 1:
        raise EvxError("usage", f"{' and '.join(given)} exclude each other.", fix="Give one of them.")
