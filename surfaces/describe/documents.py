"""Getting a description from a file or a URL."""

import gzip
import io
import zlib
from typing import Any, NamedTuple

from evx.core.errors import EvxError
from evx.core.kit.files import MAX_LARGE_BYTES, parse_large
from evx.core.kit.operations import Source
from evx.core.kit.urls import is_url, origin, public, require_local
from evx.core.text import clip

_MAX_REDIRECTS = 5


class Document(NamedTuple):
    location: str  # After redirects.
    content: bytes

    def parsed(self) -> Any:
        if self.content[:200].lstrip().startswith(b"<"):
            raise no_spec(self.location, "it is a web page or XML", "Name the description's own file, not its viewer.")
        try:
            return parse_large(self.content)
        except ValueError as error:
            raise no_spec(self.location, str(error)) from None


def no_spec(location: str, cause: str, fix: str = "Correct the file, or name another.") -> EvxError:
    return EvxError("spec_invalid", f"{public(location)} cannot be used: {clip(cause, 500).rstrip('.')}.", fix=fix)


def load(location: str, source: Source, posted: object = None) -> Document:
    """`posted` is a JSON body, for a URL that answers only a POST."""
    location, content = _fetch(location, source, posted) if is_url(location) else (location, _read(location))
    if content.startswith(b"\x1f\x8b"):
        try:
            content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(MAX_LARGE_BYTES + 1)
        except (OSError, EOFError, zlib.error) as error:
            raise no_spec(location, f"it cannot be inflated: {error}") from None
    if len(content) > MAX_LARGE_BYTES:
        raise no_spec(location, f"it is over the limit of {MAX_LARGE_BYTES >> 20} MiB")
    return Document(location, content)


def _read(location: str) -> bytes:
    try:
        with open(0 if location == "-" else location, "rb", closefd=location != "-") as file:
            return file.read(MAX_LARGE_BYTES + 1)
    except (OSError, ValueError) as error:
        message = f"{location} cannot be read: {getattr(error, 'strerror', error)}."
        raise EvxError("file_unreadable", message, fix="Name a file, or a URL that starts with https://.") from None


def _fetch(url: str, source: Source, posted: object) -> tuple[str, bytes]:
    from evx.core.kit import http

    def unreachable(cause: str) -> EvxError:
        fix = "Check the URL. If it needs a credential, pass --header."
        return EvxError("spec_unreachable", f"{public(url)} cannot be fetched: {cause}.", fix=fix)

    with http.client(timeout=source.timeout, max_bytes=MAX_LARGE_BYTES) as client:
        for _ in range(_MAX_REDIRECTS + 1):
            if source.offline:
                require_local(url)
            headers = source.headers if origin(url) == origin(source.location) else {}
            try:
                reply = client.request("POST" if posted else "GET", url, json=posted, headers=headers)
            except http.FAILURES as error:
                raise unreachable(http.reason(error)) from None
            if reply.is_success:
                return url, reply.content
            if not reply.next_request:
                raise unreachable(f"the server answered {reply.status_code}")
            url = str(reply.next_request.url)
    raise unreachable(f"it redirects more than {_MAX_REDIRECTS} times")
