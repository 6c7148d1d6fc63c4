"""The one subprocess runner: bounded in time and output, and nothing that a command starts outlives it."""

import contextlib
import marshal
import os
import select
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path

import attrs

from evx.core.capture import Capture
from evx.core.text import clip
from evx.core.trial import Ending

_WAKE_SECONDS = 0.25


@attrs.frozen(kw_only=True)
class Command:
    argv: tuple[str, ...]
    cwd: str
    env: Mapping[str, str] = attrs.field(factory=dict, repr=False)  # The whole environment.
    stdin: bytes = b""
    channel: int | None = None  # A descriptor for the command to inherit as 3.
    noise: bytes = b""  # Lines of stdout that start with this are dropped.
    overdue: Callable[[Capture], bool] | None = None  # Shown stdout while it runs. True ends it as timed out.


@attrs.frozen(kw_only=True)
class Exit:
    """How a command ended. `reason` completes the sentence "The agent ..." unless the ending is FINISHED."""

    ending: Ending
    reason: str = ""
    code: int | None = None  # Negative for a signal.
    seconds: float
    stdout: Capture
    stderr: Capture

    def explained(self) -> str:
        last_words = self.stderr.tail().strip() if self.ending is Ending.CRASHED else ""
        return clip(f"{self.reason}: {last_words}" if last_words else self.reason)


class Stop:
    """A flag that any thread or signal handler can set, and that wakes every running command."""

    def __init__(self) -> None:
        self._watched, self._setter = socket.socketpair()
        self.requested = False

    def request(self) -> None:
        self.requested = True
        self._setter.close()

    def fileno(self) -> int:
        return self._watched.fileno()

    def __del__(self) -> None:
        self._watched.close()
        self._setter.close()


@attrs.frozen(kw_only=True)
class Runner:
    """Runs the commands of one trial. Its `folder` holds long output, and is named in each command's environment."""

    folder: Path
    stop: Stop = attrs.Factory(Stop)
    output_bytes: int = 64 << 20

    def run(self, command: Command, timeout: float) -> Exit:
        stdout, stderr = self.captures(command)
        started = time.monotonic()
        since = time.time()
        program = locate(command.argv[0], command.cwd, command.env)
        if self.stop.requested:
            early, code, problem = Ending.INTERRUPTED, None, None
        elif program is None:
            early, code, problem = None, None, f"{command.argv[0]} is not a program that can be run"
        else:
            with _Keeper.hired() as keeper, keeper.start(program, command) as pipes:
                early = self._pump(keeper, pipes, command, (stdout, stderr), started + timeout)
                code, problem = keeper.outcome(now=early is not None)
                if sys.platform != "linux" or problem:
                    kill_strays(self.folder, since)
                for pipe, capture in zip(pipes.outputs, (stdout, stderr), strict=True):
                    _drain(pipe, capture)
        if stdout.flooded or stderr.flooded:
            early = Ending.FLOODED
        ending, reason = self.ending(early, code, problem, timeout)
        seconds = time.monotonic() - started
        return Exit(ending=ending, reason=reason, code=code, seconds=seconds, stdout=stdout, stderr=stderr)

    def captures(self, command: Command) -> tuple[Capture, Capture]:
        return Capture(self.folder, self.output_bytes, command.noise), Capture(self.folder, self.output_bytes)

    def ending(self, early: Ending | None, code: int | None, problem: str | None, timeout: float) -> tuple[Ending, str]:
        if early is Ending.INTERRUPTED:
            return early, "was cancelled"
        if problem:
            return Ending.OUTAGE, f"could not be run: {problem}"
        if early is Ending.TIMED_OUT:
            return early, f"timed out after {timeout:g} s"
        if early is Ending.FLOODED:
            return early, f"printed more than the limit of {self.output_bytes / 2**20:g} MiB"
        if code:
            return Ending.CRASHED, f"exited with status {code}" if code > 0 else f"was killed by signal {-code}"
        return Ending.FINISHED, ""

    def _pump(
        self, keeper: "_Keeper", pipes: "_Pipes", command: Command, captures: tuple[Capture, Capture], deadline: float
    ) -> Ending | None:
        """Move input and output until the keeper reports, or return why the command must end now."""
        outputs = dict(zip(pipes.outputs, captures, strict=True))
        poll = select.poll()
        for descriptor in (keeper.channel.fileno(), self.stop.fileno(), *outputs):
            poll.register(descriptor, select.POLLIN)
        if unsent := pipes.feed(memoryview(command.stdin)):
            poll.register(pipes.input, select.POLLOUT)
        while (left := deadline - (before := time.monotonic())) > 0:
            ready = [descriptor for descriptor, _ in poll.poll(min(left, _WAKE_SECONDS) * 1000)]
            if (waited := time.monotonic() - before) > 4 * _WAKE_SECONDS:
                deadline += waited  # evx was suspended, as by Ctrl-Z, and the command may have been waiting for it.
            if keeper.channel.fileno() in ready:
                return None
            for descriptor in ready:
                if descriptor == self.stop.fileno():
                    return Ending.INTERRUPTED
                if descriptor in outputs:
                    if not outputs[descriptor].add(os.read(descriptor, 1 << 16)):
                        poll.unregister(descriptor)
                    if outputs[descriptor].flooded:
                        return Ending.FLOODED
                elif not (unsent := pipes.feed(unsent)):
                    poll.unregister(descriptor)
            if command.overdue and command.overdue(captures[0]):
                break
        return Ending.TIMED_OUT


