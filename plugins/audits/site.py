"""Fetching from a site politely: within robots.txt, within bounds, and wise to a site that answers every path."""

import concurrent.futures
import contextlib
import ipaddress
import mimetypes
import posixpath
import secrets
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urljoin, urlsplit

import httpx
from protego import Protego

from evx.core.errors import EvxError
from evx.core.kit import http
from evx.core.kit.urls import is_local, is_url, origin, public, require_local
from evx.plugins.audits.pages import Page

T = TypeVar("T")
WORKERS = 8
REQUEST_SECONDS = 8
TOTAL_SECONDS = 120
PAGE_BYTES = 2 << 20  # The rest of a longer page is not read.
_MAX_REDIRECTS = 5
_AGENT = "evx"
_FOLDER = "http://folder.invalid/"


@contextlib.contextmanager
def visiting(location: str, *, offline: bool = False, transport: httpx.BaseTransport | None = None) -> Iterator["Site"]:
    """`location` is a URL, or the folder of a built site. Every request, redirects too, goes through `transport`."""
    if not is_url(location) and Path(location).is_dir():
        transport, url, offline = httpx.MockTransport(_Folder(Path(location))), _FOLDER, True
    elif not is_url(location) or not origin(location):
        fix = "Name a URL that starts with https://, or the folder of a built site."
        raise EvxError("site_invalid", f"{public(location)} is neither a URL nor a folder.", fix=fix)
    else:
        parts = urlsplit(location)
        url = origin(location) + (parts.path or "/") + f"?{parts.query}" * bool(parts.query)
        if offline:
            require_local(url)
    with http.client(timeout=REQUEST_SECONDS, transport=transport) as client:
        pool, closed = concurrent.futures.ThreadPoolExecutor(WORKERS), threading.Event()
        try:
            yield Site(url, client, pool, closed, offline)
        finally:
            closed.set()
            pool.shutdown(wait=False, cancel_futures=True)


