"""Real programs for the tests, installed once into a cache. One that cannot be had is a skip, or under CI a failure."""

import os
import shutil
import subprocess
from pathlib import Path

import filelock
import pytest

CACHE = Path(os.environ.get("EVX_TEST_CACHE") or Path.home() / ".cache/evx-tests")
INSTALL_ENV = dict(os.environ)  # Installers need the machine's proxy and certificate settings. The product gets none.
AGENTS = {
    "claude": "@anthropic-ai/claude-code@2.1.328",
    "codex": "@openai/codex@0.169.0",
    "opencode": "opencode-ai@1.18.33",
    "pi": "@mariozechner/pi-coding-agent@0.73.1",
}


def unavailable(what):
    (pytest.fail if INSTALL_ENV.get("CI") else pytest.skip)(f"Not available: {what}")


def program(name):
    return shutil.which(name, path=INSTALL_ENV["PATH"]) or unavailable(f"{name} is not installed")


def cached(name, *commands, path=()):
    """The folder in which these commands have run. Put versions in `name`, so that a change installs anew."""
    folder = CACHE / name
    CACHE.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(CACHE / f"{name}.lock"):
        if not (folder / ".ready").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            env = INSTALL_ENV | {"PATH": os.pathsep.join([*map(str, path), INSTALL_ENV["PATH"]])}
            for command in commands:
                if not shutil.which(command[0], path=env["PATH"]):
                    unavailable(f"{name}, because {command[0]} is not installed")
                done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
                if done.returncode:
                    unavailable(f"{name}, because {command[0]} failed: {done.stderr[-1000:]}")
            (folder / ".ready").touch()
    return folder


def from_conda(*packages):
    """The `bin` folder of an environment with these conda-forge packages."""
    create = ["micromamba", "create", "-qy", "-p", "./env", "--override-channels", "-c", "conda-forge", *packages]
    return cached("-".join(packages).replace("=", ""), create) / "env/bin"


def node():
    """A folder with Node 22 or later."""
    own = shutil.which("node", path=INSTALL_ENV["PATH"])
    if own and int(subprocess.check_output([own, "--version"], text=True)[1:].split(".")[0]) >= 22:
        folder = CACHE / "own-node"  # Node's own folder may also hold the user's agents, which tests must not run.
        folder.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(CACHE / "own-node.lock"):
            if os.path.realpath(folder / "node") != os.path.realpath(own):
                (folder / "node").unlink(missing_ok=True)
                (folder / "node").symlink_to(own)
        return folder
    return from_conda("nodejs=22")


def agent_path(harness):
    """The PATH entries that the tests' own install of an agent CLI needs."""
    package = AGENTS[harness]
    install = ["npm", "install", "--prefix", ".", "--no-audit", "--no-fund", package]
    folder = cached(f"{harness}-{package.rpartition('@')[2]}", install, path=[node()])
    return [folder / "node_modules/.bin", node()]
