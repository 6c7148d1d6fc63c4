"""A mock of a model vendor's servers on loopback. Agents reach it as their HTTPS proxy, and nothing goes further.

Like the real ones, it accepts each refresh token once.
"""

import base64
import contextlib
import http.server
import json
import ssl
import threading
import time

import httpx
import trustme
import zstandard


def jwt(name, expires):
    claims = {"name": name, "exp": int(expires), "https://api.openai.com/auth": {"chatgpt_account_id": "account-1"}}
    parts = [
        base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") for part in ({"alg": "none"}, claims)
    ]
    return ".".join([*parts, "unsigned"])


class Vendor(http.server.ThreadingHTTPServer):
    def __init__(self, model):
        super().__init__(("127.0.0.1", 0), Handler)
        self.model = model
        self.authority = trustme.CA()
        self.lock = threading.Lock()
        self.hosts = []
        self.refreshes = 0
        self.reuses = 0
        self.access_token = jwt("access-0", time.time() - 3600)

    @property
    def refresh_token(self):
        return f"made-up-refresh-{self.refreshes}"

    def refresh(self, request):
        with self.lock:
            if self.refresh_token not in request:
                self.reuses += 1
                return 400, {"error": "invalid_grant"}
            self.refreshes += 1
            self.access_token = jwt(f"access-{self.refreshes}", time.time() + 86_400)
            tokens = {
                "access_token": self.access_token,
                "id_token": self.access_token,
                "refresh_token": self.refresh_token,
            }
            return 200, {**tokens, "expires_in": 86_400, "scope": "user:inference user:profile"}

    def handle_error(self, request, address):
        """Agents hang up on side requests."""


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_CONNECT(self):
        host = self.path.rpartition(":")[0]
        self.server.hosts.append(host)
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.server.authority.issue_cert(host).configure_cert(context)
        with context.wrap_socket(self.connection, server_side=True) as inside:
            Handler(inside, self.client_address, self.server)
        self.close_connection = True

    def do_GET(self):
        if self.path.startswith("http://"):
            self.server.hosts.append(self.path.split("/")[2])
        if self.path.endswith("/accounts/check"):
            account = {
                "id": "account-1",
                "workspace_backend_origin": "NO_CONSTRAINT",
                "account_routing_override": "NO_CONSTRAINT",
            }
            return self.reply(200, json.dumps({"accounts": [account]}).encode())
        return self.reply(426 if self.headers.get("Upgrade") else 404, b"{}")

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.path.endswith("/oauth/token"):
            status, tokens = self.server.refresh(body.decode())
            return self.reply(status, json.dumps(tokens).encode())
        url = self.server.model.url + "/" + self.path.rpartition("://")[2].partition("/")[2]
        headers = {name: value for name, value in self.headers.items() if not name.lower().startswith("content-")}
        if self.headers.get("Content-Encoding") == "zstd":
            body = zstandard.ZstdDecompressor().decompressobj().decompress(body)
        answer = httpx.post(url, content=body, headers=headers, trust_env=False)
        return self.reply(answer.status_code, answer.content, answer.headers["Content-Type"])

    def reply(self, status, body, kind="application/json"):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@contextlib.contextmanager
def vendor_for(user, model):
    with Vendor(model) as vendor:
        threading.Thread(target=vendor.serve_forever, args=(0.02,), daemon=True).start()
        bundle, proxy = user.folder / "vendor.pem", f"http://127.0.0.1:{vendor.server_port}"
        vendor.authority.cert_pem.write_to_path(bundle)
        user.env |= {"HTTPS_PROXY": proxy, "HTTP_PROXY": proxy}
        user.env |= {"SSL_CERT_FILE": str(bundle), "NODE_EXTRA_CA_CERTS": str(bundle)}
        yield vendor
        vendor.shutdown()
