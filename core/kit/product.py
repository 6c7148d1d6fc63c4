"""evx's own requests to a product: within its rate limit, with bounded retries, and credentials for it alone."""

import contextlib
import itertools
import re
import threading
import time
from collections.abc import Iterator, Mapping
from typing import Any

import attrs
import httpx

from evx.core.errors import EvxError
from evx.core.kit import credentials, foreign, http
from evx.core.kit.fields import select, shown
from evx.core.kit.pack import Connection, Paging
from evx.core.kit.templates import Values

MAX_PAGES = 200
MAX_WAIT_SECONDS = 60
_FIRST_WAIT_SECONDS = 0.25
_MAX_REDIRECTS = 5
_FAILURES_BEFORE_GIVING_UP = 20  # In a row. From then on each request gets one try, until one succeeds.
# GraphQL servers say with HTTP 200 or 400 what others say with 401, 429 and 500.
_PASSING_TROUBLE = re.compile(
    r"(?i)rate.?limit|throttl|too many requests|unauthenticated|not authenticated|authentication|unauthori[sz]ed"
    r"|internal.?(server.?)?error|unavailable|timed?.?out"
)
_MORE = ("has_more", "hasMore", "pageInfo.hasNextPage")
_ONWARD = (
    *("next", "next_cursor", "nextCursor", "next_page", "nextPage", "next_page_token", "nextPageToken", "nextToken"),
    *("NextToken", "nextLink", "links.next", "_links.next", "paging.next", "pagination.next", "meta.next_cursor"),
    "response_metadata.next_cursor",
)
NOT_FOUND = re.compile(r"(?i)not.?found|does ?n.t exist|no such|could not (find|resolve)")


class Unmeasured(EvxError):
    """The product gave no answer that says anything about the agent."""

    def __init__(self, message: str) -> None:
        super().__init__("product_unavailable", message, fix="Check the product and the pack's credentials.")


@attrs.frozen(kw_only=True)
class Request:
    method: str = "POST"
    path: str | None = None  # None for GraphQL.
    json: Any = None
    form: dict[str, str] | None = None
    params: Mapping[str, Any] = attrs.Factory(dict)
    writes: bool = False  # It needs the full credential.
    repeatable: bool = True
    token: str | None = attrs.field(default=None, repr=False)  # In place of the pack's.
    expected: tuple[int, ...] = ()  # Statuses that are an answer, where they would otherwise be trouble.

    @property
    def label(self) -> str:
        return "The GraphQL request" if self.path is None else f"{self.method} {self.path[:200]}"


@attrs.frozen(kw_only=True)
class Reply:
    status: int = 200
    body: Any = None  # As it came: JSON, or else text.
    data: Any = None  # Without its envelope.
    errors: Any = None  # GraphQL's.
    next_link: str | None = None

    @property
    def ok(self) -> bool:
        return self.status < 300 and not self.errors

    @property
    def refusal(self) -> str:
        return f"answered {self.status}: {shown(self.errors or self.body)}"


