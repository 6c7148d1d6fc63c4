"""Turns strace's log into events."""

import codecs
import re
import shlex
from collections.abc import Iterable, Iterator

import attrs

from evx.core.text import clip
from evx.core.trace import MAX_EVENT_TEXT, Event

MAX_EVENTS = 20_000
ARGUMENTS = ("-f", "-q", "--seccomp-bpf", "-e", "trace=execve,execveat,connect", "-e", "signal=none", "-s", "131072")

_TEXT = rb'"((?:[^"\\]++|\\.)*+)"'
_EXEC = re.compile(rb"execve(?:at)?\((?:\w+, )?" + _TEXT + rb", \[(?P<argv>(?:" + _TEXT + rb"(?:\.\.\.)?(?:, )?)*+)")
_CONNECT = re.compile(rb'connect\(\d+, \{sa_family=AF_INET6?, sin6?_port=htons\((\d+)\).*?"([0-9a-f.:]+)"')
_RESULT = re.compile(rb"= (0|-1 (\w+) \([^)]*\))$")
_ENDED = re.compile(rb"\+\+\+ (?:exited with (\d+)|killed by)")


def events(log: Iterable[bytes], *, skip: int, served: Iterable[int]) -> Iterator[Event]:
    """`skip` leaves out the programs that make the sandbox, and `served` the ports that evx logs for itself."""
    found: list[Event] = []
    running: dict[bytes, list[int]] = {}  # For each process, the commands that it has been.
    own = {f"127.0.0.1:{port}" for port in served}
    for pid, call in _calls(log):
        result = _RESULT.search(call[-200:])
        if (ended := _ENDED.match(call)) is not None:
            code = int(ended[1]) if ended[1] else None
            for index in running.pop(pid, ()):
                found[index] = attrs.evolve(found[index], exit_code=code, failed=code != 0)
        elif len(found) >= MAX_EVENTS:
            found.append(Event(kind="notice", text="Further calls are in the observer's log only.", source="observed"))
            break
        elif (started := _EXEC.match(call)) and result and result[1] == b"0":
            if (skip := skip - 1) < 0:
                running.setdefault(pid, []).append(len(found))
                found.append(_command([_decoded(word) for word in re.findall(_TEXT, started["argv"])]))
        elif connected := _CONNECT.match(call):
            address = f"{connected[2].decode()}:{connected[1].decode()}"
            if address not in own:
                error = result[2].decode() if result and result[2] not in (None, b"EINPROGRESS") else None
                found.append(
                    Event(kind="connection", text=address, output=error, failed=bool(error), source="observed")
                )
    yield from found


def _calls(log: Iterable[bytes]) -> Iterator[tuple[bytes, bytes]]:
    """Each process id and whole call. strace splits a call that another process interrupts."""
    begun: dict[bytes, bytes] = {}
    for line in log:
        pid, _, call = line.rstrip(b"\n").partition(b" ")
        call = call.lstrip()
        if moved := re.search(rb" <pid changed to (\d+) \.\.\.>$", call[-50:]):  # A thread ran a program.
            begun[moved[1]] = call[: -len(moved[0])]
        elif call.endswith(b" <unfinished ...>"):
            begun[pid] = call.removesuffix(b" <unfinished ...>")
        elif superseded := re.match(rb"\+\+\+ superseded by execve in pid (\d+)", call):
            if superseded[1] in begun:
                begun[pid] = begun.pop(superseded[1])
        elif call.startswith(b"<... "):
            yield pid, begun.pop(pid, b"") + call.partition(b"resumed>")[2]
        else:
            yield pid, call


def _command(argv: list[str]) -> Event:
    """For a shell, the text is its script, as an agent's own stream would give it."""
    is_script = len(argv) >= 3 and argv[0].endswith("sh") and any(re.fullmatch(r"-\w*c", word) for word in argv[1:-1])
    text = clip(argv[-1] if is_script else shlex.join(argv), MAX_EVENT_TEXT)
    return Event(
        kind="command", text=text, tool="execve", input={"argv": [clip(word) for word in argv[:200]]}, source="observed"
    )


def _decoded(escaped: bytes) -> str:
    return codecs.decode(escaped, "unicode_escape").encode("latin-1").decode(errors="replace")
