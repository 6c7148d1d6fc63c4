"""What the backends behind HTTP share: retries within a deadline, and errors that name the service."""

from __future__ import annotations

import functools
import json
import re
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from evx.core.asking import TooLong
from evx.core.errors import EvxError
from evx.core.kit import foreign, urls
from evx.core.text import one_line
from evx.plugins.backends.specs import Spec, bad_spec

if TYPE_CHECKING:
    import httpx

SETTINGS = ("apiKeyEnv", "timeoutSeconds", "retries", "capacity")
_TOO_LONG = re.compile(r"(?i)max_tokens_exceeded|context[ _](?:length|size|window)|too[ _](?:long|large)|exceeds? ")


class Remote:
    remote = True
    packs = True
    max_questions = 64

    def __init__(self, spec: Spec, name: str, url: str, headers: Mapping[str, str], seconds: float) -> None:
        if not urls.is_url(url) or not urls.origin(url):
            raise bad_spec(f"The address of the backend {spec.name} is no http(s) URL.")
        self.name, self.url, self.headers = name, url, {"Content-Type": "application/json", **headers}
        self.capacity = max(500, int(spec.number("capacity", 48_000)))
        self._seconds = spec.number("timeoutSeconds", seconds)
        self._retries = int(spec.number("retries", 4))

    @functools.cached_property
    def _client(self) -> httpx.Client:
        import httpx

        from evx.core.kit import http

        # Loading certificates is slow. Plain HTTP on loopback meets no TLS, since it uses no proxy or redirect.
        plain = {"verify": False} if self.url.startswith("http:") and urls.is_local(self.url) else {}
        limits = httpx.Limits(max_connections=None, max_keepalive_connections=64)
        return http.client(timeout=self._seconds, limits=limits, trust_env=not urls.is_local(self.url), **plain)

    def post(self, body: Mapping[str, Any]) -> dict[str, Any]:
        """Tries again after a throttle, a server's error or a broken connection, for at most twice the timeout."""
        import random

        from evx.core.kit import http

        content, deadline = json.dumps(body).encode(), time.monotonic() + 2 * self._seconds
        for attempt in range(self._retries + 1):
            pause = min(0.25 * 2**attempt, 8) * (1 + random.random() / 4)
            try:
                response = self._client.post(self.url, content=content, headers=self.headers)
            except http.FAILURES as error:
                problem = f"cannot be reached: {http.reason(error)}"
            else:
                if response.is_success:
                    return self._read(response.text)
                problem = f"answered {response.status_code}: {self._quoted(response.text)}"
                if response.status_code == 413 or (response.status_code in (400, 422) and _TOO_LONG.search(problem)):
                    raise TooLong(f"The backend {self.name} {problem}.")
                if response.status_code not in (408, 429) and response.status_code < 500:
                    raise EvxError("backend_refused", f"The backend {self.name} {problem}.")
                pause = http.retry_after(response) or pause
            if attempt == self._retries or time.monotonic() + pause > deadline:
                break
            time.sleep(pause)
        raise EvxError("backend_down", f"The backend {self.name} {problem}.")

    def _read(self, text: str) -> dict[str, Any]:
        try:
            if isinstance(reply := foreign.loads(text), dict):
                return reply
        except ValueError:
            pass
        raise self.unreadable(text)

    def unreadable(self, text: str) -> EvxError:
        return EvxError("backend_answer", f"The backend {self.name} gave no answers, but: {self._quoted(text)}")

    def _quoted(self, text: str) -> str:
        """A refusal may repeat the key."""
        key = self.headers.get("Authorization", "").removeprefix("Bearer ")
        return one_line(text.replace(key, "[key]") if len(key) > 5 else text, 300) or "nothing"


def bearer(key: str | None) -> dict[str, str]:
    return {"Authorization": f"Bearer {key}"} if key else {}


def figure(usage: Any, key: str) -> Any:
    """A count or a cost, if one is reported."""
    value = usage.get(key) if isinstance(usage, dict) else None
    return value if type(value) in (int, float) and value >= 0 else None  # type: ignore[operator]
