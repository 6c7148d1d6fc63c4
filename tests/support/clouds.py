"""Mocks of E2B and Vercel on loopback, written from their docs and SDKs. A machine is BusyBox in new namespaces."""

import base64
import codecs
import contextlib
import http.server
import io
import json
import os
import re
import secrets
import select
import subprocess
import tarfile
import threading
from urllib.parse import parse_qsl, urlsplit

from tests.support import tools
from tests.support.podman import busybox_root

TOKEN = "e2b_" + "0" * 40
TEMPLATE = "mock-busybox"
_PATH = {"PATH": "/usr/bin:/bin:/usr/sbin:/sbin"}


class Machine:
    def __init__(self, folder, request):
        self.id, self.request = secrets.token_hex(6), request
        self.root = busybox_root(folder / self.id)
        boot = "mount --rbind /dev dev && mount -t proc proc proc && exec chroot . /bin/sh -c"
        boot += " 'echo; while :; do sleep 600; done'"
        argv = [tools.program("unshare"), "-Urmnpf", "--kill-child", "sh", "-c", boot]
        self.process = subprocess.Popen(argv, cwd=self.root, env=_PATH, stdout=subprocess.PIPE)
        with self.process.stdout:
            assert self.process.stdout.readline()
        with open(f"/proc/{self.process.pid}/task/{self.process.pid}/children") as children:
            self.first = children.read().strip()

    def run(self, argv):
        """Yields (stream, bytes) until both streams close, as the services do, and then ("exit", code)."""
        enter = f"nsenter -t {self.first} -U -m -n -p -r -w --preserve-credentials /bin/setsid".split()
        pipe = subprocess.PIPE
        with subprocess.Popen([*enter, *argv], env=_PATH, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe) as child:
            streams = {child.stdout.fileno(): "stdout", child.stderr.fileno(): "stderr"}
            while streams:
                for ready in select.select(list(streams), [], [])[0]:
                    if data := os.read(ready, 1 << 16):
                        yield streams[ready], data
                    else:
                        del streams[ready]
        if self.process.poll() is None:
            yield "exit", child.returncode

    def file(self, path):
        return self.root / path.lstrip("/")

    def end(self):
        self.process.kill()
        self.process.wait()


