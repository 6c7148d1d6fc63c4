"""A docs site built by MkDocs, and a server on loopback for it or for any made-up site."""

import contextlib
import http.server
import json
import mimetypes
import subprocess
import threading
from typing import NamedTuple
from urllib.parse import urlsplit

from tests.support import servers
from tests.support.user import write_files

_PAGES = {
    "docs/index.md": "# Quill\n\nQuill keeps your team's notes in order, and finds them again when you need them.\n",
    "docs/guide.md": "# Guide\n\nMake a notebook, then write notes in it. Each note has a title and a body.\n",
}
_FOR_AGENTS = {
    "docs/index.md": _PAGES["docs/index.md"]
    + '\nGet the SDK with `pip install quill`. <a href="llms.txt">llms.txt</a> is for agents.\n',
    "docs/guide.md": _PAGES["docs/guide.md"]
    + '\nUse an API key, or our MCP server. <a href="../openapi.json">API</a> <a href="../AGENTS.md">Agents</a>\n',
}
_STATIC = {
    "AGENTS.md": "# Quill for agents\n\nSend the key as a bearer token.\n",
    "openapi.json": json.dumps({"openapi": "3.1.0", "paths": {}}),
    ".well-known/mcp.json": json.dumps({"tools": []}),
    ".well-known/oauth-authorization-server": json.dumps({"issuer": "quill"}),
    "robots.txt": "User-agent: *\nSitemap: /sitemap.xml\n",
}


class Asked(NamedTuple):
    method: str
    path: str  # With its query.
    headers: dict[str, str]  # With lower-case names.
    body: bytes


@contextlib.contextmanager
def serving(answer, tls=None):
    """`answer` turns an Asked into (status, body) or (status, body, headers). The server has `url` and `asked`.

    With `tls`, an SSLContext, it speaks HTTPS.
    """

    class Handler(http.server.BaseHTTPRequestHandler):
        def reply(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            server.asked.append(
                asked := Asked(self.command, self.path, {k.lower(): v for k, v in self.headers.items()}, body)
            )
            status, content, *more = answer(asked)
            headers = {} if isinstance(content, str | bytes) else {"Content-Type": "application/json"}
            content = json.dumps(content) if headers else content
            content = content.encode() if isinstance(content, str) else content
            self.send_response(status)
            for name, value in (headers | {"Content-Length": len(content)} | dict(*more)).items():
                self.send_header(name, value)
            with contextlib.suppress(OSError):
                self.end_headers()
                self.wfile.write(content * (self.command != "HEAD"))

        do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = reply

        def log_message(self, *_):
            pass

    class Server(http.server.ThreadingHTTPServer):
        request_queue_size = 64

    with Server(("127.0.0.1", 0), Handler) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True) if tls else server.socket
        server.url, server.asked = f"http{'s' * bool(tls)}://127.0.0.1:{server.server_port}", []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def pages(files, otherwise=(404, "Not found")):
    """An answer for `serving`, from paths and their bodies or whole replies."""

    def answer(asked):
        found = files.get(urlsplit(asked.path).path, otherwise)
        found = found(asked) if callable(found) else found
        return found if isinstance(found, tuple) else (200, found)

    return answer


@contextlib.contextmanager
def docs_site(folder, for_agents):
    """With `for_agents`, it has the llms.txt of mkdocs-llmstxt and the other files, and negotiates Markdown."""
    site = folder / "site"

    def answer(asked):
        path = site / urlsplit(asked.path).path.lstrip("/")
        wants_markdown = for_agents and "text/markdown" in asked.headers.get("accept", "")
        path = path / ("index.md" if wants_markdown else "index.html") if path.is_dir() else path
        media = "text/markdown" if path.suffix == ".md" else mimetypes.guess_type(path)[0] or "text/plain"
        if path.is_file():
            return 200, path.read_bytes(), {"Content-Type": media}
        return 404, (site / "404.html").read_bytes(), {"Content-Type": "text/html"}

    with serving(answer) as server:
        plugin = {"llmstxt": {"full_output": "llms-full.txt", "sections": {"Docs": ["index.md", "guide.md"]}}}
        config = {"site_name": "Quill", "site_url": server.url, "plugins": [plugin] * for_agents}
        write_files(folder, {"mkdocs.yml": json.dumps(config), **_PAGES, **(_FOR_AGENTS if for_agents else {})})
        mkdocs = servers.from_pypi("mkdocs==1.6.1", "mkdocs-llmstxt==0.5.1") / "mkdocs"
        subprocess.run([mkdocs, "build", "-q"], cwd=folder, env={"HOME": str(folder)}, check=True)
        write_files(site, _STATIC if for_agents else {})
        yield server
