"""A scripted System One server on loopback. It accepts only what the official SDK's own request model accepts."""

import contextlib
import http.server
import json
import threading
from typing import NamedTuple


class Seen(NamedTuple):
    path: str
    headers: dict
    body: dict


class SystemOne(http.server.ThreadingHTTPServer):
    """`script(id, question, state)` gives P(true), an option, a level or a list of probabilities; None leaves it out.

    `fault(seen)` may give a status, a body and headers in place of the answers.
    """

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, script=lambda id, question, state: 0.9 if question["type"] == "noul" else 0, fault=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script, self.fault, self.seen = script, fault, []
        self.url = f"http://127.0.0.1:{self.server_port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def reply(self, seen):
        self.seen.append(seen)
        if self.fault and (fault := self.fault(seen)):
            return fault
        if problems := refusals(seen.body):
            return 422, {"detail": problems}
        given = {id: self.script(id, each, seen.body["state"]) for id, each in seen.body["questions"].items()}
        answers = {id: answer(seen.body["questions"][id], each) for id, each in given.items() if each is not None}
        return 200, {
            "model": seen.body["model"],
            "answers": answers,
            "usage": {"input_tokens": 100, "output_tokens": 1},
        }


def refusals(body):
    import pydantic
    from typesafe_sdk._schemas.models import SystemOneRequest

    try:
        SystemOneRequest.model_validate(body)
    except pydantic.ValidationError as error:
        return [{key: each[key] for key in ("loc", "msg", "type")} for each in error.errors()]
    return []


def answer(question, given):
    if question["type"] == "noul":
        return {"type": "noul", "noul": float(given)}
    keys = [*question["criteria"]] if question["type"] == "choice" else list(map(str, range(len(question["criteria"]))))
    shares = given if isinstance(given, list) else [float(given in (n, key)) for n, key in enumerate(keys)]
    common = {
        "type": question["type"],
        "probabilities": dict(zip(keys, shares, strict=True)),
        "confidence": (len(keys) * max(shares) - 1) / max(len(keys) - 1, 1),
    }
    if question["type"] == "choice":
        return common | {"choice": keys[shares.index(max(shares))]}
    legend = dict(zip(keys, question["criteria"], strict=True))
    return common | {"score": sum(n * share for n, share in enumerate(shares)), "legend": legend}


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        headers = {name.lower(): value for name, value in self.headers.items()}
        status, reply, *more = self.server.reply(Seen(self.path, headers, body))
        data = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
        with contextlib.suppress(ConnectionError):
            self.send_response(status)
            usual = {"Content-Length": len(data), "Content-Type": "application/json"}
            for name, value in (usual | (more[0] if more else {})).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(data)

    def log_message(self, *_):
        pass
