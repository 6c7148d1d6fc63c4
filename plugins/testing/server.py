"""The HTTP server that plays a script."""

import contextlib
import http.server
import itertools
import json
import threading
from typing import Any, Self

from evx.core.errors import describe
from evx.core.trace import Usage
from evx.plugins.testing import wire
from evx.plugins.testing.script import Refuse, Request, Script, next_step

_EACH_REPLY = Usage(input_tokens=150, cache_read_tokens=40, cache_write_tokens=10, output_tokens=20, reasoning_tokens=5)
_ERROR_TYPES = {401: "authentication_error", 429: "rate_limit_error", 529: "overloaded_error"}


class ScriptedModel(contextlib.AbstractContextManager["ScriptedModel"]):
    """Serves on a free loopback port for the length of a `with` block. Give `url` to an agent as its `baseUrl`."""

    def __init__(self, script: Script, *, usage: Usage = _EACH_REPLY) -> None:
        self.script = script
        self.requests: list[Request] = []
        self._each = usage
        self._reported: list[Usage] = []
        self._numbers = itertools.count(1)

    @property
    def usage(self) -> Usage:
        """The sum of what the replies so far reported."""
        return Usage.total(self._reported)

    def __enter__(self) -> Self:
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.model = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *error: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def answer(self, request: Request) -> wire.Reply | Refuse:
        self.requests.append(request)
        step = next_step(self.script, request)
        if isinstance(step, Refuse):
            return step
        reply = wire.write_reply(request, step, self._each, next(self._numbers))
        self._reported.append(reply.usage)
        return reply


class _Server(http.server.ThreadingHTTPServer):
    request_queue_size = 256
    model: ScriptedModel


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):  # The agent was killed.
            super().handle()

    def do_GET(self) -> None:
        self._refuse(Refuse(404, "The scripted model answers POST on Messages, Responses and Chat Completions."))

    def do_POST(self) -> None:
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path = self.path.partition("?")[0]
        protocol = next((name for ending, name in wire.PATHS.items() if path.endswith(ending)), None)
        if protocol is None:
            return self.do_GET()
        try:
            headers = {name.lower(): value for name, value in self.headers.items()}
            request = wire.read_request(protocol, headers, json.loads(content))
            reply = self.server.model.answer(request)
        except Exception as error:  # Agents do not retry a 400, so a fault in the script shows at once.
            reply = Refuse(400, f"The scripted model failed: {describe(error)}")
        if isinstance(reply, Refuse):
            return self._refuse(reply)
        if request.body.get("stream"):
            return self._send(200, reply.stream(), {"Content-Type": "text/event-stream"})
        return self._send(200, json.dumps(reply.whole).encode(), {"Content-Type": "application/json"})

    def log_message(self, format: str, *args: Any) -> None:
        """Stay quiet."""

    def _refuse(self, refusal: Refuse) -> None:
        error = {"type": _ERROR_TYPES.get(refusal.status, "api_error"), "message": refusal.message}
        headers = {"Content-Type": "application/json"}
        if refusal.retry_after is not None:
            headers["Retry-After"] = str(refusal.retry_after)
        self._send(refusal.status, json.dumps({"type": "error", "error": error}).encode(), headers)

    def _send(self, status: int, body: bytes, headers: dict[str, str]) -> None:
        self.send_response(status)
        for name, value in {**headers, "Content-Length": str(len(body))}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)
