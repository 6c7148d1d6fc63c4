"""Saves a run to the account: registers its declaration, then attaches its result and traces."""

import contextlib
import hashlib
import json
import os
import platform
import shlex
import sys
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import attrs

from evx.core.codec import STORED, ShapeError
from evx.core.documents import parse, refuse_existing, write
from evx.core.errors import Cancelled, EvxError
from evx.core.kit.output import print_text
from evx.core.kit.redaction import Redaction
from evx.core.record import Record
from evx.plugins.account.client import Client, segment
from evx.plugins.account.commands import cancellable, delivery, recovering, retry, same_service
from evx.plugins.account.evidence import Evidence, declaration_of
from evx.plugins.account.identity import Account, writer
from evx.plugins.account.saving import NOTE, Saver
from evx.plugins.account.traces import Traces

_MASKED = " The declaration holds the value of a secret, which was masked first."


@attrs.frozen(kw_only=True)
class Experiment:
    id: str
    project_id: str
    url: str
    status: str = "declared"
    kind: str = "experiment"
    plan_digest: str | None = None
    manifest: Any = None


@attrs.frozen(kw_only=True)
class Registration:
    """Kept in the run's folder, so that a later upload or resume finds the same declaration."""

    schema: Literal["evx.registration/v1"] = "evx.registration/v1"
    api_origin: str
    account_id: str
    experiment_id: str
    project_id: str
    experiment_url: str


