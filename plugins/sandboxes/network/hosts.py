"""The hosts that a plan declares."""

from collections.abc import Iterable
from typing import Annotated

from evx.core.codec import Pattern
from evx.core.kit.urls import is_loopback

_PORT = r"([1-9]\d{0,3}|[1-5]\d{4}|6[0-4]\d{3}|65[0-4]\d\d|655[0-2]\d|6553[0-5])"
Host = Annotated[
    str,
    Pattern(
        rf"((\*\.)?[A-Za-z0-9_.-]+|\[[0-9A-Fa-f:]+\])(:{_PORT})?",
        'a host with an optional port, such as "api.example.com" or "127.0.0.1:3000"',
    ),
]


class Declared:
    """A host without a port stands for 80 and 443, and `*.example.com` for every name below it."""

    def __init__(self, hosts: Iterable[str]) -> None:
        self._pairs: set[tuple[str, int]] = set()
        for declared in hosts:
            host, port = split(declared)
            self._pairs |= {(host, each) for each in ([port] if port else [80, 443])}
        self.loopback = {port: host for host, port in sorted(self._pairs) if is_loopback(host)}

    def __bool__(self) -> bool:
        return bool(self._pairs)

    def allows(self, host: str, port: int) -> bool:
        return any(
            port == allowed_port and (host == name or (name.startswith("*.") and host.endswith(name[1:])))
            for name, allowed_port in self._pairs
        )


def split(address: str) -> tuple[str, int | None]:
    host, colon, port = address.lower().rpartition(":")
    if not colon or not (port.isascii() and port.isdigit()):
        return address.lower().strip("[]"), None
    return host.strip("[]"), int(port)
