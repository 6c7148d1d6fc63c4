"""Requests to the account service. Each is sent once, to one origin, and follows no redirect."""

from __future__ import annotations

import functools
import json
import os
import queue
import threading
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Literal, TypeVar
from urllib.parse import quote, unquote, urlencode

from evx.core.codec import STORED, Codec, ShapeError
from evx.core.errors import EvxError
from evx.core.kit import foreign, urls
from evx.core.text import clip
from evx.plugins.account import logins

if TYPE_CHECKING:
    import httpx

T = TypeVar("T")
Access = Literal["required", "optional", "public"]  # For what is public, a login that cannot be used is no obstacle.
Delivery = Literal["not-sent", "refused", "unconfirmed"]
BASE = "/api/v1"
TIMEOUT_SECONDS = 30.0
_MAX_REPLY_BYTES = 256 << 20
_PACKED_FROM_BYTES = 64 << 10


class RequestError(EvxError):
    """`details["delivery"]` says of a write whether it may have taken effect."""


class Client:
    def __init__(self, origin: str, token: str | None = None, timeout: float = TIMEOUT_SECONDS) -> None:
        if token:
            logins.require_https(origin)
        self.origin, self.timeout, self._token = origin, timeout, token

    @classmethod
    def connect(cls, origin: str | None, timeout: float = TIMEOUT_SECONDS, access: Access = "required") -> Client:
        """Chooses the service and the credential. It sends nothing yet."""
        origin = logins.choose_origin(origin)
        try:
            login = logins.credential(origin)
            if not login and access == "required":
                logins.require_https(origin)
                raise EvxError(
                    "not_authenticated", f"There is no login for {origin}.", fix=logins.login_command(origin)
                )
            return cls(origin, login.token if login else None, timeout)
        except EvxError:
            if access != "public":
                raise
            return cls(origin, None, timeout)

    def get(self, path: str, **query: object) -> Any:
        text = urlencode({key: value for key, value in query.items() if value is not None}, errors="replace")
        return self.send("GET", f"{path}?{text}" if text else path)

    def send(self, method: str, path: str, body: object = None, *, form: Mapping[str, str] | None = None) -> Any:
        """The reply's JSON. A write is never repeated here, since a timeout does not show that it failed."""
        from evx.core.kit import http

        if unquote(path).startswith("/auth"):
            logins.require_https(self.origin)
        headers, content = _encoded(body) if body is not None else ({}, None)
        try:
            client = self._http
        except OSError as error:
            message = f"The certificates in {os.environ.get('SSL_CERT_FILE')} cannot be loaded: {error.strerror}."
            raise EvxError("certificate_untrusted", message, fix="Correct SSL_CERT_FILE.") from None
        try:
            request = client.build_request(
                method, self.origin + BASE + path, headers=headers, content=content, data=form
            )
            reply = _within(self.timeout, lambda: client.send(request))
        except (*http.FAILURES, TimeoutError) as error:
            raise self._unanswered(method, error) from None
        return self._answer(method, reply)

    def fitted(self, data: object, kind: type[T], codec: Codec = STORED) -> T:
        try:
            return codec.typed(data, kind)
        except ShapeError as error:
            raise self._foreign("POST", f"its reply does not fit: {error}") from None

    @functools.cached_property
    def _http(self) -> httpx.Client:
        import httpx

        from evx.core.kit import http

        return http.client(
            timeout=self.timeout,
            max_bytes=_MAX_REPLY_BYTES,
            headers={"Accept": "application/json"}
            | ({"Authorization": f"Bearer {self._token}"} if self._token else {}),
            trust_env=not urls.is_local(self.origin),  # A proxy has another loopback than this machine.
            limits=httpx.Limits(keepalive_expiry=2),  # A write that meets a closing connection would be in doubt.
        )

    def _answer(self, method: str, reply: httpx.Response) -> Any:
        status = reply.status_code
        if 300 <= status < 400:
            message = f"{self.origin} answered with a redirect ({status}), and evx follows none."
            fix = "Name the service's own origin."
            raise _error(method, "redirect_refused", message, fix, "unconfirmed", status=status)
        try:
            data = foreign.loads(reply.text) if reply.content else {}
        except ValueError:
            if reply.is_success:
                raise self._foreign(method, "its reply is not JSON") from None
            data = {}
        if reply.is_success:
            return data
        raise self._refusal(method, reply, data.get("error") if isinstance(data, dict) else None)

    def _refusal(self, method: str, reply: httpx.Response, said: object) -> RequestError:
        from evx.core.kit import http

        status = reply.status_code
        error: dict[str, Any] = said if isinstance(said, dict) else {"code": said}  # The device flow gives only that.
        code, message, fix = (
            each if isinstance(each := error.get(key), str) else "" for key in ("code", "message", "fix")
        )
        details = {**(error["details"] if isinstance(error.get("details"), dict) else {}), "status": status}
        if (wait := http.retry_after(reply)) is not None:
            details["retryAfterSeconds"] = wait = round(wait)
            fix = fix or f"Try again in {wait:,} s."
        step: str | list[str] | None = fix or None
        if status == 401:
            in_environment = self._token and self._token == logins.environment_token()
            step = f"Put a live token in {logins.TOKEN}." if in_environment else logins.login_command(self.origin)
        message = clip(message) or f"{self.origin} answered {status}."
        details.pop("delivery", None)
        delivery: Delivery = "unconfirmed" if status >= 500 or status == 408 else "refused"
        return _error(method, clip(code, 100) or "http_error", message, step, delivery, **details)

    def _unanswered(self, method: str, error: BaseException) -> RequestError:
        import httpx

        from evx.core.kit import http

        unsent = isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.InvalidURL | UnicodeError)
        delivery: Delivery = "not-sent" if unsent else "unconfirmed"
        doubt = " The request may still have taken effect." * (not unsent and method != "GET")
        if isinstance(error, httpx.TimeoutException | TimeoutError):
            message = f"{self.origin} gave no reply within {self.timeout:g} s.{doubt}"
            return _error(method, "request_timeout", message, "Check the service, or raise --timeout.", delivery)
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            message = f"The certificate of {self.origin} is not trusted: {http.reason(error)}."
            fix = "Set SSL_CERT_FILE to the file that `evx serve` printed, and use the origin that it printed."
            return _error(method, "certificate_untrusted", message, fix, delivery)
        message = f"The request to {self.origin} failed: {http.reason(error).rstrip('.')}.{doubt}"
        return _error(method, "network_error", message, "Check that the service is running.", delivery)

    def _foreign(self, method: str, cause: str) -> RequestError:
        message = f"{self.origin} does not answer like an evx service: {cause}."
        return _error(method, "response_invalid", message, "Check the origin, and the version of evx.", "unconfirmed")


