"""A small process that starts commands for `process.py` and lets nothing of them survive.

Agents put their shells in new sessions, so killing a process group misses them. On Linux the keeper is a subreaper:
whatever a command leaves behind becomes its child, however it detached. It kills them all when the command ends, and
when its channel closes, which is also what happens when evx itself is killed.

It runs as a script with `-I -S`, and so imports the standard library alone. That process forks the keepers, since
hundreds of trials at once would otherwise wait for as many starts of Python.
"""

import contextlib
import ctypes
import marshal
import os
import select
import signal
import socket
import sys
import time

_PR_SET_CHILD_SUBREAPER = 36
_RESET = (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT)


def serve(channel: socket.socket) -> None:
    """In: an 8-byte length with the streams' descriptors, then (program, argv, env, cwd). Out: (code, problem)."""
    if sys.platform == "linux" and ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0):
        raise OSError("cannot become a subreaper")
    woken, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    while True:
        header, streams, _, _ = socket.recv_fds(channel, 8, 4)
        if not header:
            return
        request = marshal.loads(channel.recv(int.from_bytes(header), socket.MSG_WAITALL))
        try:
            pid = _spawn(streams, *request)
        except (OSError, ValueError) as error:
            channel.sendall(marshal.dumps((None, f"it could not be started: {error}")))
            continue
        try:
            code = _wait(pid, channel, woken)
        finally:
            cleared = _clear(pid)
        channel.sendall(marshal.dumps((code, None if cleared else "it left a process that could not be killed")))


def _spawn(streams: list[int], program: str, argv: list[str], env: dict[str, str], cwd: str) -> int:
    try:
        os.chdir(cwd)
        actions: list[tuple[int, ...]] = [(os.POSIX_SPAWN_DUP2, source, to) for to, source in enumerate(streams)]
        actions += [(os.POSIX_SPAWN_CLOSE, source) for source in streams]
        # Not `setsid`, which the Pythons of conda and uv lack. The keeper's own session has no terminal.
        return os.posix_spawn(program, argv, env, file_actions=actions, setpgroup=0, setsigdef=_RESET)
    finally:
        os.chdir("/")
        for stream in streams:
            os.close(stream)


def _wait(pid: int, channel: socket.socket, woken: int) -> int | None:
    """The command's exit code, or None when the channel closed first."""
    while channel.fileno() not in select.select([channel.fileno(), woken], [], [])[0]:
        os.read(woken, 4096)
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == pid:
                return os.waitstatus_to_exitcode(ended[1])
    return None


def _clear(pid: int) -> bool:
    """Kill children until none is left: each one that dies hands its own children to the keeper."""
    deadline = time.monotonic() + 30
    _kill_group(pid)
    while time.monotonic() < deadline:
        try:
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        except ChildProcessError:
            return True
        for group in _children_groups():
            _kill_group(group)
        time.sleep(0.001)
    return False


def _children_groups() -> set[int]:
    groups = set()
    for name in os.listdir("/proc") if sys.platform == "linux" else ():
        if name.isdigit():
            with contextlib.suppress(OSError, ValueError), open(f"/proc/{name}/stat", "rb") as file:
                _, parent, group = file.read().rpartition(b")")[2].split()[:3]
                if int(parent) == os.getpid():
                    groups.add(int(group))
    return groups


def _kill_group(group: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal.SIGKILL)


def breed(requests: socket.socket) -> None:
    """Fork a keeper for each channel that arrives. The keeper's first words on it are its process id."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    os.chdir("/")
    while channels := socket.recv_fds(requests, 1, 1)[1]:
        if forked := os.fork() == 0:
            os.dup2(channels[0], requests.fileno())
        os.close(channels[0])
        if forked:
            os.setsid()
            requests.sendall(os.getpid().to_bytes(8))
            serve(requests)
            return


if __name__ == "__main__":
    with contextlib.suppress(ConnectionError, EOFError):  # evx is gone, and so is what it started.
        breed(socket.socket(fileno=0))
    os._exit(0)  # A fork would copy most of its memory only to free it.