class Product:
    """Threads share one, and with it the rate limit."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._limit = limit = connection.rate_limit
        self._client = http.client(
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=limit.concurrency),
            cookies=http.no_cookies(),  # A session from a write would let a later read succeed with any token.
        )
        self._slots = threading.BoundedSemaphore(limit.concurrency)
        self._clock = threading.Lock()
        self._next_start = 0.0
        self._failures = 0
        self.lag = 0.0  # Seconds by which the product's clock is known to be behind this machine's.

    def send(self, request: Request) -> Reply:
        refused = None
        for tries in itertools.count(1):
            token = credentials.token(self.connection.auth, verifying=not request.writes, refused=refused)
            wait = _FIRST_WAIT_SECONDS * 2 ** (tries - 1)
            try:
                response = self._followed(request, token)
                reply = self._read(response, request)
                if not _in_trouble(reply, request, response):
                    self._failures = 0
                    return reply
                trouble, unsent = reply.refusal, reply.status in (401, 403, 429)
                refused = token if reply.status == 401 else None
                wait = max(wait, http.retry_after(response) or 0)
                if reply.status == 429 and wait <= MAX_WAIT_SECONDS and self._failures < _FAILURES_BEFORE_GIVING_UP:
                    self._next_start = max(self._next_start, time.monotonic() + wait)
            except http.FAILURES as error:
                trouble, unsent = f"failed: {http.reason(error)}", isinstance(error, httpx.ConnectError)
            hopeless = self._failures >= _FAILURES_BEFORE_GIVING_UP or wait > MAX_WAIT_SECONDS
            if tries > self._limit.retries or hopeless or not (request.repeatable or unsent):
                break
            time.sleep(wait)
        self._failures += 1
        raise Unmeasured(f"{request.label} {trouble} ({tries} {'try' if tries == 1 else 'tries'}).")

    def pages(self, request: Request, field: str, paging: Paging | None) -> Iterator[Reply]:
        """Every page of the list at `field`. It ends early with a reply that is no such list."""
        paging, seen = paging or self.connection.paging, 0
        for number in range(1, MAX_PAGES + 1):
            yield (reply := self.send(request))
            if not (items := list_at(reply, field)) and not (items == [] and _promises_more(reply, field, paging)):
                return
            seen += len(items or ())
            following = _following(request, reply, paging, number, seen)
            if following is None and _is_partial(reply, field, paging):
                raise Unmeasured(f"{request.label} has more pages, and the pack's `paging` does not lead to them.")
            if following is None or following == request:
                return
            request = following
        raise Unmeasured(f"{request.label} has more than {MAX_PAGES} pages. Narrow the list.")

    def _followed(self, request: Request, token: str | None) -> httpx.Response:
        base = httpx.URL(Values(connection=self.connection).words(self.connection.base_url))
        url, method = _url(base, request), request.method
        own = _origin(url) == _origin(base)
        headers = {"Accept": "application/json", **(self._headers(request, token) if own else {})}
        content: dict[str, Any] = {"json": request.json, "data": request.form}
        for _ in range(_MAX_REDIRECTS + 1):
            with self._turn():
                sent, response = time.time(), self._client.request(method, url, headers=headers, **content)
            if own and (date := http.moment(response.headers.get("date", ""))):
                self.lag = max(0, sent - date - 1)
            if response.next_request is None:
                return response
            if _origin(response.next_request.url) != _origin(url):
                raise Unmeasured(f"{request.label} was redirected to another origin, {response.next_request.url.host}.")
            if response.next_request.method != method and request.writes:
                return response
            url, method = response.next_request.url, response.next_request.method
            content = {} if method == "GET" else content
        raise Unmeasured(f"{request.label} was redirected more than {_MAX_REDIRECTS} times.")

    def _headers(self, request: Request, token: str | None) -> dict[str, str]:
        auth, headers = self.connection.auth, dict(Values(connection=self.connection).words(self.connection.headers))
        if auth and token:
            headers |= credentials.headers(auth, request.token or token)
            headers |= {auth.extra_header: token} if auth.extra_header else {}
        elif request.token:
            headers["Authorization"] = f"Bearer {request.token}"
        return headers

    def _read(self, response: httpx.Response, request: Request) -> Reply:
        try:
            body = foreign.loads(response.text.removeprefix("\ufeff"))
        except ValueError:
            body = response.text
        envelope = "data" if request.path is None else self.connection.response_envelope
        wrapped = isinstance(body, dict)
        return Reply(
            status=response.status_code,
            body=body,
            data=body[envelope] if wrapped and envelope in body and response.is_success else body,
            errors=body.get("errors") if wrapped and request.path is None else None,
            next_link=response.links.get("next", {}).get("url"),
        )

    @contextlib.contextmanager
    def _turn(self) -> Iterator[None]:
        with self._slots:
            with self._clock:
                while (wait := self._next_start - time.monotonic()) > 0:
                    time.sleep(wait)
                if self._limit.per_second:
                    self._next_start = time.monotonic() + 1 / self._limit.per_second
            yield


_products: dict[str, Product] = {}
_opening = threading.Lock()


def product_for(connection: Connection) -> Product:
    with _opening:
        if (key := repr(connection)) not in _products:
            _products[key] = Product(connection)
        return _products[key]


def list_at(reply: Reply, field: str) -> list[Any] | None:
    found = select(reply.data, field) if reply.ok else []
    return found[0] if len(found) == 1 and isinstance(found[0], list) else None


def _url(base: httpx.URL, request: Request) -> httpx.URL:
    if request.path is None:
        return base
    absolute = re.match("(?i)https?://", request.path)
    url = httpx.URL(request.path if absolute else f"{str(base).rstrip('/')}/{request.path.lstrip('/')}")
    return url.copy_merge_params(request.params) if request.params else url


def _origin(url: httpx.URL) -> object:
    return url.scheme, url.host, url.port


def _in_trouble(reply: Reply, request: Request, response: httpx.Response) -> bool:
    if reply.status in request.expected:
        return False
    if reply.errors and _PASSING_TROUBLE.search(said := str(reply.errors)) and not NOT_FOUND.search(said):
        return True
    throttled = "retry-after" in response.headers or response.headers.get("x-ratelimit-remaining") == "0"
    return reply.status in (401, 408, 429) or reply.status >= 500 or (reply.status == 403 and throttled)


def _promises_more(reply: Reply, field: str, paging: Paging | None) -> bool:
    return True in _flags(reply, field, paging)


def _is_partial(reply: Reply, field: str, paging: Paging | None) -> bool:
    """Without a flag that says so, a pointer to another page tells. Part of a list proves no count or absence."""
    if flags := _flags(reply, field, paging):
        return True in flags
    return any(_beside(reply, field, _ONWARD)) or bool(reply.next_link)


def _flags(reply: Reply, field: str, paging: Paging | None) -> list[Any]:
    return (_selected(reply, paging.more) if paging and paging.more else []) or _beside(reply, field, _MORE)


def _beside(reply: Reply, field: str, keys: tuple[str, ...]) -> list[Any]:
    parent = field.rpartition(".")[0]
    return [value for key in keys for value in _selected(reply, f"{parent}.{key}".lstrip("."))]


def _selected(reply: Reply, field: str) -> list[Any]:
    """A cursor may lie inside the envelope or beside it."""
    return select(reply.data, field) or select(reply.body, field)


def _following(request: Request, reply: Reply, paging: Paging | None, number: int, seen: int) -> Request | None:
    if paging is None:
        # Only the link's query is used. A server behind a proxy names a host that is not the pack's origin.
        link = httpx.URL(reply.next_link or "")
        return (
            attrs.evolve(request, params={key: link.params.get_list(key) for key in link.params})
            if link.query
            else None
        )
    if paging.more and True not in _selected(reply, paging.more):
        return None
    value: Any = number + 1 if paging.style == "page" else seen
    if paging.style == "cursor" and not (value := next(iter(_selected(reply, paging.cursor or "")), None)):
        return None
    if request.path is None:
        return attrs.evolve(request, json=request.json | {"variables": {paging.param: value}})
    if isinstance(request.json, dict):
        return attrs.evolve(request, json=request.json | {paging.param: value})
    return attrs.evolve(request, params={**request.params, paging.param: value})
