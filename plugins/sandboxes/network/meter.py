"""Reads usage from a provider's reply as it passes: Messages, Responses or Chat Completions, streamed or whole."""

import contextlib
from typing import Any

from evx.core.kit import foreign
from evx.core.kit.prices import priced
from evx.core.trace import Usage


class Meter:
    def __init__(self, *, streamed: bool) -> None:
        self.error: str | None = None  # One that came inside a reply with status 200.
        self._streamed = streamed
        self._pending = bytearray()
        self._counts: dict[str, Any] = {}
        self._model: str | None = None

    def add(self, chunk: bytes) -> None:
        self._pending += chunk
        if self._streamed and b"\n" in chunk:
            *lines, self._pending = self._pending.split(b"\n")
            for line in lines:
                if line.startswith(b"data:") and (b'"usage"' in line or b'"error"' in line):
                    self._read(line[5:])

    def usage(self) -> Usage | None:
        self._read(self._pending.removeprefix(b"data:"))
        counts = self._counts
        if not counts:
            return None
        into, out = ("prompt", "completion") if "prompt_tokens" in counts else ("input", "output")
        cached, written = counts.get("cache_read_input_tokens", 0), counts.get("cache_creation_input_tokens", 0)
        details = counts.get(f"{into}_tokens_details", {}) | counts.get(f"{out}_tokens_details", {})
        usage = Usage(
            input_tokens=counts.get(f"{into}_tokens", 0) + cached + written,  # Only Messages counts these apart.
            cache_read_tokens=cached or details.get("cached_tokens") or 0,
            cache_write_tokens=written or details.get("cache_write_tokens") or 0,
            output_tokens=counts.get(f"{out}_tokens"),
            reasoning_tokens=details.get("reasoning_tokens", details.get("thinking_tokens")),
        )
        return priced(usage, self._model)

    def _read(self, data: bytearray) -> None:
        with contextlib.suppress(ValueError, AttributeError):
            event = foreign.loads(data.decode(errors="replace"))
            for part in (event, event.get("message"), event.get("response")):
                if isinstance(part, dict):
                    self._counts |= {
                        key: value for key, value in (part.get("usage") or {}).items() if value is not None
                    }
                    self._model = part.get("model") or self._model
                    if error := part.get("error"):
                        self.error = str(error.get("message") if isinstance(error, dict) else error)
