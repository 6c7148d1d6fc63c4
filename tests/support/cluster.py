"""A real Dask scheduler on loopback, with workers that see nothing of the driver's files."""

import contextlib
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil

from tests.support import tools
from tests.support.servers import free_port, listens
from tests.support.user import BIN, wait_until

_QUIET = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Cluster:
    def __init__(self, folder, isolated=True):
        self.folder, self.isolated, self.workers = folder, isolated, {}
        self.env = {"PATH": f"{BIN}:/usr/bin:/bin", "HOME": str(folder), "LANG": "C.UTF-8"}
        port = free_port()
        self.address = f"tcp://127.0.0.1:{port}"
        self.scheduler = self._start("scheduler", [BIN / "dask", "scheduler", "--port", str(port), *_QUIET], {})
        self._port = port

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for process in (*self.workers.values(), self.scheduler):
            with contextlib.suppress(psutil.NoSuchProcess):
                for each in (*psutil.Process(process.pid).children(recursive=True), process):
                    with contextlib.suppress(psutil.NoSuchProcess):
                        each.kill()
            process.wait()

    def add(self, name, threads=2, **env):
        """Its temporary folder, which hides the driver's, is `disk(name)`."""
        argv = [BIN / "dask", "worker", self.address, "--name", name, "--nthreads", str(threads), "--no-nanny", *_QUIET]
        self.disk(name).mkdir()
        if self.isolated:
            hidden = {"/tmp", tempfile.gettempdir()}
            shown = {Path(__file__).parents[2], sys.prefix, sys.base_prefix}
            mounts = [word for path in hidden for word in ("--bind", self.disk(name), path)]
            mounts += [word for path in shown for word in ("--ro-bind", path, path)]
            argv = [tools.program("bwrap"), "--dev-bind", "/", "/", *mounts, "--chdir", "/tmp", *argv]
            env |= {"HOME": "/tmp/home"}
        self.workers[name] = self._start(name, argv, {"WORKER": name, **env})

    def wait(self):
        wait_until(lambda: listens(self._port))
        for name in self.workers:
            wait_until(lambda: "Registered to" in (self.folder / f"{name}.log").read_text())  # noqa: B023

    def disk(self, name):
        return self.folder / f"{name}-disk"

    def process(self, name):
        process = psutil.Process(self.workers[name].pid)
        return process.children()[0] if self.isolated else process

    def _start(self, name, argv, env):
        with (self.folder / f"{name}.log").open("wb") as log:
            return subprocess.Popen(argv, cwd=self.folder, env=self.env | env, stdout=log, stderr=log)
