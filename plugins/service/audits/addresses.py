"""Which sites an audit may reach. The decision is made on the address of each connection, not on a name."""

import contextlib
import ipaddress
import socket
from collections.abc import Callable, Sequence
from typing import Any

import httpcore
import httpx

from evx.core.errors import EvxError
from evx.plugins.service.settings import Network

_UNICAST_6 = ipaddress.ip_network("2000::/3")
_TRANSLATED = ipaddress.ip_network("64:ff9b::/96")  # Its last 32 bits are the IPv4 address that it reaches.
# Not public, although some releases of Python say so. The last is a cloud's address for its own host.
_SPECIAL = tuple(
    map(
        ipaddress.ip_network, ("192.0.0.0/24", "192.88.99.0/24", "2001::/23", "2002::/16", "3fff::/20", "168.63.129.16")
    )
)
_MAX_URL = 2000
_FIX = "Audit it on your own machine with evx audit, or ask the operator to allow its range."


def eligible(text: str, allowed: Sequence[Network]) -> bool:
    address = ipaddress.ip_address(text)
    if isinstance(address, ipaddress.IPv6Address) and (address.ipv4_mapped or address in _TRANSLATED):
        address = ipaddress.IPv4Address(int(address) & 0xFFFFFFFF)
    if any(address in network for network in allowed):
        return True
    unicast = address in _UNICAST_6 if address.version == 6 else not address.is_multicast
    return unicast and address.is_global and not any(address in network for network in _SPECIAL)


def ineligible() -> EvxError:
    """It does not name the address: a report is public, and the names of a private network are not."""
    return EvxError("address_ineligible", "The site leads to an address that is not public.", fix=_FIX)


def normalized(typed: str) -> str:
    """One spelling for each page. The path and the query tell pages apart, and the fragment does not."""
    try:
        url = httpx.URL(typed.strip())
        port = None if url.port == {"http": 80, "https": 443}.get(url.scheme) else url.port
        site = str(httpx.URL(scheme=url.scheme, host=url.host, port=port, raw_path=url.raw_path))
        web = url.scheme in ("http", "https") and url.host and 0 < (port or 1) < 65536 and port != 0
    except (httpx.InvalidURL, ValueError):
        web = False
    if not web or len(site) > _MAX_URL:
        message = f"The site must be an http or https URL of at most {_MAX_URL:,} characters."
        raise EvxError("url_invalid", message, fix="Write it in full, as in https://example.com/docs.")
    if url.userinfo:
        raise EvxError("url_invalid", "The URL holds a login, and its report would be public.", fix="Leave it out.")
    return site


def refuse_literal(site: str, allowed: Sequence[Network]) -> None:
    """What can be told without a look-up."""
    with contextlib.suppress(ValueError):
        if not eligible(httpx.URL(site).host, allowed):
            raise ineligible()


def resolve(host: str, port: int) -> list[str]:
    return [str(found[4][0]) for found in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)]


class Guard(httpcore.SyncBackend):
    """Looks a name up once and connects to the very address that it judged, so a second answer cannot differ."""

    def __init__(self, allowed: Sequence[Network], resolver: Callable[[str, int], list[str]] = resolve) -> None:
        self._allowed, self._resolver = allowed, resolver
        self.refused = False

    def connect_tcp(self, host: str, port: int, *arguments: Any, **options: Any) -> httpcore.NetworkStream:
        try:
            addresses = [each for each in self._resolver(host, port) if eligible(each, self._allowed)]
        except (OSError, OverflowError, ValueError):
            raise httpcore.ConnectError("its name was not found") from None
        if not addresses:
            self.refused = True
            raise httpcore.ConnectError("its address is not public")
        for address in addresses[:3][:-1]:
            with contextlib.suppress(httpcore.ConnectError, httpcore.ConnectTimeout):
                return super().connect_tcp(address, port, *arguments, **options)
        return super().connect_tcp(addresses[:3][-1], port, *arguments, **options)


class GuardedTransport(httpx.HTTPTransport):
    """It uses no proxy, which would make the connection in the guard's place."""

    def __init__(self, guard: Guard) -> None:
        # httpx has no option for a network backend, and its transport is nothing but this pool.
        self._pool = httpcore.ConnectionPool(httpx.create_ssl_context(), max_connections=20, network_backend=guard)