class Handler(http.server.BaseHTTPRequestHandler):
    """`routes` maps a method and a path to a function. A machine's id is the path's group, or a header."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def route(self):
        url = urlsplit(self.path)
        self.query, self.body, self.machines = dict(parse_qsl(url.query)), self.read(), self.server.machines
        if not self.authorised():
            return self.refuse(401, "The mock does not know this credential.")
        for pattern, name in self.routes.items():
            if found := re.fullmatch(pattern, f"{self.command} {url.path}"):
                id = found[1] if found.groups() else self.headers.get("E2b-Sandbox-Id")
                if id and id not in self.machines:
                    return self.refuse(self.gone, "The mock has no such sandbox.")
                with contextlib.suppress(ConnectionError):
                    return getattr(self, name)(*([self.machines[id]] if id else []))
        return self.refuse(404, f"The mock has no {self.command} {url.path}.")

    do_GET = do_POST = do_DELETE = route

    def read(self):
        if "chunked" not in self.headers.get("Transfer-Encoding", ""):
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        pieces = []
        while size := int(self.rfile.readline(), 16):
            pieces.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(pieces)

    def reply(self, body, status=200, kind="application/json"):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.begin(status, kind, {"Content-Length": len(body)})
        self.wfile.write(body)

    def begin(self, status, kind, headers):
        self.send_response(status)
        for name, value in {"Content-Type": kind, **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()

    def boot(self, template, request):
        if template != TEMPLATE:
            return self.refuse(404, f"The mock has no {template}.")
        machine = Machine(self.server.folder, request)
        self.machines[machine.id] = machine
        self.server.requests.append(request)
        return machine

    def log_message(self, *arguments):
        pass


class E2b(Handler):
    gone = 404
    routes = {  # noqa: RUF012
        "POST /v2/sandboxes": "create",
        "GET /v2/sandboxes": "list",
        r"DELETE /sandboxes/(\w+)": "kill",
        "POST /files": "write",
        "GET /files": "fetch",
        "POST /process.Process/Start": "start",
    }

    @staticmethod
    def environment(url):
        return {"E2B_API_KEY": TOKEN, "E2B_API_URL": url, "E2B_SANDBOX_URL": url, "E2B_HTTP_VERSION": "1.1"}

    def authorised(self):
        return self.headers.get("X-API-Key") == TOKEN or self.headers.get("X-Access-Token") == "mock"

    def refuse(self, status, message):
        self.reply({"code": status, "message": message}, status)

    def shown(self, machine):
        at = "2027-01-01T00:00:00Z"
        fixed = {"clientID": "mock", "envdVersion": "0.6.2", "startedAt": at, "endAt": at, "state": "running"}
        fixed |= {
            "cpuCount": 1,
            "memoryMB": 1,
            "diskSizeMB": 1,
            "envdAccessToken": "mock",
            "pausedRetentionSeconds": None,
            "expiresAt": None,
        }
        return {"templateID": TEMPLATE, "sandboxID": machine.id, **fixed}

    def create(self):
        request = json.loads(self.body)
        if machine := self.boot(request["templateID"], request):
            self.reply(self.shown(machine), 201)

    def list(self):
        wanted = dict(parse_qsl(self.query["metadata"]))
        self.reply([self.shown(each) for each in self.machines.values() if each.request["metadata"] == wanted])

    def kill(self, machine):
        self.machines.pop(machine.id).end()
        self.reply(b"", 204)

    def write(self, machine):
        path = self.query["path"]
        machine.file(path).write_bytes(self.body)
        self.reply([{"name": os.path.basename(path), "type": "file", "path": path}])

    def fetch(self, machine):
        self.reply(machine.file(self.query["path"]).read_bytes(), kind="application/octet-stream")

    def start(self, machine):
        def send(message, flags=0):
            data = json.dumps(message).encode()
            self.wfile.write(bytes([flags]) + len(data).to_bytes(4) + data)

        process = json.loads(self.body[5:])["process"]
        self.begin(200, "application/connect+json", {"Connection": "close"})
        send({"event": {"start": {"pid": 1}}})
        for stream, data in machine.run(["sh", *process["args"]]):  # BusyBox has no bash.
            if stream == "exit":
                send({"event": {"end": {"exitCode": data, "exited": True}}})
                send({}, 2)
            else:
                send({"event": {"data": {stream: base64.b64encode(data).decode()}}})


class Vercel(Handler):
    gone = 410
    routes = {  # noqa: RUF012
        "POST /v3/sandboxes": "create",
        "GET /v2/sandboxes": "list",
        r"DELETE /v2/sandboxes/(\w+)": "destroy",
        r"POST /v2/sandboxes/sessions/(\w+)/fs/write": "write",
        r"POST /v2/sandboxes/sessions/(\w+)/fs/read": "fetch",
        r"POST /v2/sandboxes/sessions/(\w+)/cmd": "start",
    }

    @staticmethod
    def environment(url):
        return {"VERCEL_TOKEN": TOKEN, "VERCEL_TEAM_ID": "t", "VERCEL_PROJECT_ID": "p", "EVX_VERCEL_API_URL": url}

    def authorised(self):
        return self.headers.get("Authorization") == f"Bearer {TOKEN}"

    def refuse(self, status, message):
        self.reply({"error": {"code": "mock", "message": message}}, status)

    def shown(self, machine, status="running"):
        sandbox = {"name": machine.id, "currentSessionId": machine.id, "status": status}
        return {"sandbox": sandbox, "session": {"id": machine.id, "status": status, "cwd": "/"}}

    def create(self):
        request = json.loads(self.body)
        if machine := self.boot(request["source"]["snapshotId"], request):
            self.reply(self.shown(machine))

    def list(self):
        wanted = dict([self.query["tags"].split(":")])
        found = [self.shown(each)["sandbox"] for each in self.machines.values() if each.request["tags"] == wanted]
        self.reply({"sandboxes": found})

    def destroy(self, machine):
        self.machines.pop(machine.id).end()
        self.reply(self.shown(machine, "stopped"))

    def write(self, machine):
        with tarfile.open(fileobj=io.BytesIO(self.body)) as archive:
            archive.extractall(machine.root, filter="data")
        self.reply({})

    def fetch(self, machine):
        self.reply(machine.file(json.loads(self.body)["path"]).read_bytes(), kind="application/octet-stream")

    def start(self, machine):
        def send(record):
            self.wfile.write(json.dumps(record).encode() + b"\n")

        asked, decoders = json.loads(self.body), {}
        command = {"id": "cmd", "name": asked["command"], "args": [], "cwd": "/", "sessionId": machine.id}
        command["startedAt"] = 0
        self.begin(200, "application/x-ndjson", {"Connection": "close"})
        send({"command": command})
        for stream, data in machine.run([asked["command"], *asked["args"]]):
            if stream == "exit":
                send({"command": {**command, "exitCode": data}})
            else:
                decoder = decoders.setdefault(stream, codecs.getincrementaldecoder("utf-8")("replace"))
                send({"stream": stream, "data": decoder.decode(data)})


@contextlib.contextmanager
def mocked(kind, folder):
    """A server with `env`, which points the SDK at it, the `machines` that run, and the `requests` that made any."""
    handler = {"e2b": E2b, "vercel": Vercel}[kind]
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.folder, server.machines, server.requests = folder, {}, []
        server.env = handler.environment(f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
            for machine in server.machines.values():
                machine.end()
