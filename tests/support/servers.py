"""Real products on loopback, for the length of a `with` block."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import httpx
import psutil

from tests.support import tools
from tests.support.user import wait_until

# Gitea and PostgreSQL refuse to run as root. In a user namespace they see another id, and the files stay reachable.
ORDINARY = ["unshare", "--user", "--map-user=1000", "--map-group=1000"] if os.geteuid() == 0 else []


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def listens(port):
    with socket.socket() as probe:
        return not probe.connect_ex(("127.0.0.1", port))


def from_pypi(*packages):
    """The `bin` folder of a virtual environment with these packages."""
    uv = [Path(sys.executable).with_name("uv")]
    name = "-".join(packages).replace("==", "")
    return (
        tools.cached(name, [*uv, "venv", "-q", "env"], [*uv, "pip", "install", "-q", "-p", "env", *packages])
        / "env/bin"
    )


@contextlib.contextmanager
def data_folder(name):
    folder = Path(tempfile.mkdtemp(prefix=f"evx-{name}-"))
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextlib.contextmanager
def serving(argv, folder, env, ready):
    """Run a server until the block ends. `ready` is a URL that answers, or a function, once it is up."""
    with (folder / "server.log").open("wb") as log:
        server = subprocess.Popen(argv, cwd=folder, env=env, stdout=log, stderr=log)

    def up():
        assert server.poll() is None, (folder / "server.log").read_text()[-2000:]
        if callable(ready):
            return ready()
        return listens(httpx.URL(ready).port) and httpx.get(ready, trust_env=False, timeout=60).is_success

    try:
        wait_until(up, 240)
        yield
    finally:
        with contextlib.suppress(psutil.NoSuchProcess):
            for process in (*psutil.Process(server.pid).children(recursive=True), server):
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
        server.wait()
