"""evx as others get it, outside the checkout."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import tools
from tests.support.user import BIN


def run(*argv, cwd):
    subprocess.run(argv, cwd=cwd, env=tools.INSTALL_ENV, check=True, capture_output=True)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_runs_the_demo(source, user, request):
    root, copy, uv = request.config.rootpath, user.folder / "copy", BIN / "uv"
    shutil.copytree(
        root, copy, symlinks=True, ignore=shutil.ignore_patterns(".git", ".venv", ".*_cache", "__pycache__", "dist")
    )
    if source == "wheel":
        run(
            uv, "build", "--python", sys.executable, "--out-dir", "../dist", cwd=copy
        )  # The sdist, and from it the wheel.
        requirement = next(user.folder.glob("dist/*.whl"))
    else:
        git = [
            tools.program("git"),
            "-c",
            "user.name=evx",
            "-c",
            "user.email=evx@example.com",
            "-c",
            "commit.gpgsign=false",
        ]
        for step in (["init"], ["add", "."], ["commit", "-m", "Copy"]):
            run(*git, *step, cwd=copy)
        requirement = f"git+file://{copy}"
    run(uv, "venv", "--python", sys.executable, "env", cwd=user.folder)
    run(uv, "pip", "install", "--python", "env", requirement, cwd=user.folder)
    shutil.rmtree(copy)

    def evx(*arguments):
        argv, env = [user.folder / "env/bin/evx", *arguments, "--json"], {"PATH": "", "TMPDIR": str(user.home)}
        return json.loads(subprocess.run(argv, cwd=user.home, env=env, check=True, stdout=subprocess.PIPE).stdout)

    assert evx("demo")["comparison"]["status"] == "improved"
    assert [plugin for plugin in evx("plugins")["plugins"] if plugin["problem"]] == []
    assert not list(user.folder.glob("env/lib/*/site-packages/core"))
    shipped, own = Path(evx("integrations", "path")["path"]), root / "plugins/integrations/evals-ax"
    assert {each.relative_to(shipped) for each in shipped.rglob("*")} == {
        each.relative_to(own) for each in own.rglob("*")
    }
