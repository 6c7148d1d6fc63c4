"""evx as others get it from a repository. `test_examples.py` tries the wheel."""

import json
import shutil
import subprocess
import sys

from tests.support import tools
from tests.support.user import BIN


def test_an_install_from_git_runs_the_demo(user, request):
    copy, site = user.folder / "copy", user.folder / "site"
    ignored = shutil.ignore_patterns(".git", ".venv", ".*_cache", "__pycache__", "dist")
    shutil.copytree(request.config.rootpath, copy, symlinks=True, ignore=ignored)
    git = [
        tools.program("git"),
        *["-c", "user.name=evx", "-c", "user.email=evx@example.com", "-c", "commit.gpgsign=false"],
    ]
    install = [BIN / "uv", "pip", "install", "--python", sys.executable, "--no-deps", "--target", site]
    for argv in ([*git, "init"], [*git, "add", "."], [*git, "commit", "-m", "Copy"], [*install, f"git+file://{copy}"]):
        subprocess.run(argv, cwd=copy, env=tools.INSTALL_ENV, check=True, capture_output=True)
    shutil.rmtree(copy)

    # Without `site`, the checkout is not on the path, and only its libraries are borrowed.
    libraries = next(BIN.parent.glob("lib/*/site-packages"))
    env = {"PATH": "", "TMPDIR": str(user.home), "PYTHONPATH": f"{site}:{libraries}"}
    argv = [sys.executable, "-S", site / "bin/evx", "demo", "--json"]
    printed = subprocess.run(argv, cwd=user.home, env=env, check=True, stdout=subprocess.PIPE).stdout

    assert json.loads(printed)["comparison"]["status"] == "improved"