def segment(id: str) -> str:
    """An id from the user, as one step of a path whatever it holds."""
    if not (id := id.strip()).strip("."):
        raise EvxError("usage", f'"{id}" is not an id.', fix="Take the id from a list command.")
    return quote(id, safe="", errors="replace")


def _error(
    method: str, code: str, message: str, fix: str | list[str] | None, delivery: Delivery, /, **details: object
) -> RequestError:
    return RequestError(code, message, fix=fix, details=details | ({} if method == "GET" else {"delivery": delivery}))


def _encoded(body: object) -> tuple[dict[str, str], bytes]:
    import gzip

    try:
        content = json.dumps(body, separators=(",", ":"), allow_nan=False).encode()
    except ValueError:
        raise EvxError(
            "input_invalid", "The input holds NaN or an infinity, which JSON has not.", fix="Use null."
        ) from None
    headers = {"Content-Type": "application/json"}
    if len(content) < _PACKED_FROM_BYTES:
        return headers, content
    return headers | {"Content-Encoding": "gzip"}, gzip.compress(content, 1)


def _within(seconds: float, work: Callable[[], T]) -> T:
    """httpx times each read alone, so a reply that trickles in, or a slow name lookup, would have no bound."""
    ended: queue.SimpleQueue[T | BaseException] = queue.SimpleQueue()

    def run() -> None:
        try:
            ended.put(work())
        except BaseException as error:
            ended.put(error)

    threading.Thread(target=run, daemon=True).start()
    try:
        outcome = ended.get(timeout=seconds)
    except queue.Empty:
        raise TimeoutError from None
    if isinstance(outcome, BaseException):
        raise outcome
    return outcome
