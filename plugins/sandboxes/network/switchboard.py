"""Joins the loopback ports inside a sandbox to the gateway and to the declared hosts."""

import contextlib
import functools
import itertools
import socket
import threading
from collections.abc import Callable
from typing import Self

import attrs

from evx.core.launch import Observation, Setting, Stage
from evx.core.trace import Event
from evx.plugins.sandboxes.network.egress import Egress
from evx.plugins.sandboxes.network.gateway import Gateway
from evx.plugins.sandboxes.network.hosts import Declared
from evx.plugins.sandboxes.network.pages import Pages

MAX_CONNECTIONS = 256  # At once. Further ones are closed.
MAX_EVENTS = 10_000
_FIRST_PORT = 28_100  # Below the range from which clients get theirs.
_PATIENCE_SECONDS = 10


class Network(contextlib.AbstractContextManager["Network"]):
    """The sandbox listens on `ports`, at its own 127.0.0.1, and hands every connection to `serve`."""

    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._events: list[Event] = []
        self._open: set[socket.socket] = set()
        self._seen = Observation()
        self._pages = Pages(stage, self._note)
        declared = Declared([*stage.arm.sandbox_options.get("hosts", ()), *stage.provision.hosts, *self._pages.hosts])
        egress = Egress(declared, self._pages, self._note)
        self._handlers: dict[int, Callable[[socket.socket], None]] = {
            port: functools.partial(egress.forward, host=host, port=port) for port, host in declared.loopback.items()
        }
        free = (port for port in itertools.count(_FIRST_PORT) if port not in declared.loopback)
        self._proxy_port, self._gateway_port = next(free), next(free)
        self._handlers[self._proxy_port] = egress.proxy
        self._gateway = Gateway(stage) if stage.provider.key or stage.provider.login else None
        if self._gateway:
            self._handlers[self._gateway_port] = self._gateway.serve
        self.ports = tuple(self._handlers)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        for connection in list(self._open):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        if self._gateway:
            self._seen = self._gateway.close(0 if self._stage.runner.stop.requested else _PATIENCE_SECONDS)

    def setting(self, base: Setting) -> Setting:
        """With the gateway as provider, the proxy named, and the key gone from every variable that held it."""
        key, proxy = base.provider.key, f"http://127.0.0.1:{self._proxy_port}"
        env = {name: value for name, value in base.env.items() if not key or value.strip() != key}
        for name, value in {"HTTP_PROXY": proxy, "HTTPS_PROXY": proxy, "NO_PROXY": "localhost,127.0.0.1"}.items():
            env[name] = env[name.lower()] = value
        provider = self._gateway.provider(self._gateway_port) if self._gateway else base.provider
        return attrs.evolve(base, env=env | self._pages.trust(base), provider=provider, confined=True)

    def serve(self, port: int, connection: socket.socket) -> None:
        """Takes over the connection, and returns at once."""
        if len(self._open) >= MAX_CONNECTIONS:
            connection.close()
            return
        self._open.add(connection)
        threading.Thread(target=self._carry, args=(port, connection), daemon=True).start()

    def observation(self) -> Observation:
        """Whole once the block has ended."""
        return attrs.evolve(self._seen, events=(*self._events, *self._seen.events))

    def _carry(self, port: int, connection: socket.socket) -> None:
        with connection, contextlib.suppress(OSError):
            try:
                connection.setblocking(True)
                if connection.family == socket.AF_INET:
                    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._handlers[port](connection)
            finally:
                self._open.discard(connection)

    def _note(self, event: Event) -> None:
        if len(self._events) < MAX_EVENTS:
            self._events.append(event)
        elif len(self._events) == MAX_EVENTS:
            self._events.append(Event(kind="notice", text="Further connections are not listed.", source="observed"))
