"""A machine behind an SDK that can run a script, with its output as text, and copy a file."""

import abc
import secrets
import shlex
from collections.abc import Callable, Iterable
from typing import IO

from evx.core.errors import EvxError, describe, out_of_space
from evx.core.text import clip
from evx.plugins.sandboxes.guest import File, Sink

TextSink = Callable[[str], None]


class CloudMachine(abc.ABC):
    @abc.abstractmethod
    def execute(self, script: str, *, root: bool, stdout: TextSink, stderr: TextSink) -> int: ...

    @abc.abstractmethod
    def upload(self, path: str, file: IO[bytes]) -> None: ...

    @abc.abstractmethod
    def download(self, path: str) -> Iterable[bytes]: ...

    def call(self, script: str, *, root: bool = False, stdin: File = None, stdout: File = None) -> None:
        """Bytes go by way of files, since an SDK decodes the streams."""
        base, complaints = f"/tmp/evx-{secrets.token_hex(8)}", list[str]()
        source = f"{base}.in" if stdin else "/dev/null"
        whole = f"mkdir -p /tmp; umask 022; sh -c {shlex.quote(script)} <{source} >{base}.out"
        try:
            if stdin:
                self.upload(source, stdin)
                whole += f" && rm {source}"
            if code := self.execute(whole, root=root, stdout=complaints.append, stderr=complaints.append):
                raise EvxError("sandbox_failed", clip(f"a script exited with status {code}: {''.join(complaints)}"))
            if stdout:
                stdout.writelines(self.download(f"{base}.out"))
        except Exception as error:  # Each SDK has errors of its own, and lets those of its HTTP client through.
            if out_of_space(error):
                raise
            raise EvxError("sandbox_failed", describe(error)) from error

    def stream(self, script: str, stdout: Sink, stderr: Sink) -> int:
        def encoded(sink: Sink) -> TextSink:
            return lambda text: sink(text.encode(errors="replace"))

        return self.execute(script, root=False, stdout=encoded(stdout), stderr=encoded(stderr))
