"""HTTP between a sandbox and the supervisor, and between the supervisor and the outside."""

from __future__ import annotations

import functools
import http.server
import json
import socket
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from evx.core.kit.urls import is_loopback

if TYPE_CHECKING:
    import httpx

MAX_REQUEST_BYTES = 64 << 20
_PER_HOP = {"host", "connection", "keep-alive", "upgrade", "expect", "accept-encoding"}
_PER_HOP |= {"content-length", "content-encoding", "transfer-encoding"}


def serve_http(connection: socket.socket, answer: Callable[[Client], None]) -> None:
    Client(connection, ("sandbox", 0), answer)  # type: ignore[arg-type]


def end_to_end(headers: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    return [(name.lower(), value) for name, value in headers if name.lower() not in _PER_HOP]


class Client(http.server.BaseHTTPRequestHandler):
    """One request of an agent. Once the agent has hung up, what is sent to it is dropped."""

    protocol_version = "HTTP/1.1"
    server: Any
    body: bytes

    def do_GET(self) -> None:
        self._begun = False
        length = self.headers.get("Content-Length", "" if "Transfer-Encoding" in self.headers else "0")
        if not (length.isascii() and length.isdigit()) or int(length) > MAX_REQUEST_BYTES:
            self.refuse(413, f"A request needs a Content-Length of at most {MAX_REQUEST_BYTES >> 20} MiB.")
            return
        self.body = self.rfile.read(int(length))
        if len(self.body) == int(length):
            self.server(self)

    do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = do_GET

    def begin(self, status: int, headers: list[tuple[str, str]]) -> None:
        self._begun, self._has_body = True, self.command != "HEAD" and status not in (204, 304)
        lines = [f"HTTP/1.1 {status} {self.responses.get(status, ('Error',))[0]}"]
        lines += [f"{name}: {value}" for name, value in headers] + ["Transfer-Encoding: chunked"] * self._has_body
        self._put("\r\n".join([*lines, "", ""]).encode())

    def send(self, chunk: bytes) -> None:
        if chunk and self._has_body:
            self._put(b"%x\r\n%s\r\n" % (len(chunk), chunk))

    def end(self) -> None:
        if self._has_body:
            self._put(b"0\r\n\r\n")

    def refuse(self, status: int, message: str) -> None:
        """In the middle of a reply, hanging up is the only way to say that it broke."""
        self.close_connection = True
        if not self._begun:
            self.begin(status, [("Content-Type", "application/json"), ("Connection", "close")])
            self.send(json.dumps({"type": "error", "error": {"type": "api_error", "message": message}}).encode())
            self.end()

    def log_message(self, format: str, *args: Any) -> None:
        """Requests are logged by those who answer them."""

    def _put(self, data: bytes) -> None:
        try:
            self.wfile.write(data)
        except OSError:
            self.close_connection = True


def outbound(host: str) -> httpx.Client:
    """A shared client. It uses this machine's proxy, except for loopback, which a proxy has its own of."""
    return _client(direct=is_loopback(host))


@functools.cache
def _client(*, direct: bool) -> httpx.Client:
    import httpx

    from evx.core.kit.http import no_cookies

    mounts = dict.fromkeys(("all://", "http://", "https://")) if direct else None
    return httpx.Client(mounts=mounts, cookies=no_cookies(), limits=httpx.Limits(max_connections=None))
