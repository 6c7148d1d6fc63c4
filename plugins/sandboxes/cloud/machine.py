"""A machine behind an SDK that can run a script, with its output as text, and copy a file."""

import abc
import secrets
import shlex
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future, wait
from typing import IO

from evx.core.capture import Capture
from evx.core.errors import EvxError, describe, out_of_space
from evx.core.process import Command, Exit, Runner
from evx.core.text import clip
from evx.core.trial import Ending

Sink = Callable[[str], object]


class CloudMachine(abc.ABC):
    @abc.abstractmethod
    def execute(self, script: str, *, root: bool, stdout: Sink, stderr: Sink) -> int: ...

    @abc.abstractmethod
    def upload(self, path: str, file: IO[bytes]) -> None: ...

    @abc.abstractmethod
    def download(self, path: str) -> Iterable[bytes]: ...

    def call(self, script: str, *, root: bool, stdin: IO[bytes] | None, stdout: IO[bytes]) -> None:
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
            stdout.writelines(() if stdin else self.download(f"{base}.out"))
        except Exception as error:  # Each SDK has errors of its own, and lets those of its HTTP client through.
            if out_of_space(error):
                raise
            raise EvxError("sandbox_failed", describe(error)) from error

    def stream(self, script: str, runner: Runner, command: Command, timeout: float) -> Exit:
        stdout, stderr = runner.captures(command)
        result: Future[int] = Future()
        listening, writing = True, threading.Lock()

        def into(capture: Capture) -> Sink:
            def add(text: str) -> None:
                with writing:
                    if listening:
                        capture.add(text.encode(errors="replace"))

            return add

        def work() -> None:
            try:
                result.set_result(self.execute(script, root=False, stdout=into(stdout), stderr=into(stderr)))
            except Exception as error:
                result.set_exception(error)

        started, early = time.monotonic(), Ending.INTERRUPTED if runner.stop.requested else None
        if not early:
            threading.Thread(target=work, daemon=True).start()
        while not (early or wait([result], 0.05).done or stdout.flooded or stderr.flooded):
            late = time.monotonic() - started >= timeout
            early = Ending.INTERRUPTED if runner.stop.requested else Ending.TIMED_OUT if late else None
        with writing:
            listening = False
        stdout.finish()
        early = Ending.FLOODED if stdout.flooded or stderr.flooded else early
        error = None if early else result.exception()
        code = None if early or error else result.result()
        ending, reason = runner.ending(early, code, describe(error) if error else None, timeout)
        seconds = time.monotonic() - started
        return Exit(ending=ending, reason=reason, code=code, seconds=seconds, stdout=stdout, stderr=stderr)
