"""The API. It prints its address, and ends when its stdin does."""

import http.server
import itertools
import json
import os
import sys
import threading
from typing import Any

_ids = itertools.count(1)
_things: dict[str, dict[str, dict[str, Any]]] = {"notes": {}, "notebooks": {}}


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        status, reply = self._answer(json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}"))
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    do_POST = do_PATCH = do_DELETE = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        """Stay quiet."""

    def _answer(self, body: dict[str, Any]) -> tuple[int, object]:
        if self.headers.get("Authorization") != f"Bearer {os.environ['NOTES_TOKEN']}":
            return 401, {"error": "unauthorized"}
        match self.command, self.path.strip("/").split("/"):
            case "GET", [kind] if kind in _things:
                return 200, list(_things[kind].values())
            case "POST", [kind] if kind in _things:
                id = str(next(_ids))
                return 201, _things[kind].setdefault(id, {**body, "id": id, "archived": False})
            case "DELETE", [kind, id] if id in _things.get(kind, ()):
                return 200, _things[kind].pop(id)
            case "GET" | "PATCH", [kind, id] if id in _things.get(kind, ()):
                _things[kind][id] |= body
                return 200, _things[kind][id]
        return 404, {"error": "not found"}


if __name__ == "__main__":
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(f"http://127.0.0.1:{server.server_port}", flush=True)
    sys.stdin.read()
