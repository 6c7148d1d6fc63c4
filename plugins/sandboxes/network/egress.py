"""Carries a sandbox's connections to declared hosts, and refuses the rest."""

import base64
import contextlib
import re
import select
import socket
import threading
from collections.abc import Callable
from urllib.parse import unquote, urlsplit

from evx.core.kit.urls import is_loopback
from evx.core.trace import Event
from evx.plugins.sandboxes.network.hosts import Declared, split
from evx.plugins.sandboxes.network.pages import Pages

_MAX_HEAD = 64 << 10
_CONNECT_SECONDS = 30
_REQUEST = re.compile(
    rb"CONNECT ([\w.:\[\]-]{1,260}) HTTP/|([A-Z]+) http://([\w.:\[\]-]{1,260})([/?]\S*)? (HTTP/1\.\d)\r\n"
)


class Egress:
    def __init__(self, declared: Declared, pages: Pages, note: Callable[[Event], None]) -> None:
        self._declared = declared
        self._pages = pages
        self._note = note

    def forward(self, client: socket.socket, host: str, port: int) -> None:
        """For a loopback port that stands for the same port of the host."""
        if upstream := self._connect(host, port):
            with upstream:
                _splice(client, upstream)

    def proxy(self, client: socket.socket) -> None:
        """An HTTP proxy. A connection serves one host, whatever its later requests say."""
        head, rest = _read_head(client)
        if not (request := _REQUEST.match(head)):
            return _reply(client, "400 Bad Request", "This is the sandbox's HTTP proxy.")
        host, given_port = split((request[1] or request[3]).decode())
        port = given_port or 80
        if not self._declared.allows(host, port):
            self._note(
                Event(kind="connection", text=f"{host}:{port}", output="not declared", failed=True, source="observed")
            )
            return _reply(client, "403 Forbidden", f"The plan does not declare {host}:{port}.")
        if not (upstream := self._connect(host, port)):
            return _reply(client, "502 Bad Gateway", f"{host}:{port} did not answer.")
        with upstream:
            if request[1]:
                client.sendall(b"HTTP/1.1 200 Connection established\r\n\r\n")
            else:
                kept = re.sub(rb"(?im)^(proxy-[a-z-]+|connection):.*\n", b"", head[request.end() :])
                path = b"/" + (request[4] or b"").removeprefix(b"/")
                upstream.sendall(b"%s %s %s\r\nConnection: close\r\n%s" % (request[2], path, request[5], kept))
            upstream.sendall(rest)
            return _splice(client, upstream)

    def _connect(self, host: str, port: int) -> socket.socket | None:
        try:
            upstream, problem = self._pages.connect(host, port) or _dial(host, port), ""
        except OSError as error:
            upstream, problem = None, error.strerror or str(error)
        self._note(
            Event(kind="connection", text=f"{host}:{port}", output=problem, failed=not upstream, source="observed")
        )
        return upstream


def _dial(host: str, port: int) -> socket.socket:
    """Directly, or through the proxy that this machine itself must use."""
    import http.client
    import urllib.request

    proxy = urllib.request.getproxies_environment().get("https")
    if not proxy or is_loopback(host) or urllib.request.proxy_bypass(host):
        return socket.create_connection((host, port), _CONNECT_SECONDS)
    parts = urlsplit(proxy if "://" in proxy else f"http://{proxy}")
    login = base64.b64encode(unquote(f"{parts.username}:{parts.password or ''}").encode()).decode()
    tunnel = http.client.HTTPConnection(parts.hostname or "", parts.port, _CONNECT_SECONDS)
    tunnel.set_tunnel(host, port, {"Proxy-Authorization": f"Basic {login}"} if parts.username else None)
    tunnel.connect()
    connected: socket.socket = tunnel.sock
    return connected


def _read_head(client: socket.socket) -> tuple[bytes, bytes]:
    data = b""
    while b"\r\n\r\n" not in data and len(data) < _MAX_HEAD and (chunk := client.recv(_MAX_HEAD)):
        data += chunk
    head, end, rest = data.partition(b"\r\n\r\n")
    return (head + end, rest) if end else (b"", b"")


def _reply(client: socket.socket, status: str, text: str) -> None:
    client.sendall(
        f"HTTP/1.1 {status}\r\nContent-Length: {len(text) + 1}\r\nConnection: close\r\n\r\n{text}\n".encode()
    )


def _splice(client: socket.socket, upstream: socket.socket) -> None:
    """Copy both ways. Ends when both have finished, or when the client is gone altogether."""
    upstream.settimeout(None)
    if upstream.family != socket.AF_UNIX:
        upstream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    back = threading.Thread(target=_copy, args=(upstream, client), daemon=True)
    back.start()
    _copy(client, upstream)
    hang_up = select.poll()
    hang_up.register(client, select.POLLHUP)
    hang_up.poll()
    with contextlib.suppress(OSError):
        upstream.shutdown(socket.SHUT_RDWR)
    back.join()


def _copy(source: socket.socket, sink: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while chunk := source.recv(1 << 16):
            sink.sendall(chunk)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_WR)