class Site:
    def __init__(
        self, url: str, client: httpx.Client, pool: concurrent.futures.Executor, closed: threading.Event, offline: bool
    ) -> None:
        self._client, self._pool, self._offline, self._start = client, pool, offline, url
        self._deadline = time.monotonic() + TOTAL_SECONDS
        self._known: dict[object, Any] = {}
        self._locks: dict[object, threading.Lock] = {}
        self._pace, self._due, self._closed = threading.Lock(), 0.0, closed
        self._decoy = f"evx0{secrets.token_hex(6)}"
        self.home = self.get(url)
        if self.home.unknown:
            raise EvxError("site_unreachable", f"{self.home.outcome}.", fix="Check the URL, and that the site is up.")
        named = url if origin(self.home.url) == origin(url) else self.home.url
        is_file = posixpath.splitext(urlsplit(named).path)[1] in (".html", ".htm", ".php", ".md", ".txt")
        self.root = urljoin(named, ".") if is_file else public(named).rstrip("/") + "/"

    def get(self, url: str, accept: str = "*/*") -> Page:
        return self._once((url, accept), lambda: self._follow(url, accept, obey=True))

    def get_all(self, urls: Iterable[str]) -> list[Page]:
        return list(self._pool.map(self.get, urls))

    def robots(self, url: str) -> Page:
        address = f"{origin(url)}/robots.txt"
        return self._once(address, lambda: self._follow(address, "*/*", obey=False))

    def decoy(self, page: Page, accept: str = "*/*") -> Page:
        """What the site answers for a path of the same kind that cannot exist."""
        suffix = posixpath.splitext(urlsplit(page.asked).path)[1]
        folder = self.root if page.asked.startswith(self.root) else f"{origin(page.asked)}/"
        return self.get(folder + self._decoy + (suffix if suffix in (".txt", ".md", ".json", ".yaml") else ""), accept)

    def is_real(self, page: Page, accept: str = "*/*") -> bool:
        """Whether a page is its own, and not what the site says to any path."""
        if not page.ok or not (decoy := self.decoy(page, accept)).ok:
            return page.ok
        return page.gist(decoy.asked) != decoy.gist(page.asked)

    def owns(self, url: str) -> bool:
        return origin(url) == origin(self.root)

    def _once(self, key: object, make: Callable[[], T]) -> T:
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._known:
                self._known[key] = make()
        made: T = self._known[key]
        return made

    def _follow(self, asked: str, accept: str, *, obey: bool) -> Page:
        url = asked
        for _ in range(_MAX_REDIRECTS + 1):
            if problem := self._off_limits(url):
                return Page(asked=asked, url=url, problem=problem)
            if obey and (robots := self.robots(url)).unknown:
                return Page(asked=asked, url=url, problem=f"was not fetched, because {robots.outcome}")
            if obey and not self._wait_for_turn(url):
                return Page(asked=asked, url=url, problem="is forbidden by robots.txt", forbidden=True)
            if time.monotonic() > self._deadline or self._closed.is_set():
                return Page(asked=asked, url=url, problem=f"was not fetched within the limit of {TOTAL_SECONDS} s")
            try:
                with self._client.stream("GET", url, headers={"Accept": accept}) as reply:
                    if not reply.next_request:
                        return _page(asked, url, reply)
                    url = str(reply.next_request.url)
            except http.FAILURES as error:
                return Page(asked=asked, url=url, problem=f"could not be fetched: {http.reason(error)}")
        return Page(asked=asked, url=url, status=310, problem="redirects without end")

    def _wait_for_turn(self, url: str) -> bool:
        """False when robots.txt forbids the URL."""
        robots = self.robots(url)
        rules = self._once(("rules", robots.asked), lambda: Protego.parse(robots.body if robots.ok else ""))
        if not rules.can_fetch(url, _AGENT):
            return False
        if delay := rules.crawl_delay(_AGENT):
            with self._pace:
                if self._due > self._deadline:
                    self._deadline = 0
                self._closed.wait(max(0, min(self._due, self._deadline) - time.monotonic()))
                self._due = time.monotonic() + delay
        return True

    def _off_limits(self, url: str) -> str:
        if origin(url) == origin(self._start):
            return ""
        if self._offline and (self._start == _FOLDER or not is_local(url)):
            return "is on another machine, and was not fetched"
        if _is_internal(url) and not _is_internal(self._start):
            return "is a private address, and was not fetched"
        return "" if origin(url) and is_url(url) else "leads to no web address"


def _is_internal(url: str) -> bool:
    host = urlsplit(origin(url)).hostname or ""
    try:
        return not ipaddress.ip_address(host).is_global
    except ValueError:
        return host == "localhost"


def _page(asked: str, url: str, reply: httpx.Response) -> Page:
    body = bytearray()
    for piece in reply.iter_bytes():
        body += piece
        if len(body) >= PAGE_BYTES:
            break
    media = reply.headers.get("Content-Type", "").partition(";")[0].strip().lower()
    text = body[:PAGE_BYTES].decode(reply.encoding or "utf-8", "replace").removeprefix("\ufeff")
    return Page(asked=asked, url=url, status=reply.status_code, media=media, body=text)


class _Folder:
    """Answers as a static host would."""

    def __init__(self, root: Path) -> None:
        self._root = root.resolve()

    def __call__(self, request: httpx.Request) -> httpx.Response:
        path = self._root / request.url.path.lstrip("/")
        try:
            if path.is_dir() and not request.url.path.endswith("/"):
                return httpx.Response(301, headers={"Location": f"{request.url.path}/"})
            path = (path / "index.html" if path.is_dir() else path).resolve()
            if path.is_relative_to(self._root) and path.is_file():
                with path.open("rb") as file:
                    media = mimetypes.guess_type(path)[0] or "text/plain"
                    return httpx.Response(200, headers={"Content-Type": media}, content=file.read(PAGE_BYTES))
        except (OSError, ValueError):
            pass
        return httpx.Response(404)
