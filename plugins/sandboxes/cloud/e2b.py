"""E2B, through its `e2b` package."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable, Iterator
from typing import IO, TYPE_CHECKING, Annotated

import attrs

from evx.core.codec import Range
from evx.core.errors import EvxError
from evx.core.hookspecs import hookimpl
from evx.core.protocols import Sandbox
from evx.plugins.sandboxes.cloud.egress import Egress
from evx.plugins.sandboxes.cloud.machine import CloudMachine, TextSink
from evx.plugins.sandboxes.cloud.sandbox import RUN_TAG, CloudSandbox, Options, dispose

if TYPE_CHECKING:
    import e2b

_TRANSFER_SECONDS = 600


@attrs.frozen(kw_only=True)
class E2bOptions(Options):
    template: Annotated[str, Range(1)]


@attrs.frozen
class _Machine(CloudMachine):
    box: e2b.Sandbox

    def execute(self, script: str, *, root: bool, stdout: TextSink, stderr: TextSink) -> int:
        import e2b

        user = "root" if root else None
        process = self.box.commands.run(script, background=True, user=user, cwd="/", timeout=0, retain_output=False)
        try:
            return process.wait(on_stdout=stdout, on_stderr=stderr).exit_code
        except e2b.CommandExitException as ended:
            return ended.exit_code

    def upload(self, path: str, file: IO[bytes]) -> None:
        self.box.files.write(path, file, user="root", request_timeout=_TRANSFER_SECONDS)

    def download(self, path: str) -> Iterable[bytes]:
        return self.box.files.read(path, format="stream", user="root", request_timeout=_TRANSFER_SECONDS)


class E2bSandbox(CloudSandbox):
    options = E2bOptions
    extra = package = "e2b"
    ports = (443, 80)

    def require_credentials(self) -> None:
        if not os.environ.get("E2B_API_KEY", "").strip():
            raise EvxError("credential_missing", "E2B_API_KEY is not set.", fix="Export E2B_API_KEY.")

    @contextlib.contextmanager
    def machine(self, options: E2bOptions, reach: Egress, run_id: str, seconds: int) -> Iterator[CloudMachine]:
        import e2b

        network: e2b.SandboxNetworkOpts = {"deny_out": [e2b.ALL_TRAFFIC], "allow_public_traffic": False}
        if reach.names:
            network["allow_out"] = list(reach.names)
        if reach.headers:
            network["rules"] = {host: [{"transform": {"headers": dict(each)}}] for host, each in reach.headers.items()}
        box = e2b.Sandbox.create(options.template, timeout=seconds, metadata={RUN_TAG: run_id}, network=network)
        try:
            yield _Machine(box)
        finally:
            dispose(box.sandbox_id, box.kill)

    def end_all(self, run_id: str) -> None:
        import e2b

        pages, left = e2b.Sandbox.list(e2b.SandboxQuery(metadata={RUN_TAG: run_id})), []
        while pages.has_next:
            left += pages.next_items()
        for each in left:
            e2b.Sandbox.kill(each.sandbox_id)


@hookimpl
def evx_sandbox() -> Sandbox:
    return E2bSandbox()
