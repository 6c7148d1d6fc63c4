"""A mock product on loopback, a pack for it, and a user who is their own agent."""

import contextlib
import http.server
import json
import threading
import time
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import attrs

TOKEN = "shop-secret-7c41d09e"
CREATE = {
    "id": "make",
    "prompt": 'Create an item named "Probe {ns}", and report its id.',
    "oracles": [{"readPathTemplate": "/items/{gid}", "assertField": "name", "expected": "Probe {ns}"}],
}


@attrs.frozen
class Seen:
    method: str
    target: str
    headers: dict
    body: bytes
    at: float

    @property
    def params(self):
        return dict(parse_qsl(urlsplit(self.target).query))


class Shop(http.server.ThreadingHTTPServer):
    """It keeps `items`. `intercept(seen)` may answer first, with (status, body) or (status, body, headers)."""

    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.items, self.seen, self.intercept, self._made = {}, [], lambda seen: None, 0
        self._lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def add(self, **fields):
        with self._lock:
            self._made += 1
            id = f"it_{self._made}"
            self.items[id] = {"id": id, **fields}
        return id

    def answer(self, seen):
        self.seen.append(seen)
        if reply := self.intercept(seen):
            return reply
        if seen.headers.get("authorization") != f"Bearer {TOKEN}":
            return 401, {"error": "unauthorized"}
        match seen.method, urlsplit(seen.target).path.split("/")[1:]:
            case "GET", ["items"]:
                return 200, list(self.items.values())
            case "POST", ["items"]:
                return 201, self.items[self.add(**json.loads(seen.body))]
            case "GET", ["items", id] if id in self.items:
                return 200, self.items[id]
            case "DELETE", ["items", id] if id in self.items:
                return 200, self.items.pop(id)
        return 404, {"error": "not found"}


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        status, reply, *more = self.server.answer(Seen(self.command, self.path, headers, body, time.monotonic()))
        data = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
        with contextlib.suppress(ConnectionError):
            self.send_response(status)
            for name, value in {"Content-Length": len(data), **(more[0] if more else {})}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(data)

    do_POST = do_PATCH = do_DELETE = do_GET

    def log_message(self, *_):
        pass


class Desk:
    """The commands of one user, on one pack."""

    def __init__(self, user, shop):
        self.user, self.shop, self.path = user, shop, user.folder / "shop.yaml"
        self.results = user.folder / "results"
        user.env["SHOP_TOKEN"] = TOKEN
        self.pack = {"name": "shop", "base_url": shop.url, "auth": {"env": "SHOP_TOKEN"}, "rate_limit": {"retries": 1}}
        self.save(tasks=[CREATE])

    def save(self, **changes):
        self.pack |= changes
        self.path.write_text(json.dumps(self.pack, indent=1))

    def run(self, command, *flags):
        """The exit status, and the JSON."""
        done = self.user.run("pack", command, "--pack", self.path, *flags, "--json")
        assert done.stdout and "Traceback" not in done.stderr, done.stderr
        return done.returncode, json.loads(done.stdout)

    def refused(self, command, *flags):
        return self.user.error("pack", command, "--pack", self.path, *flags)

    def plan(self, *flags):
        """The namespace of the first attempt."""
        self.attempts = self.run("exec-plan", "--skip-review", *flags)[1]["attempts"]
        return self.attempts[0]["ns"][0]

    def report(self, results, attempt=0, **more):
        path = Path(self.user.folder, self.attempts[attempt]["results"])
        path.write_text(json.dumps({"results": results, **more}))
        return path

    def verify(self, *flags):
        return self.run("verify-generated", "--results", *sorted(self.results.glob("run-*.json")), *flags)
