"""The demo's second half: a scripted agent on each surface of a made-up product."""

import contextlib
import importlib.resources
import os
import secrets
import shlex
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from evx.core.kit import credentials
from evx.core.plan import Arm
from evx.plugins.packs import job, report
from evx.plugins.packs.loading import open_pack
from evx.plugins.packs.matrix import Matrix
from evx.plugins.packs.scoring import Result

INTRODUCTION = """\
On which surface of a product does an agent fail?

A script does three tasks on Notes, a made-up product, through its API, CLI, SDK
and MCP server. evx then reads each outcome back from the product itself.
"""
_PRODUCT = "evx.targets.demo"


def run_matrix(folder: Path) -> tuple[Result, Path]:
    """The result, and its page."""
    agent = Arm(id="", harness="", scripted=True)
    with notes(folder) as env:
        os.environ.update(env)
        file = open_pack(folder / "pack.yaml")
        record = job.finish(
            *job.draft(file, Matrix(surfaces=["all"], harnesses=["demo"], agent=agent), folder / "results")
        )
    page = record.folder / report.PAGE
    snapshot = report.with_record(job.snapshot_of(record.run), record)
    return report.publish(snapshot, credentials.redaction(file.pack, record.folder), page)[0], page


@contextlib.contextmanager
def notes(folder: Path) -> Iterator[dict[str, str]]:
    """Writes the pack and the product's programs, and serves it on loopback. Gives the pack's variables."""
    folder.mkdir(parents=True)
    (folder / "pack.yaml").write_bytes(importlib.resources.files(_PRODUCT).joinpath("pack.yaml").read_bytes())
    for name, module in (("notes", "cli"), ("notes-mcp", "mcp_server")):
        (folder / name).write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m {_PRODUCT}.{module} "$@"\n')
        (folder / name).chmod(0o755)
    env = {"NOTES_TOKEN": secrets.token_hex(16), "NOTES_PYTHON": sys.executable}
    argv = [sys.executable, "-m", f"{_PRODUCT}.server"]
    with subprocess.Popen(argv, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout
        yield env | {"NOTES_URL": server.stdout.readline().strip(), "no_proxy": "127.0.0.1"}
