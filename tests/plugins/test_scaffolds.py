"""`evx plugins new`: each package is built and installed, passes its own tests, and joins a run."""

import subprocess
import sys

import pytest

from evx.core import registry
from tests.support import tools
from tests.support.inside import Insider
from tests.support.study import Study, verdicts
from tests.support.user import BIN, User, write_files


def test_a_new_plugin_of_each_kind_works_as_written(tmp_path):
    tools.program("wget")
    author = Insider(tmp_path)
    folders = [author.json("plugins", "new", kind, f"my-{kind}")["folder"] for kind in registry.KINDS]
    install = [BIN / "uv", "pip", "install", "-q", "--python", sys.executable, "--no-deps", "--target", "site"]
    subprocess.run([*install, *(f"./{each}" for each in folders)], cwd=tmp_path, env=tools.INSTALL_ENV, check=True)
    (tmp_path / "user").mkdir()
    study = Study(user := User(tmp_path / "user"))
    user.env["PYTHONPATH"] = str(tmp_path / "site")

    argv = [sys.executable, "-m", "pytest", "-q", "-c", "/dev/null", "-p", "no:cacheprovider", "--basetemp", "kits"]
    done = subprocess.run([*argv, *folders], cwd=tmp_path, env=user.env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout

    verifier = {"plugin": "my-verifier", "options": {"file": "hint.txt", "txt": "42"}}
    assert "verifier.options.txt is not a known key" in study.refused(verifier=verifier)["message"]
    verifier["options"] = {"file": "hint.txt", "text": "42"}
    user.env["EVX_EXECUTOR"] = "my-executor"
    result = study.run(agent={"harness": "my-harness"}, verifier=verifier, execution={"kind": "my-sandbox"})
    assert (verdicts(result, "baseline"), verdicts(result, "candidate")) == ({"failed"}, {"passed"})
    assert result["versions"]["plugin harness:my-harness"] == ["evx-my-harness 0.1.0"]
    assert len((study.output / "my-listener.log").read_text().splitlines()) == 4


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (("harnes", "mine"), "usage", 'Did you mean "harness"?'),
        (("harness", "../Mine"), "usage", "small letters"),
        (("harness", "codex"), "plugin_duplicate", "evals-ax"),
        (("job", "demo"), "plugin_duplicate", 'command "demo"'),
        (("harness", "taken"), "output_exists", "evx-taken"),
    ],
)
def test_bad_input_writes_nothing(tmp_path, arguments, code, words):
    write_files(tmp_path, {"evx-taken/notes.txt": "mine"})

    error = Insider(tmp_path).error("plugins", "new", *arguments)

    assert error["code"] == code and words in error["message"]
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == ["notes.txt"]
