"""Evals under plain pytest."""

import subprocess
import sys
from xml.etree import ElementTree

from tests.plugins.suites.support import saying
from tests.support.user import write_files


def pytest_in(user, *arguments):
    argv = [sys.executable, "-m", "pytest", "-W", "error::pytest.PytestUnknownMarkWarning", *arguments]
    return subprocess.run(argv, cwd=user.folder, env=user.env, capture_output=True, text=True)


def test_evals_are_selected_reported_and_carried(suite, user):
    suite.write(
        {
            "evals/good.eval.py": saying("yes", options="tags=['smoke-test']"),
            "evals/bad.eval.py": saying("no", "yes"),
            "evals/odd.eval.py": "def test_empty(t): ...\ndef test_later(t): t.skip('not yet')",
            "evals/workspace/test_app.py": "def test_app(): assert False",
            "test_unit.py": "def test_unit(): pass",
        }
    )
    suite.experiment("e")
    suite.experiment("other")

    first = pytest_in(user, "evals/good.eval.py", "evals/bad.eval.py", "-m", "smoke_test", "-k", "not other")
    assert (first.returncode, suite.calls()) == (0, ["yes"]), first.stdout
    whole = pytest_in(user, "--evx-experiment", "e", "--junitxml", "report.xml")

    assert "1 failed, 2 passed, 1 skipped, 1 error" in whole.stdout and suite.calls() == ["no"]
    assert "evals/bad.eval.py:4: the reply contains 'yes': received 'no'" in whole.stdout
    report = ElementTree.parse(user.folder / "report.xml")
    assert report.find(".//testcase[@name='good[e]']//property[@name='carried']").get("value") == "1"


def test_a_project_without_evals_loads_next_to_nothing(user):
    check = "import sys\ndef test(): print('LOADED', sorted(name for name in sys.modules if name.startswith('evx')))"
    write_files(user.folder, {"test_plain.py": check})
    light = ["evx", "evx.plugins", *(f"evx.plugins.suites{name}" for name in ("", ".layout", ".pytest_plugin"))]
    assert f"LOADED {light}" in pytest_in(user, "-s").stdout
