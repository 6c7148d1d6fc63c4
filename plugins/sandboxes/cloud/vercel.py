"""Vercel Sandbox, through its `vercel` package."""

from __future__ import annotations

import contextlib
import io
import os
import secrets
import shutil
from collections.abc import Iterator
from typing import IO, TYPE_CHECKING, Annotated, TextIO, cast

import attrs

from evx.core.codec import Range
from evx.core.errors import EvxError
from evx.core.hookspecs import hookimpl
from evx.core.protocols import Sandbox
from evx.plugins.sandboxes.cloud.egress import Egress
from evx.plugins.sandboxes.cloud.machine import CloudMachine, TextSink
from evx.plugins.sandboxes.cloud.sandbox import RUN_TAG, CloudSandbox, Options, dispose

if TYPE_CHECKING:
    from vercel.sandbox import sync as sdk


@attrs.frozen(kw_only=True)
class VercelOptions(Options):
    snapshot_id: Annotated[str, Range(1)]


class _Stream(io.TextIOBase):
    def __init__(self, sink: TextSink) -> None:
        self._sink = sink

    def writable(self) -> bool:
        return True

    def write(self, text: str) -> int:
        self._sink(text)
        return len(text)


@attrs.frozen
class _Machine(CloudMachine):
    session: sdk.SyncSandboxRuntimeSession  # Not the sandbox, which would silently start a new one if this one died.

    def execute(self, script: str, *, root: bool, stdout: TextSink, stderr: TextSink) -> int:
        out, err = cast(TextIO, _Stream(stdout)), cast(TextIO, _Stream(stderr))
        return self.session.run_process("sh", ["-c", script], cwd="/", sudo=root, stdout=out, stderr=err).returncode

    def upload(self, path: str, file: IO[bytes]) -> None:
        with self.session.fs.open(path, "wb", size=os.fstat(file.fileno()).st_size) as target:
            shutil.copyfileobj(file, target)

    def download(self, path: str) -> Iterator[bytes]:
        with self.session.fs.open(path, "rb") as source:
            while chunk := source.read(1 << 20):
                yield chunk


class VercelSandbox(CloudSandbox):
    options = VercelOptions
    extra, package = "vercel", "vercel-sandbox"
    ports = (443,)

    def require_credentials(self) -> None:
        from vercel.sandbox import sync as sdk

        try:
            sdk.SandboxServiceOptions().credentials_factory()
        except sdk.SandboxCredentialsError:
            fix = "Export VERCEL_TOKEN, VERCEL_TEAM_ID and VERCEL_PROJECT_ID, or VERCEL_OIDC_TOKEN."
            raise EvxError("credential_missing", "Vercel's credentials are not set.", fix=fix) from None

    @contextlib.contextmanager
    def machine(self, options: VercelOptions, reach: Egress, run_id: str, seconds: int) -> Iterator[CloudMachine]:
        from vercel.sandbox import sync as sdk

        allowed: dict[str, list[sdk.NetworkPolicyRule]] = {name: [] for name in reach.names}
        for host, headers in reach.headers.items():
            allowed[host] = [sdk.NetworkPolicyRule(transform=[sdk.NetworkPolicyTransform(headers=headers)])]
        with _client() as client:
            box = client.create_sandbox(
                name=f"evx-{secrets.token_hex(8)}",
                source=sdk.SnapshotSource(snapshot_id=options.snapshot_id),
                execution_time_limit=seconds,
                persistent=False,
                network_policy=sdk.NetworkPolicy.custom(allowed) if allowed else sdk.NetworkPolicy.deny_all(),
                tags={RUN_TAG: run_id},
            )
            try:
                yield _Machine(box.current_session or box.session())
            finally:
                dispose(box.name, box.destroy)  # Not `with box`, which also deletes snapshots.

    def end_all(self, run_id: str) -> None:
        from vercel.sandbox import sync as sdk

        with _client() as client:
            query = sdk.SandboxQueryByCreatedAt(tag=sdk.TagFilter(key=RUN_TAG, value=run_id))
            for box in list(client.query_sandboxes(query=query)):
                box.destroy()


def _client() -> contextlib.closing[sdk.SyncSandboxClient]:
    from vercel.sandbox import sync as sdk

    options = sdk.SandboxServiceOptions(base_url=os.environ.get("EVX_VERCEL_API_URL"))
    return contextlib.closing(sdk.SyncSandboxClient.create(options=options))


@hookimpl
def evx_sandbox() -> Sandbox:
    return VercelSandbox()
