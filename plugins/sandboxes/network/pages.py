"""Shows an agent pages that are not published yet, in place of a site's own."""

import contextlib
import functools
import socket
import ssl
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from evx.core.errors import describe
from evx.core.launch import Setting, Stage
from evx.core.trace import Event
from evx.plugins.sandboxes.network.serving import Client, end_to_end, outbound, serve_http

_BUNDLE = ".evx/trusted.pem"
_TRUST = ("SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO")
Origin = tuple[str, int]
_issuing = threading.Lock()


def origin_of(url: str) -> Origin:
    parts = urlsplit(url)
    host = parts.hostname or ""
    return "127.0.0.1" if host == "localhost" else host, parts.port or (443 if parts.scheme == "https" else 80)


def place_of(url: str) -> tuple[Origin, str]:
    """What makes two URLs the same page: not their query, nor a last slash."""
    return origin_of(url), unquote(urlsplit(url).path).rstrip("/")


class Pages:
    """Every arm reaches an overlaid site through this, so that the arms differ in the pages and in nothing else."""

    def __init__(self, stage: Stage, note: Callable[[Event], None]) -> None:
        self._store, self._note = stage.store, note
        self._own = {place_of(page.url): page for page in stage.arm.pages}
        urls = [urlsplit(page.url) for arm in stage.plan.arms for page in arm.pages]
        self._sites = {origin_of(url.geturl()): f"{url.scheme}://{url.netloc}" for url in urls}
        self.hosts = [f"{urlsplit(site).hostname}:{port}" for (_, port), site in self._sites.items()]

    def trust(self, setting: Setting) -> dict[str, str]:
        """Variables that have the agent accept our certificates. The key that signs them stays in memory."""
        if not any(site.startswith("https:") for site in self._sites.values()):
            return {}
        with _issuing:
            setting.write_file(_BUNDLE, _bundle())
        return dict.fromkeys(_TRUST, f"{setting.home}/{_BUNDLE}")

    def connect(self, host: str, port: int) -> socket.socket | None:
        """A socket that behaves like one to the site, or None for a site that has no overlay."""
        if not (site := self._sites.get(("127.0.0.1" if host == "localhost" else host, port))):
            return None
        theirs, ours = socket.socketpair()
        threading.Thread(target=self._serve, args=(ours, site, host), daemon=True).start()
        return theirs

    def _serve(self, connection: socket.socket, site: str, host: str) -> None:
        with contextlib.ExitStack() as stack, contextlib.suppress(OSError):
            stack.enter_context(connection)
            if site.startswith("https:"):
                with _issuing:
                    context = _context(host)
                connection = stack.enter_context(context.wrap_socket(connection, server_side=True))
            serve_http(connection, functools.partial(self._answer, site))

    def _answer(self, site: str, client: Client) -> None:
        import httpx

        if not client.path.startswith("/"):
            return client.refuse(400, "The request does not name a path.")
        url = site + client.path
        if client.command in ("GET", "HEAD") and (page := self._own.get(place_of(url))):
            self._note(Event(kind="web", text=page.url, output="overlaid", source="observed"))
            client.begin(200, [("Content-Type", page.media_type), ("Cache-Control", "no-store")])
            client.send(self._store.read(page.sha256))
            return client.end()
        request = {"headers": end_to_end(client.headers.items()), "content": client.body or None, "timeout": 120}
        try:
            with outbound(origin_of(site)[0]).stream(client.command, url, **request) as reply:  # type: ignore[arg-type]
                client.begin(reply.status_code, end_to_end(reply.headers.multi_items()))
                for chunk in reply.iter_bytes():
                    client.send(chunk)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            return client.refuse(502, describe(error))
        return client.end()


@functools.cache
def _authority() -> Any:
    import trustme

    return trustme.CA(organization_name="evx page overlay")


@functools.cache
def _bundle() -> str:
    import certifi

    usual = Path(ssl.get_default_verify_paths().cafile or certifi.where()).read_text(errors="replace")
    return f"{_authority().cert_pem.bytes().decode()}\n{usual}"


@functools.cache
def _context(host: str) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    _authority().issue_cert(host).configure_cert(context)
    return context
