"""The real `evx serve`, as its own process over TLS, and quick ways to be one of its users."""

import contextlib
import functools
import json
import os
import re
import signal
import ssl
import subprocess
import time
import uuid
from typing import NamedTuple

import argon2
import httpx

from evx.plugins.service import identity
from evx.plugins.service.database import Database
from tests.support.user import BIN

PASSWORD = "correct horse battery"
# Every test comes from one address, and cannot wait long for a killed server's leases.
ROOMY = ("loginsPerMinute=100000", "requestsPerMinute=10000000", "auditLeaseSeconds=2")


class Member(NamedTuple):
    id: str
    email: str
    password: str
    token: str


class Service:
    def __init__(self, folder, database, arguments):
        self.folder, self.data, self.port, self.process = folder, folder / "data", 0, None
        self.arguments = [*(["--database", database] if database else []), *map(str, arguments)]
        self.database = Database(database or f"sqlite:///{self.data}/service.db")
        self.environment = {"PATH": f"{BIN}:/usr/bin:/bin", "HOME": str(folder), "LANG": "C.UTF-8"}
        self._clients = contextlib.ExitStack()

    def start(self):
        """On the same port and data as before. Returns once it answers."""
        argv = [BIN / "evx", "serve", "--data", self.data, "--port", str(self.port), "--json", *self.arguments]
        with (self.folder / "server.log").open("ab") as log:
            options = {"stdout": subprocess.PIPE, "stderr": log, "text": True, "start_new_session": True}
            self.process = subprocess.Popen(argv, cwd=self.folder, env=self.environment, **options)
        lines = []
        while lines[-1:] != ["}\n"]:
            lines.append(self.process.stdout.readline())
            assert lines[-1], self.log
        announced = json.loads("".join(lines))
        self.origin, self.ca_file, self.setup_url = (announced[key] for key in ("origin", "caFile", "setupUrl"))
        self.port = httpx.URL(self.origin).port
        self.trust = ssl.create_default_context(cafile=announced["authorityFile"])
        self.terms_version = self.api().get("/terms").json()["version"]

    def kill(self):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        self.process.stdout.close()

    def close(self):
        if self.process and self.process.returncode is None:
            self.kill()
        self._clients.close()
        self.database.engine.dispose()

    @property
    def log(self):
        return (self.folder / "server.log").read_text()

    def account(self, email=None, operator=False, terms=True):
        """Made straight in the database."""
        email = email or f"{uuid.uuid4().hex[:8]}@example.com"
        with self.database.writing() as db:
            id = identity.create_account(db, email, _cheap_hash(), operator, self.terms_version if terms else None)
        member = Member(id, email, PASSWORD, "")
        return member._replace(token=self.token(member))

    def token(self, member, read_only=False, expired=False):
        with self.database.writing() as db:
            return identity.issue_token(db, member.id, "test", not read_only, time.time() + (-1 if expired else 1e7))[1]

    def env(self, token):
        return {"EVX_API_ORIGIN": self.origin, "SSL_CERT_FILE": self.ca_file, "EVX_TOKEN": token}

    def api(self, token=None):
        return self._client(f"{self.origin}/api/v1", {"Authorization": f"Bearer {token}"} if token else {})

    def browser(self, member=None):
        """An HTTP client that keeps cookies, signed in to the web app if a member is given."""
        client = self._client(self.origin, {})
        if member:
            assert self.submit(client, "/login", email=member.email, password=member.password).status_code == 303
        return client

    def submit(self, browser, path, **fields):
        csrf = re.search(r'name="csrf" value="(\w+)"', browser.get("/login").text)[1]
        return browser.post(path, data={"csrf": csrf, **fields})

    def approve(self, member, user_code, approve=True):
        decision = "approve" if approve else "deny"
        reply = self.submit(self.browser(member), "/device", user_code=user_code, decision=decision)
        assert reply.status_code == 200, reply.text

    def _client(self, base_url, headers):
        client = httpx.Client(base_url=base_url, headers=headers, verify=self.trust, trust_env=False, timeout=120)
        self._clients.callback(client.close)
        return client


@contextlib.contextmanager
def running_service(folder, database=None, *arguments, trust_loopback=True):
    """`database` is the URL of an empty PostgreSQL database. `arguments` go to `evx serve`, and win over ROOMY."""
    folder.mkdir(parents=True, exist_ok=True)
    usual = [f"--limit={limit}" for limit in ROOMY] + ["--allow-network=127.0.0.1/32"] * trust_loopback
    with contextlib.closing(Service(folder, database, [*usual, *arguments])) as service:
        service.start()
        yield service


@contextlib.contextmanager
def fresh_database(postgres_url):
    """Gives the URL of a new database on a running PostgreSQL."""
    name, server = f"evx_{uuid.uuid4().hex}", Database(postgres_url)
    with server.reading() as db:
        db.exec_driver_sql(f"CREATE DATABASE {name}")
    server.engine.dispose()
    yield f"{postgres_url.rpartition('/')[0]}/{name}"


@functools.cache
def _cheap_hash():
    return argon2.PasswordHasher(time_cost=1, memory_cost=8, parallelism=1).hash(PASSWORD)
