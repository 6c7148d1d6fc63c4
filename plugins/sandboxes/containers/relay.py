"""The supervisor's end of `relay.sh`, which runs in a second container that shares only the agent's network."""

import contextlib
import socket
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from evx.core.errors import EvxError
from evx.core.text import clip
from evx.plugins.sandboxes.network import Network

SCRIPT = Path(__file__).with_name("relay.sh").read_text()
_PIECE_BYTES = 1 << 20
_PATIENCE_SECONDS = 120


@contextlib.contextmanager
def relayed(shell: list[str], network: Network) -> Iterator[None]:
    """`shell` is the argv of a client that runs `sh` in that container, and removes it when its stdin ends."""
    argv, pipe = [*shell, "-c", SCRIPT, "relay", *map(str, network.ports)], subprocess.PIPE
    with (
        tempfile.TemporaryFile() as complaints,
        subprocess.Popen(argv, stdin=pipe, stdout=pipe, stderr=complaints, start_new_session=True) as process,
    ):
        assert process.stdin and process.stdout
        relay = _Relay(process.stdout, process.stdin, network)
        listener = threading.Thread(target=relay.listen, daemon=True)
        listener.start()
        try:
            if relay.begun.wait(_PATIENCE_SECONDS) and not relay.ended:
                yield
            if relay.ended or not relay.begun.is_set():
                complaints.seek(0)
                cause = clip(complaints.read(2000).decode(errors="replace").strip())
                raise EvxError("sandbox_failed", f"the relay of its network stopped. {cause}")
        finally:
            relay.close()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_PATIENCE_SECONDS)
            process.kill()
            listener.join()


class _Relay:
    def __init__(self, incoming: IO[bytes], outgoing: IO[bytes], network: Network) -> None:
        self._incoming, self._outgoing, self._network = incoming, outgoing, network
        self._connections: dict[int, socket.socket] = {}
        self._writing = threading.Lock()
        self.begun = threading.Event()
        self.ended = False

    def listen(self) -> None:
        with contextlib.suppress(ValueError):  # The stream has ended, or is not the script's.
            while True:
                kind, id, value = self._incoming.readline(100).split()
                self._obey(kind, int(id), int(value))
        self.ended = True
        self.begun.set()

    def close(self) -> None:
        for connection in list(self._connections.values()):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        with contextlib.suppress(OSError):
            self._outgoing.close()

    def _obey(self, kind: bytes, id: int, value: int) -> None:
        if kind == b"ready":
            self.begun.set()
        elif kind == b"open" and value in self._network.ports:
            self._connections[id], theirs = socket.socketpair()
            self._network.serve(value, theirs)
            threading.Thread(target=self._answer, args=(id, self._connections[id]), daemon=True).start()
        elif kind == b"data" and 0 < value <= _PIECE_BYTES:
            data = self._incoming.read(value)
            with contextlib.suppress(KeyError, OSError):
                self._connections[id].sendall(data)
        elif kind in (b"end", b"close"):
            with contextlib.suppress(KeyError, OSError):
                self._connections[id].shutdown(socket.SHUT_WR if kind == b"end" else socket.SHUT_RDWR)
        else:
            raise ValueError(kind)

    def _answer(self, id: int, connection: socket.socket) -> None:
        with connection, contextlib.suppress(OSError):
            while data := connection.recv(_PIECE_BYTES):
                self._send(id, data)
        self._connections.pop(id, None)
        self._send(id, b"")

    def _send(self, id: int, data: bytes) -> None:
        with self._writing, contextlib.suppress(OSError, ValueError):  # The relay has closed.
            self._outgoing.write(b"%d %d\n%b" % (id, len(data), data))
            self._outgoing.flush()
