"""The server of `evx view`: read-only, for the hosts that it advertises, and following the record."""

import contextlib
import http.server
import ipaddress
import json
import secrets
import socket
import socketserver
import sys
import threading
import time
import webbrowser
from typing import Any

from evx.core.errors import EvxError, describe
from evx.core.kit.output import print_text
from evx.plugins.reports import rendering, selection
from evx.plugins.reports.publishing import Edition, Order

_EXPOSED = (
    "Warning: this server has no authentication and no encryption. Anyone who can reach it can read the report, "
    "its transcripts and its downloads. Use it only on a network that you trust."
)
_HEADERS = {
    "Content-Security-Policy": f"{rendering.CSP}; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
    "Allow": "GET, HEAD",
}
_TEXT = "text/plain; charset=utf-8"


class Follower:
    """Holds the last edition that could be made."""

    def __init__(self, order: Order) -> None:
        self._order, self._stamp = order, _stamp(order)
        self.revision, self.problem = secrets.token_hex(8), ""
        self.edition = Edition(order, self.revision)

    def refresh(self) -> None:
        if (stamp := _stamp(self._order)) == self._stamp:
            return
        self._stamp, revision = stamp, secrets.token_hex(8)
        try:
            self.edition = Edition(self._order, revision)
            self.revision, self.problem = revision, ""
        except Exception as error:  # A project's own code takes part in selecting, and may raise anything.
            self.problem = error.code if isinstance(error, EvxError) else type(error).__name__
            print_text(f"The last good report stays up. {describe(error)}", err=True)


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads = allow_reuse_address = True
    request_queue_size = 64
    follower: Follower
    authorities: list[str]

    def __init__(self, host: str, port: int) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, port), _Handler)

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(error := sys.exception(), OSError) and error:
            print_text(f"A page could not be made. {describe(error)}", err=True)


class _Handler(http.server.BaseHTTPRequestHandler):
    server: _Server
    timeout = 30

    def parse_request(self) -> bool:
        """Answers here, so that every method meets the same two rules."""
        if super().parse_request():
            status, body, kind = self._answer()
            self.send_response(status)
            for name, value in (_HEADERS | {"Content-Type": kind, "Content-Length": str(len(body))}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else body)
        return False

    def _answer(self) -> tuple[int, bytes, str]:
        hosts, follower = [host.lower() for host in self.headers.get_all("Host", [])], self.server.follower
        if len(hosts) != 1 or not {hosts[0], f"{hosts[0]}:80"} & set(self.server.authorities):
            return 403, b"Use an address that `evx view` printed.\n", _TEXT
        if self.command not in ("GET", "HEAD"):
            return 405, b"This server only reads.\n", _TEXT
        name = self.path.partition("?")[0].removeprefix("/") or "index.html"
        if name == "revision":
            state = {"revision": follower.revision, "problem": follower.problem}
            return 200, json.dumps(state).encode(), "application/json"
        found = follower.edition.read(name)
        return (200, *found) if found else (404, b"The report has no such page.\n", _TEXT)

    def log_message(self, format: str, *args: Any) -> None:
        """Requests are not logged."""


def serve(order: Order, host: str, port: int, *, opens: bool, as_json: bool) -> None:
    """Until it is interrupted."""
    follower, host = Follower(order), host.strip().strip("[]").lower()
    start = order.start(follower.edition.pages)
    if not host:
        raise EvxError("usage", "--host is empty.", fix="Leave the flag out for this machine alone.")
    try:
        server = _Server(host, port)
    except (OSError, TypeError, UnicodeError) as error:
        message = f"evx cannot listen on {host}, port {port}: {getattr(error, 'strerror', error)}."
        raise EvxError("listen_failed", message, fix="Give another --host or --port.") from None
    with server:
        address, port = ipaddress.ip_address(str(server.server_address[0])), server.server_address[1]
        names = _interfaces(server.address_family) if address.is_unspecified else [host]
        server.follower, server.authorities = follower, [f"[{n}]:{port}" if ":" in n else f"{n}:{port}" for n in names]
        urls = [f"http://{authority}/{f'{start}.html' * (start != 'index')}" for authority in server.authorities]
        if not address.is_loopback:
            print_text(_EXPOSED, err=True)
        print_text(json.dumps({"urls": urls}) if as_json else "\n".join([*urls, "Ctrl-C stops it."]))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        if opens:
            threading.Thread(target=webbrowser.open, args=urls[:1], daemon=True).start()
        while True:
            began = time.monotonic()
            follower.refresh()
            time.sleep(max(0.5, 4 * (time.monotonic() - began)))  # The run itself needs the processor.


def _interfaces(family: int) -> list[str]:
    """Loopback first."""
    import psutil

    up = {name for name, state in psutil.net_if_stats().items() if state.isup}
    own = [each.address for name in sorted(up) for each in psutil.net_if_addrs().get(name, ()) if each.family == family]
    usable = [each for each in own if not (found := ipaddress.ip_address(each)).is_loopback and not found.is_link_local]
    return ["127.0.0.1" if family == socket.AF_INET else "::1", *usable]


def _stamp(order: Order) -> list[object]:
    """Changes whenever a run does."""
    found: list[object] = []
    with contextlib.suppress(EvxError):
        names = ("run.json", "plan.json", "journal.jsonl", "sightings.jsonl")
        for path in (
            *order.query.findings,
            *(each / name for each in selection.folders(order.query) for name in names),
        ):
            with contextlib.suppress(OSError):
                found.append((path, (info := path.stat()).st_size, info.st_mtime_ns))
    return found
