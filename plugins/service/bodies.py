"""Reading what a client sends, within bounds of size and time."""

import json
import math
import zlib
from typing import Any

import anyio
from starlette.requests import ClientDisconnect, Request

from evx.core.errors import EvxError
from evx.core.kit.files import MAX_DEPTH, bounded, unique_keys
from evx.core.text import clip
from evx.plugins.service.refusals import too_large

SMALL = 64 << 10
_MAX_VALUES = 5_000_000
_SECONDS = 300


class Received(Request):
    """A request whose body has been read, for the framework to validate."""

    content = b""
    data: Any = None

    async def body(self) -> bytes:
        return self.content

    async def json(self) -> Any:
        return self.data

    def stream(self) -> Any:
        async def whole() -> Any:
            yield self.content
            yield b""

        return whole()


async def receive(request: Request, limit: int) -> Received:
    if int(request.headers.get("content-length") or 0) > limit:
        raise too_large("The body", limit)
    content = bytearray()
    try:
        with anyio.fail_after(_SECONDS):
            async for piece in request.stream():
                content += piece
                if len(content) > limit:
                    raise too_large("The body", limit)
    except (TimeoutError, ClientDisconnect):
        raise EvxError("too_slow", f"The body did not arrive within {_SECONDS} s.", fix="Send it again.") from None
    received = Received(request.scope, request.receive)
    received.content = bytes(content)
    return received


def decode_json(request: Received, limit: int) -> None:
    encoding = request.headers.get("content-encoding", "identity").lower()
    try:
        if encoding not in ("identity", "gzip"):
            raise ValueError("the only Content-Encoding is gzip")
        if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
            raise ValueError("its Content-Type must be application/json")
        content = inflate(request.content, limit, "The inflated body") if encoding == "gzip" else request.content
        if sum(map(content.count, b",[{")) > _MAX_VALUES:  # Tiny values take many times their size in memory.
            raise too_large("The body", _MAX_VALUES, "values")
        data = json.loads(content, object_pairs_hook=unique_keys, parse_float=_finite, parse_constant=_finite)
        request.data = bounded(data, _MAX_VALUES)
    except RecursionError:
        raise too_large("The nesting of the body", MAX_DEPTH, "levels") from None
    except ValueError as error:
        raise EvxError("request_invalid", f"The body cannot be read: {clip(str(error), 300)}.") from None


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text} is not a finite number")
    return number


def inflate(content: bytes, limit: int, what: str) -> bytes:
    """One whole gzip member, of which no more than `limit` is ever unfolded. Raises ValueError."""
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 16)
    try:
        plain = inflater.decompress(content, limit + 1)
    except zlib.error:
        raise ValueError("it is not gzip") from None
    if len(plain) > limit:
        raise too_large(what, limit)
    if not inflater.eof or inflater.unused_data:
        raise ValueError("its gzip is cut short, or has more after its end")
    return plain
