"""Questions about URLs that need no HTTP client."""

import ipaddress
from urllib.parse import urlsplit

from evx.core.errors import EvxError


def is_url(location: str) -> bool:
    return location.lower().startswith(("http://", "https://"))


def origin(url: str) -> str:
    """Scheme, host and port, spelt one way. Empty for what is no URL."""
    try:
        parts = urlsplit(url)
        port = f":{parts.port}" if parts.port not in (None, {"http": 80, "https": 443}.get(parts.scheme)) else ""
    except ValueError:
        return ""
    host = parts.hostname or ""
    return f"{parts.scheme}://{f'[{host}]' if ':' in host else host}{port}" if host else ""


def public(location: str) -> str:
    """Without the user, password and query, any of which may be a credential."""
    if not is_url(location):
        return location
    return origin(location) + urlsplit(location).path if origin(location) else "a malformed URL"


def is_local(url: str) -> bool:
    return is_loopback(urlsplit(origin(url)).hostname or "")


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def require_local(url: str) -> None:
    """What `--offline` means: nothing leaves this machine."""
    if not is_local(url):
        message = f"{public(url)} is on another machine, and --offline was given."
        raise EvxError("offline", message, fix="Name a local copy, or leave out --offline.")
