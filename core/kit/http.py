"""The one way to make an HTTP client. Import it where it is used: httpx is slow to load."""

import functools
import re
import ssl
import time
import zlib
from collections.abc import Iterator
from email.utils import parsedate_to_datetime
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any

import httpx

from evx.core import __version__

USER_AGENT = f"evx/{__version__}"
MAX_BYTES = 16 << 20
TIMEOUT_SECONDS = 30.0
_PIECE = 1 << 20
_DIRECT = ("all://localhost", "all://127.0.0.1", "all://[::1]")  # A proxy has another loopback than this machine.

# What a request may raise, for `except`: httpx's InvalidURL and a bad host name's error are no HTTPError.
FAILURES = (httpx.HTTPError, httpx.InvalidURL, UnicodeError)


class TooLarge(httpx.RequestError):
    """A body passed the client's limit."""


def client(*, timeout: float = TIMEOUT_SECONDS, max_bytes: int = MAX_BYTES, **options: Any) -> httpx.Client:
    """A client that threads may share. `options` are those of `httpx.Client`.

    It follows no redirect unless asked. A body must arrive within `timeout` and, once inflated, fit `max_bytes`.
    """

    def bound(response: httpx.Response) -> None:
        response.stream = _Bounded(response, max_bytes, timeout)

    if "verify" not in options:
        options["verify"] = _trust()
    headers = httpx.Headers({"User-Agent": USER_AGENT, "Accept-Encoding": "gzip"})
    headers.update(options.pop("headers", None))
    made = httpx.Client(timeout=timeout, headers=headers, mounts=dict.fromkeys(_DIRECT), **options)
    made.event_hooks["response"].insert(0, bound)
    return made


def no_cookies() -> CookieJar:
    """For a client that trials share, so that none gets another's session."""
    return CookieJar(DefaultCookiePolicy(allowed_domains=[]))


def retry_after(response: httpx.Response) -> float | None:
    """The seconds that a server asks to be left alone for."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"[0-9]{1,15}(\.[0-9]+)?", said := response.headers.get(name, "")):
            return float(said) * unit
    return None if (end := moment(said)) is None else max(0, end - time.time())


def moment(date: str) -> float | None:
    """A header's date, in seconds since the epoch."""
    try:
        return parsedate_to_datetime(date).timestamp()
    except (ValueError, OverflowError):
        return None


def reason(error: BaseException) -> str:
    """Why a request failed, in a few words."""
    return "no reply in time" if isinstance(error, httpx.TimeoutException) else str(error) or type(error).__name__


@functools.cache
def _trust() -> ssl.SSLContext:
    """Loading the certificates takes longer than a request on loopback, so clients share them."""
    return httpx.create_ssl_context()


class _Bounded(httpx.SyncByteStream):
    """Inflates in pieces, in httpx's place, so that a small body cannot unfold into a huge one."""

    def __init__(self, response: httpx.Response, max_bytes: int, seconds: float) -> None:
        assert isinstance(response.stream, httpx.SyncByteStream)
        self._stream, self._max_bytes, self._seconds = response.stream, max_bytes, seconds
        self._packed = response.headers.pop("Content-Encoding", "").lower() in ("gzip", "x-gzip", "deflate")

    def __iter__(self) -> Iterator[bytes]:
        size, deadline = 0, time.monotonic() + self._seconds
        for piece in self._inflated() if self._packed else self._stream:
            size += len(piece)
            if size > self._max_bytes:
                raise TooLarge(f"the body is over the limit of {self._max_bytes:,} bytes")
            if time.monotonic() > deadline:
                raise httpx.ReadTimeout("the body did not end in time")
            yield piece

    def _inflated(self) -> Iterator[bytes]:
        inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)
        try:
            for chunk in self._stream:
                yield inflater.decompress(chunk, _PIECE)
                while inflater.unconsumed_tail and not inflater.eof:
                    yield inflater.decompress(inflater.unconsumed_tail, _PIECE)
                if inflater.eof:
                    return
            yield inflater.flush()
        except zlib.error as error:
            raise httpx.DecodingError(f"the body cannot be inflated: {error}") from None

    def close(self) -> None:
        self._stream.close()
