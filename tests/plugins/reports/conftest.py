"""Two real runs, made once. Tests that change one work on a copy."""

import json
import shutil
import sys
import types
from pathlib import Path

import pytest

from evx.core.errors import EvxError
from evx.core.main import dispatch
from evx.plugins.demo.surfaces import notes
from tests.plugins.reports.blunders import HOSTILE
from tests.support import tools
from tests.support.browser import chromium
from tests.support.study import Study
from tests.support.user import User

SECRET = "pass-7f3c9a1e5b"
_OPERATIONS = {"/notes": "post", "/notebooks": "post", "/notes/{id}": "patch"}
_AGENT = """\
event() { printf '{"kind": "command", "tool": "sh", "text": "%s", "output": "%s"}\\n' "$@"; }
event ls hint.txt
event "cat hint.txt" "$(cat hint.txt)"
cp hint.txt answer.txt; rm old.txt; printf 'one\\n%s\\n' "$STUDY_PASSWORD" > notes.txt; printf '\\0' > blob
"""


@pytest.fixture(scope="session")
def matrix(tmp_path_factory):
    """A pack on a live product: 2 surfaces, 3 tasks, 2 attempts. Only archiving through the API passes."""
    tools.program("curl")
    user = User(tmp_path_factory.mktemp("matrix"))
    paths = {path: {method: {"responses": {}}} for path, method in _OPERATIONS.items()}
    (user.folder / "api.json").write_text(json.dumps({"openapi": "3.0.0", "info": {"title": "Notes"}, "paths": paths}))
    user.json("smells", "--openapi", "api.json", "--out", "smells.json", "--html", "smells.html")
    agent = f"{sys.executable} -I -S {Path(__file__).with_name('blunders.py')}"
    with notes(user.folder / "notes") as env:
        user.env |= env
        done = user.run(
            *("pack", "run", "--pack", "notes/pack.yaml", "--output", "run", "--surface", "api,cli", "--attempts", 2),
            *("--harness", "demo", "--agent-command", agent, "--scripted", "--sandbox", "local", "--skip-review"),
            *("--skip-qualify", "--skip-reset", "--findings", "smells.json", "--html", "page/report.html"),
        )
    assert json.loads(done.stdout or "{}").get("counts", {}).get("passed") == 2, done.stderr
    return types.SimpleNamespace(user=user, run=user.folder / "run", token=user.env.pop("NOTES_TOKEN"))


@pytest.fixture(scope="session")
def experiment(tmp_path_factory):
    """Eight pairs. The baseline fails each, with a hostile reason, and the candidate passes each."""
    study = Study(User(tmp_path_factory.mktemp("experiment")))
    study.user.env["STUDY_PASSWORD"] = SECRET
    failed = json.dumps({"passed": False, "reason": f"=1+1 {HOSTILE} {SECRET}", "metrics": {SECRET: 1}})
    study.write({"workspace/old.txt": "gone\n", "workspace/notes.txt": "one\ntwo\n", "failed.json": failed})
    study.agent(_AGENT)
    study.verifier('grep -q 42 "$EVX_WORKSPACE/answer.txt" && echo \'{"passed": true}\' || cat failed.json')
    agent = {"harness": "demo", "argv": ["sh", "{root}/agent.sh"], "env": ["STUDY_PASSWORD"], "scripted": True}
    study.run(agent=agent, repetitions=8)
    del study.user.env["STUDY_PASSWORD"]
    return study.output


@pytest.fixture
def copy(experiment, tmp_path):
    return shutil.copytree(experiment, tmp_path / "root/copy")


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def evx(capsys):
    """The command, in this process."""

    def run(*arguments):
        assert dispatch([*map(str, arguments)]) == 0
        return capsys.readouterr().out

    def error(*arguments):
        with pytest.raises(EvxError) as raised:
            run(*arguments)
        return raised.value

    run.json, run.error = lambda *arguments: json.loads(run(*arguments, "--json")), error
    run.report = lambda folder, *more: run.json("show", "--record", folder, *more)["reports"][0]
    return run
