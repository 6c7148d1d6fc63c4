"""Stands between an agent and its model provider. It alone holds the key, and it logs and meters every request."""

import json
import re
import socket
import threading
from typing import Any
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
from evx.plugins.sandboxes.network.meter import Meter
from evx.plugins.sandboxes.network.serving import Client, end_to_end, outbound, serve_http
from evx.plugins.sandboxes.network.treatment import Lookout

STAND_IN = "evx-gateway"  # What the agent has for a key.
LOG = "gateway.jsonl"
MAX_LOG_BYTES = 512 << 20  # Past it, requests are logged without their bodies.
# A key may also open files, billing and other projects. The agent gets the model and no more.
_ENDPOINT = re.compile(r"(/v1)?/(messages(/count_tokens)?|responses(/compact)?|chat/completions)(\?[\w=&.-]*)?")
_CREDENTIALS = ("authorization", "x-api-key", "api-key")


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
        self._lookout = Lookout(stage.store, stage.plan.treatment) if stage.plan.treatment else None

    def provider(self, port: int) -> Provider:
        """What the agent is told."""
        url = f"http://127.0.0.1:{port}{self._upstream.path}"
        return Provider(url=url, key=STAND_IN, key_env=self._provider.key_env)

    def serve(self, connection: socket.socket) -> None:
        serve_http(connection, self._relay)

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
            treated=self._lookout.seen if self._lookout else None,
            outage=problem and f"its provider did not answer: {problem}",
        )

    def _relay(self, client: Client) -> None:
        import httpx

        base = self._upstream.path.rstrip("/").removesuffix("/v1")
        if not (
            client.command == "POST" and client.path.startswith(base) and _ENDPOINT.fullmatch(client.path[len(base) :])
        ):
            return client.refuse(404, "The gateway carries model requests only.")
        exchange = _Exchange(client.path)
        with self._changed:
            self._exchanges.append(exchange)
            number = len(self._exchanges)
        body, size = _parsed(client.body), len(client.body)
        logged = body if self._log.size + size < MAX_LOG_BYTES else None
        self._write({"request": number, "at": exchange.at, "path": exchange.path, "bytes": size, "body": logged})
        try:
            self._forward(client, exchange)
            if self._lookout and exchange.meter:
                self._lookout.read(body)
        except (httpx.HTTPError, EvxError) as error:
            exchange.problem = describe(error)
            client.refuse(502, exchange.problem)
        finally:
            self._write({"reply": number, "at": now(), "status": exchange.status, "problem": exchange.problem})
            with self._changed:
                exchange.done = True
                self._changed.notify_all()

    def _forward(self, client: Client, exchange: _Exchange) -> None:
        provider = logins.fresh_key(self._stage) if self._stage.provider.login else self._provider
        key = provider.key or ""
        headers = dict(end_to_end(client.headers.items()))
        headers |= {name: headers[name].replace(STAND_IN, key, 1) for name in _CREDENTIALS if name in headers}
        url = f"{self._upstream.scheme}://{self._upstream.netloc}{client.path}"
        http = outbound(self._upstream.hostname or "")
        timeout = self._stage.plan.limits.timeout_seconds + 60
        with http.stream(
            "POST", url, headers={**headers, **provider.headers}, content=client.body, timeout=timeout
        ) as reply:
            exchange.status = reply.status_code
            client.begin(
                reply.status_code, [each for each in end_to_end(reply.headers.multi_items()) if each[0] != "set-cookie"]
            )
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


def _parsed(body: bytes) -> Any:
    text = body.decode(errors="replace")
    try:
        return foreign.loads(text)
    except ValueError:
        return text