class AccountSaver(Saver):
    def __init__(self, client: Client, project: uuid.UUID | None, experiment: uuid.UUID | None) -> None:
        self._client = client
        self._project, self._named = project and str(project), experiment and str(experiment)
        self._registration: Registration | None = None
        self._declared: Experiment | None = None
        self._marker: Path | None = None
        self._account: Account
        self._folder: Path

    @classmethod
    def checked(
        cls, origin: str | None, timeout: float, project: uuid.UUID | None, experiment: uuid.UUID | None
    ) -> "AccountSaver":
        try:
            saver = cls(Client.connect(origin, timeout), project, experiment)
            saver._look_around()
            if saver._declared and saver._declared.status != "declared":
                message = f"The experiment {experiment} has a result already, and a declaration runs once."
                raise EvxError("result_exists", message, fix="Leave out --experiment to declare a new one.")
        except EvxError as error:
            error.message += " Nothing was run. To run without the account, use --local-only."
            raise
        return saver

    def register(self, record: Record, declaration: object = None, output: Path | None = None) -> None:
        self._folder, run = (output or record.folder).absolute(), record.run
        declaration, redaction = declaration or declaration_of(record), Redaction.of(record.folder)
        if self._declared:
            _require_match(self._declared, declaration, redaction, run.header.plan_digest)
            self._take(self._declared, record.folder)
        elif not self._recall(record.folder):
            body = self._body(run.plan.job, redaction.document(declaration), run.header.plan_digest)
            id = self._pending_id(body, output, run.plan.job) if output else self._id(body, run.header.id)
            with recovering(
                lambda: sys.argv[1:],
                lambda error: {"cloud": self._cloud(delivery(error)) | {"experimentId": id}},
                code="EXPERIMENT_REGISTRATION_FAILED",
                lead="No trial was run, as the registration was not confirmed." + _MASKED * bool(redaction.counts),
            ):
                self._declare(id, body, record.folder)
        print_text(f"Registered in the account: {self._registered.experiment_url}", err=True)

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Nothing is saved unasked: a saved result is final, and a resume could still complete this one."""
        try:
            with cancellable():
                yield
        except EvxError as error:
            ran = isinstance(error, Cancelled) or "output" in error.details
            if self._registration and ran and (self._folder / "result.json").is_file():
                arguments = self._upload_arguments(str(self._folder / "result.json"))
                error.message += f" To save the run as it stands: {shlex.join(['evx', *arguments])}"
                error.details |= {"cloud": self._cloud("registered"), **retry(arguments)}
            raise
        finally:
            self._release_id()

    def save(self, result: object = None) -> object:
        self._release_id()
        file = str(self._folder / "result.json")
        with self._failing(file) as state:
            return self._attach(Evidence.of_record(Record.open(self._folder), result), state)

    def upload(self, evidence: Evidence, file: str) -> object:
        """Save a run that has ended, now or again. `file` is what the user named."""
        with self._failing(file) as state:
            self._look_around()
            if self._declared:
                self._take(self._declared, evidence.folder)
            elif not self._recall(evidence.folder):
                self._declare_for(evidence)
            return self._attach(evidence, state)

    def _look_around(self) -> None:
        self._account = writer(self._client)
        if self._project:
            self._client.get(f"/projects/{self._project}")
        if self._named:
            found = self._client.get(f"/experiments/{self._named}", result="false")
            self._declared = self._client.fitted(found, Experiment)

    def _attach(self, evidence: Evidence, state: "_State") -> dict[str, object]:
        state.traces, body = Traces(evidence.folder, evidence.listed, evidence.redaction), evidence.result_body()
        try:
            self._client.send("PUT", f"{self._path}/result", body)
        except EvxError as error:
            if self._named or error.code not in ("result_exists", "not_found"):
                raise
            self._declare_for(evidence, body)  # The run has gone on since it was saved, or that was deleted.
            self._client.send("PUT", f"{self._path}/result", body)
        state.result_saved = True
        state.traces.send(self._client, f"{self._path}/traces")
        counts = state.traces.counts
        omitted = f" {counts['omitted']:,} were omitted, and cloud.traces in the JSON output says why."
        self.note = f"\nSaved with {counts['saved']:,} trace files: {self._registered.experiment_url}"
        self.note += f"\n{omitted.strip()}" * bool(counts["omitted"])
        return self._cloud("saved") | {"traces": state.traces.receipt()}

    @contextlib.contextmanager
    def _failing(self, file: str) -> Iterator["_State"]:
        state = _State()

        def details(error: EvxError) -> dict[str, object]:
            cloud = self._cloud("saved" if state.result_saved else delivery(error))
            return {"output": file, "cloud": cloud | {"traces": state.traces and state.traces.receipt()}}

        lead = "The run is kept on this machine, but saving it to the account did not finish."
        with recovering(lambda: self._upload_arguments(file), details, code="EXPERIMENT_SAVE_FAILED", lead=lead):
            yield state

    def _upload_arguments(self, file: str) -> list[str]:
        id = self._registration.experiment_id if self._registration else self._named
        place = ["--experiment", id] if id else ["--project", self._project] if self._project else []
        return ["experiment", "upload", file, *place, *same_service(self._client.origin, self._client.timeout)]

    def _cloud(self, status: str) -> dict[str, object]:
        known = STORED.plain(self._registration) if self._registration else {"apiOrigin": self._client.origin}
        return {"status": status} | {key: value for key, value in known.items() if key not in ("schema", "accountId")}

    @property
    def _registered(self) -> Registration:
        assert self._registration, "`register` comes first."
        return self._registration

    @property
    def _path(self) -> str:
        return f"/experiments/{segment(self._registered.experiment_id)}"

    def _body(self, kind: str, declaration: object, plan_digest: str) -> dict[str, object]:
        body = {"kind": kind, "manifest": STORED.plain(declaration), "planDigest": plan_digest}
        return body | ({"projectId": self._project} if self._project else {})

    def _id(self, *parts: object) -> str:
        """The same for the same parts, in this account alone."""
        text = json.dumps([self._client.origin, self._account.id, *parts], sort_keys=True)
        return str(uuid.uuid5(uuid.NAMESPACE_URL, hashlib.sha256(text.encode()).hexdigest()))

    def _pending_id(self, body: object, output: Path, job: str) -> str:
        """An id that every try of this command shares until one has run, and that no later run gets again.

        It comes from the identity of an empty file, which tries that start at once cannot see half written.
        """
        name = output.name if job == "experiment" else None  # Other commands choose a new folder on each try.
        self._marker = output.parent / f".evx-pending-{self._id(body, name)}"
        with self._marker.open("ab") as file:
            made = os.fstat(file.fileno())
        refuse_existing(output)
        return self._id(body, platform.node(), made.st_ino, made.st_mtime_ns)

    def _release_id(self) -> None:
        if self._marker and self._folder.exists():
            self._marker.unlink(missing_ok=True)

    def _declare_for(self, evidence: Evidence, *more: object) -> None:
        self._registration = None
        body = self._body(evidence.kind, evidence.redaction.document(evidence.declaration), evidence.plan_digest)
        self._declare(self._id(body, evidence.run_id, *more), body, evidence.folder)

    def _declare(self, id: str, body: dict[str, object], folder: Path | None) -> None:
        self._take(
            self._client.fitted(self._client.send("POST", "/experiments", {"id": id, **body}), Experiment), folder
        )

    def _take(self, experiment: Experiment, folder: Path | None) -> None:
        self._registration = Registration(
            api_origin=self._client.origin,
            account_id=self._account.id,
            experiment_id=experiment.id,
            project_id=experiment.project_id,
            experiment_url=experiment.url,
        )
        if folder and (folder / "run.json").is_file():
            with contextlib.suppress(OSError):  # A run may be saved from a folder that cannot be written to.
                write(folder / NOTE, self._registration)

    def _recall(self, folder: Path | None) -> bool:
        if folder and (folder / NOTE).is_file():
            noted = parse(folder / NOTE, Registration)
            mine = (noted.api_origin, noted.account_id) == (self._client.origin, self._account.id)
            if mine and self._project in (None, noted.project_id):
                self._registration = noted
        return bool(self._registration)


@attrs.define
class _State:
    traces: Traces | None = None
    result_saved: bool = False


def _require_match(declared: Experiment, declaration: object, redaction: Redaction, plan_digest: str) -> None:
    try:
        theirs = STORED.plain(STORED.typed(declared.manifest, type(declaration)))
    except ShapeError:
        theirs = {}
    plain, masked = STORED.plain(declaration), STORED.plain(redaction.document(declaration))
    differs = [key for key in plain if theirs.get(key) not in (plain[key], masked[key])]
    if differs or declared.plan_digest not in (None, plan_digest):
        what = ", ".join(differs) or "the files that it names"
        message = f"The local manifest differs from the declaration {declared.id} in: {what}. No trial was run."
        raise EvxError("manifest_mismatch", message, fix="Use what was declared, or leave out --experiment.")
