"""Stands between an agent and its model provider. It alone holds the key, and it logs and meters every request."""

from __future__ import annotations

import functools
import http.server
import json
import re
import socket
import threading
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import attrs

from evx.core import registry
from evx.core.capture import Capture
from evx.core.errors import EvxError, describe
from evx.core.kit import foreign
from evx.core.launch import Observation, Provider, Stage
from evx.core.plan import Arm
from evx.core.record import now
from evx.core.trace import Event, Usage
from evx.plugins.sandboxes import logins
from evx.plugins.sandboxes.network.hosts import is_loopback
from evx.plugins.sandboxes.network.meter import Meter

if TYPE_CHECKING:
    import httpx

STAND_IN = "evx-gateway"  # What the agent has for a key.
LOG = "gateway.jsonl"
MAX_REQUEST_BYTES = 64 << 20
MAX_LOG_BYTES = 512 << 20  # Past it, requests are logged without their bodies.
# A key may also open files, billing and other projects. The agent gets the model and no more.
_ENDPOINT = re.compile(r"(/v1)?/(messages(/count_tokens)?|responses(/compact)?|chat/completions)(\?[\w=&.-]*)?")
_CREDENTIALS = ("authorization", "x-api-key", "api-key")
_PER_HOP = {"host", "connection", "keep-alive", "upgrade", "expect", "accept-encoding", "set-cookie"}
_PER_HOP |= {"content-length", "content-encoding", "transfer-encoding"}


def check_provider(arm: Arm) -> None:
    """Before any spend: refuse a credential that could work only from inside the sandbox."""
    provider: Provider = registry.get("harness", arm.harness).provider(arm)
    if provider.login:
        provider = logins.as_key(provider)
    if provider.key and not provider.url:
        message = f"The sandbox keeps the key outside, and evx does not know the address of {arm.model}'s provider."
        raise EvxError("provider_unknown", message, fix="Give the agent a `baseUrl` that speaks Chat Completions.")


@attrs.define
class _Exchange:
    method: str
    path: str
    at: str = attrs.Factory(now)
    status: int | None = None
    problem: str | None = None  # The provider's fault, not the request's.
    meter: Meter | None = None
    done: bool = False


class Gateway:
    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._provider = logins.as_key(stage.provider) if stage.provider.login else stage.provider
        self._upstream = urlsplit(self._provider.url or "")
        self._exchanges: list[_Exchange] = []
        self._log = Capture(stage.folder, 2 * MAX_LOG_BYTES)
        self._changed = threading.Condition()
        self._closed = False

    def provider(self, port: int) -> Provider:
        """What the agent is told."""
        url = f"http://127.0.0.1:{port}{self._upstream.path}"
        return Provider(url=url, key=STAND_IN, key_env=self._provider.key_env)

    def serve(self, connection: socket.socket) -> None:
        _Handler(connection, ("sandbox", 0), self)  # type: ignore[arg-type]

    def close(self, patience: float) -> Observation:
        """A reply that the agent did not live to read is still billed, so wait a little for its usage."""
        with self._changed:
            self._changed.wait_for(lambda: all(exchange.done for exchange in self._exchanges), patience)
            self._closed = True
        usages = [usage for each in self._exchanges if each.meter and (usage := each.meter.usage())]
        cut = sum(not exchange.done for exchange in self._exchanges)
        notice = Event(kind="notice", text=f"{cut} model replies were cut off. Usage may be higher.", source="observed")
        problem = next((exchange.problem for exchange in reversed(self._exchanges) if exchange.done), None)
        self._stage.keep(LOG, self._log.file)
        return Observation(
            events=(notice,) if cut else (),
            usage=Usage.total(usages) if usages else None,
            outage=problem and f"its provider did not answer: {problem}",
        )

    def relay(self, client: _Handler, body: bytes) -> None:
        import httpx

        base = self._upstream.path.rstrip("/").removesuffix("/v1")
        if not (client.path.startswith(base) and _ENDPOINT.fullmatch(client.path[len(base) :])):
            return client.refuse(404, "The gateway carries model requests only.")
        exchange = _Exchange(client.command, client.path)
        with self._changed:
            self._exchanges.append(exchange)
            number = len(self._exchanges)
        logged = _parsed(body) if self._log.size + len(body) < MAX_LOG_BYTES else None
        self._write({"request": number, "at": exchange.at, "path": exchange.path, "bytes": len(body), "body": logged})
        try:
            self._forward(client, body, exchange)
        except (httpx.HTTPError, EvxError) as error:
            exchange.problem = describe(error)
            client.refuse(502, exchange.problem)
        finally:
            self._write({"reply": number, "at": now(), "status": exchange.status, "problem": exchange.problem})
            with self._changed:
                exchange.done = True
                self._changed.notify_all()

    def _forward(self, client: _Handler, body: bytes, exchange: _Exchange) -> None:
        provider = logins.fresh_key(self._stage) if self._stage.provider.login else self._provider
        key = provider.key or ""
        headers = {name.lower(): value for name, value in client.headers.items() if name.lower() not in _PER_HOP}
        headers |= {name: headers[name].replace(STAND_IN, key, 1) for name in _CREDENTIALS if name in headers}
        url = f"{self._upstream.scheme}://{self._upstream.netloc}{client.path}"
        http = _client(direct=is_loopback(self._upstream.hostname or ""))
        timeout = self._stage.plan.limits.timeout_seconds + 60
        with http.stream("POST", url, headers={**headers, **provider.headers}, content=body, timeout=timeout) as reply:
            exchange.status = reply.status_code
            client.begin(reply.status_code, [each for each in reply.headers.multi_items() if each[0] not in _PER_HOP])
            if reply.is_success:
                exchange.meter = meter = Meter(streamed="json" not in reply.headers.get("content-type", ""))
                for chunk in reply.iter_bytes():
                    meter.add(chunk)
                    client.send(chunk)
                    if self._closed:
                        break
                exchange.problem = meter.error
            else:
                said = reply.read().replace(key.encode(), STAND_IN.encode())  # A 401 may quote the key.
                client.send(said)
                if reply.status_code in (401, 402, 403, 408, 429) or reply.is_server_error:
                    exchange.problem = f"{reply.status_code} {said[:500].decode(errors='replace')}"
            client.end()

    def _write(self, entry: dict[str, Any]) -> None:
        line = json.dumps(entry).encode() + b"\n"
        with self._changed:
            if not self._closed:
                self._log.add(line)