def locate(program: str, cwd: str, env: Mapping[str, str]) -> str | None:
    """The file that a command would run."""
    if "/" in program:
        return shutil.which(os.path.join(cwd, program))
    key = program, env.get("PATH", os.defpath)
    if key not in _located and (found := shutil.which(program, path=key[1])):
        _located[key] = os.path.abspath(found)
    return _located.get(key)


_located: dict[tuple[str, str], str] = {}


def kill_strays(folder: Path, since: float) -> None:
    """Where no keeper could: kill the processes, younger than `since`, whose environment names the folder."""
    import psutil

    for _ in range(100):
        found = False
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                young = process.create_time() >= since - 2 and process.pid != os.getpid()
                if young and any(value.startswith(f"{folder}/") for value in process.environ().values()):
                    process.kill()
                    found = True
        if not found:
            return
        time.sleep(0.01)


def _drain(pipe: int, capture: Capture) -> None:
    os.set_blocking(pipe, False)
    with contextlib.suppress(BlockingIOError):
        while not capture.flooded and capture.add(os.read(pipe, 1 << 16)):
            pass
    capture.finish()


class _Pipes(contextlib.AbstractContextManager["_Pipes"]):
    """Our ends of a command's three streams."""

    def __init__(self, input: int, stdout: int, stderr: int) -> None:
        self.input = input
        self.outputs = stdout, stderr
        self._open = [input, stdout, stderr]
        os.set_blocking(input, False)

    def feed(self, unsent: memoryview) -> memoryview:
        """Write what fits and return the rest. The stream closes after its last byte."""
        try:
            unsent = unsent[os.write(self.input, unsent) :] if unsent else unsent
        except BlockingIOError:
            pass
        except BrokenPipeError:
            unsent = unsent[:0]
        if not unsent:
            self._open.remove(self.input)
            os.close(self.input)
        return unsent

    def __exit__(self, *error: object) -> None:
        for descriptor in self._open:
            os.close(descriptor)


class _Breeder:
    """Our end of the `keeper.py` that forks the keepers. It is started when first needed, and again if it is killed."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._running: tuple[subprocess.Popen[bytes], socket.socket] | None = None

    def fork(self, channel: socket.socket) -> None:
        with self._lock:
            if not self._running or self._running[0].poll() is not None:
                ours, theirs = socket.socketpair()
                argv, quiet = (
                    [sys.executable, "-I", "-S", str(Path(__file__).with_name("keeper.py"))],
                    subprocess.DEVNULL,
                )
                with theirs:
                    process = subprocess.Popen(
                        argv, stdin=theirs.fileno(), stdout=quiet, stderr=quiet, start_new_session=True
                    )
                self._running = process, ours
            socket.send_fds(self._running[1], [b"k"], [channel.fileno()])


_breeder = _Breeder()
_idle: list["_Keeper"] = []


class _Keeper(contextlib.AbstractContextManager["_Keeper"]):
    """Our end of a keeper. One serves a command at a time, and is reused while its commands end by themselves."""

    def __init__(self) -> None:
        self.channel, theirs = socket.socketpair()
        self._reusable, self._pid = False, 0
        with contextlib.suppress(ConnectionError):  # `outcome` reports a keeper that is gone.
            with theirs:
                _breeder.fork(theirs)
            self._pid = int.from_bytes(self.channel.recv(8, socket.MSG_WAITALL))

    @classmethod
    def hired(cls) -> "_Keeper":
        with contextlib.suppress(IndexError):
            while (keeper := _idle.pop())._gone():
                keeper.channel.close()
            return keeper
        return cls()

    def _gone(self) -> bool:
        """An idle keeper says nothing, so its channel is readable only at its end."""
        poll = select.poll()
        poll.register(self.channel, select.POLLIN)
        return bool(poll.poll(0))

    def _dismiss(self) -> None:
        self.channel.shutdown(socket.SHUT_WR)
        if self._pid:
            os.kill(self._pid, signal.SIGCONT)  # The command may have stopped its parent.

    def start(self, program: str, command: Command) -> _Pipes:
        self._reusable = False
        request = marshal.dumps((program, list(command.argv), dict(command.env), command.cwd))
        (their_input, input), (stdout, their_stdout), (stderr, their_stderr) = os.pipe(), os.pipe(), os.pipe()
        theirs = [their_input, their_stdout, their_stderr]
        with contextlib.suppress(ConnectionError):  # `outcome` reports a keeper that is gone.
            socket.send_fds(self.channel, [len(request).to_bytes(8)], [*theirs, *filter(None, [command.channel])])
            self.channel.sendall(request)
        for descriptor in theirs:
            os.close(descriptor)
        return _Pipes(input, stdout, stderr)

    def outcome(self, *, now: bool) -> tuple[int | None, str | None]:
        """The exit code and any problem, once every process is dead. `now` ends a command that still runs."""
        try:
            if now:
                with contextlib.suppress(ProcessLookupError):  # It has answered already, and left.
                    self._dismiss()
            code, problem = marshal.loads(self.channel.recv(1 << 16))
        except (OSError, EOFError):
            return None, "the process that supervised it was killed"
        self._reusable = not now and not problem
        return code, problem

    def __exit__(self, *error: object) -> None:
        if self._reusable:
            _idle.append(self)
            return
        with self.channel, contextlib.suppress(OSError):
            self._dismiss()
            while self.channel.recv(1 << 16):  # Until it has ended what it started, and left.
                pass
