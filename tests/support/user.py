"""A made-up user: an empty home, a bare environment, and the installed `evx` command."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil

from tests.support import tools

BIN = Path(sys.executable).parent


class User:
    bin = BIN  # Where their `evx` is.

    def __init__(self, folder):
        self.folder = folder
        self.home = folder / "home"
        self.home.mkdir()
        self.env = {"PATH": f"{BIN}:/usr/bin:/bin:/usr/sbin:/sbin", "HOME": str(self.home), "LANG": "C.UTF-8"}

    def install(self, harness):
        self.env["PATH"] = os.pathsep.join([*map(str, tools.agent_path(harness)), self.env["PATH"]])

    def processes(self):
        """The command lines that name this user's folder."""
        lines = (" ".join(process.info["cmdline"] or ()) for process in psutil.process_iter(["cmdline"]))
        return [line for line in lines if str(self.folder) in line]

    def start(self, *arguments, prefix=(), **options):
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
        argv = [*prefix, self.bin / "evx", *map(str, arguments)]
        return subprocess.Popen(argv, cwd=self.folder, env=self.env, text=True, **options)

    def run(self, *arguments, **options):
        process = self.start(*arguments, **options)
        stdout, stderr = process.communicate()
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def json(self, *arguments, **options):
        """The output of a command that must succeed."""
        done = self.run(*arguments, "--json", **options)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def error(self, *arguments, **options):
        """The error of a command that must fail."""
        done = self.run(*arguments, **options)
        assert done.returncode == 1, done.stdout + done.stderr
        assert "Traceback" not in done.stderr
        return last_error(done.stderr)


def last_error(stderr):
    return json.loads(stderr.splitlines()[-1])["error"]


def write_files(folder, files):
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.01)
    return found