class _Handler(http.server.BaseHTTPRequestHandler):
    """The agent's side. Once the agent has hung up, what is sent to it is dropped."""

    protocol_version = "HTTP/1.1"
    server: Any
    _begun = False

    def do_POST(self) -> None:
        self._begun = False
        length = self.headers.get("Content-Length", "")
        if not (length.isascii() and length.isdigit()) or int(length) > MAX_REQUEST_BYTES:
            return self.refuse(413, f"A request needs a Content-Length of at most {MAX_REQUEST_BYTES >> 20} MiB.")
        body = self.rfile.read(int(length))
        if len(body) == int(length):
            self.server.relay(self, body)
        return None

    def do_GET(self) -> None:
        self._begun = False
        self.refuse(404, "The gateway carries model requests only.")

    def begin(self, status: int, headers: list[tuple[str, str]]) -> None:
        self._begun = True
        lines = [f"HTTP/1.1 {status} {self.responses.get(status, ('Error',))[0]}", "Transfer-Encoding: chunked"]
        self._put("\r\n".join([*lines, *(f"{name}: {value}" for name, value in headers), "", ""]).encode())

    def send(self, chunk: bytes) -> None:
        if chunk:
            self._put(b"%x\r\n%s\r\n" % (len(chunk), chunk))

    def end(self) -> None:
        self._put(b"0\r\n\r\n")

    def refuse(self, status: int, message: str) -> None:
        """In the middle of a reply, hanging up is the only way to say that it broke."""
        self.close_connection = True
        if not self._begun:
            self.begin(status, [("Content-Type", "application/json"), ("Connection", "close")])
            self.send(json.dumps({"type": "error", "error": {"type": "api_error", "message": message}}).encode())
            self.end()

    def log_message(self, format: str, *args: Any) -> None:
        """The gateway keeps its own log."""

    def _put(self, data: bytes) -> None:
        try:
            self.wfile.write(data)
        except OSError:
            self.close_connection = True


def _parsed(body: bytes) -> Any:
    text = body.decode(errors="replace")
    try:
        return foreign.loads(text)
    except ValueError:
        return text


@functools.cache
def _client(*, direct: bool) -> httpx.Client:
    import httpx

    mounts = {"all://": None, "http://": None, "https://": None} if direct else None  # A proxy has its own loopback.
    return httpx.Client(mounts=mounts, limits=httpx.Limits(max_connections=None))
