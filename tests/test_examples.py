"""A wheel of evx in an environment of its own, with the example packages installed beside it."""

import ast
import importlib
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from evx.plugins.demo.surfaces import notes
from evx.plugins.testing import Say, Shell
from tests.support import tools
from tests.support.study import ANSWER_VERIFIER, Study, verdicts
from tests.support.user import BIN, write_files

ROOT = Path(__file__).parents[1]
EXAMPLES = sorted((ROOT / "examples").iterdir())
QWEN = "@qwen-code/qwen-code@0.15.10"


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The environment's `bin` folder."""
    folder = tmp_path_factory.mktemp("wheel")

    def uv(*arguments):
        subprocess.run([BIN / "uv", "-q", *arguments], cwd=folder, env=tools.INSTALL_ENV, check=True)

    uv("build", "--python", sys.executable, "--out-dir", ".", ROOT)  # The sdist, and from it the wheel.
    uv("venv", "--python", sys.executable, "env")
    uv("pip", "install", "--python", "env", *folder.glob("*.whl"), *EXAMPLES)
    return folder / "env/bin"


@pytest.fixture
def user(user, installed):
    install = ["npm", "install", "--prefix", ".", "--no-audit", "--no-fund", QWEN]
    qwen = tools.cached(f"qwen-{QWEN.rpartition('@')[2]}", install, path=[tools.node()])
    user.bin = installed
    user.env["PATH"] = f"{installed}:{qwen}/node_modules/.bin:{tools.node()}:/usr/bin:/bin"
    return user


def test_the_wheel_runs_the_demo_and_all_its_plugins_load(user, installed):
    user.env["PATH"] = ""

    assert user.json("demo")["comparison"]["status"] == "improved"
    assert [plugin for plugin in user.json("plugins")["plugins"] if plugin["problem"]] == []
    assert "src/evx_mine/pack.yaml" in user.json("plugins", "new", "target", "mine")["files"]
    assert user.error(*Study(user).arguments(), "--executor", "dask")["code"] == "extra_missing"
    assert not list(installed.parent.glob("lib/*/site-packages/core"))


def test_their_own_tests_pass(user):
    argv = [user.bin / "pytest", "-q", "-p", "no:cacheprovider", "-c", "/dev/null", "--basetemp", "kits", *EXAMPLES]
    done = subprocess.run(argv, cwd=user.folder, env=user.env, capture_output=True, text=True)

    assert done.returncode == 0 and "skipped" not in done.stdout, done.stdout


def test_qwen_runs_an_experiment_and_the_command_reads_it(user, study, model, vendor):
    model.script = lambda request: Say("42" if "The answer is 42." in request.text else "41")
    study.write({"candidate/QWEN.md": "The answer is 42."})
    study.verifier(ANSWER_VERIFIER)

    result = study.run(agent={"harness": "qwen", "model": "m1", "baseUrl": model.url, "scripted": True})

    assert (verdicts(result, "baseline"), verdicts(result, "candidate")) == ({"failed"}, {"passed"})
    assert result["versions"]["agent qwen"] == ["0.15.10"]
    listed = user.json("slowest", study.output, "--count", 2)["trials"]
    assert [each["seconds"] for each in listed] == sorted(each["seconds"] for each in result["trials"])[:1:-1]


def test_qwen_runs_the_shipped_pack_confined(user, model, bubblewrap):
    def script(request):
        if request.results:
            return Say("Done.")
        id, title = re.search(r'the id "(\d+)" the title "([^"]+)"', request.text).groups()
        call = 'curl -s -X PATCH -H "Authorization: Bearer $NOTES_TOKEN"'
        return Shell(f"{call} -d '{json.dumps({'title': title})}' $NOTES_URL/notes/{id}")

    model.script = script
    with notes(user.folder / "product") as env:
        user.env |= env
        user.json("pack", "review", "--pack", "notes", "--approve")
        agent = ("--harness", "qwen", "--model", "m1", "--model-url", model.url, "--scripted", "--output", "run")

        [trial] = user.json("pack", "run", "--pack", "notes", *agent)["trials"]

    assert trial["verdict"] == "passed"


def test_qwen_runs_a_suite_of_two_turns(user, model):
    model.script = lambda request: Say("Lisbon" if "I live in Lisbon." in request.text else "No idea.")
    agent = f'Agent("qwen", base_url="{model.url}", scripted=True)'
    files = {
        "evals/memory.eval.py": 'def test(t):\n t.send("I live in Lisbon.")\n t.send("Where?").said("Lisbon")\n',
        "experiments/q.py": "from evx.plugins.suites import Agent, Experiment\n"
        f'experiment = Experiment(agent={agent}, model="m1")\n',
    }
    write_files(user.folder, files)

    done = user.run("suite", "run")

    assert done.returncode == 0 and "Where?" in model.requests[-1].text, done.stdout + done.stderr


def test_examples_and_scaffolds_are_short_and_use_only_documented_names():
    rows = re.findall(r"(?m)^\| `(evx\.[\w.]+)` \| (`.*) \|$", (ROOT / "docs/plugins.md").read_text())
    public = {(module, name) for module, names in rows for name in re.findall(r"`(\w+)`", names)}
    for folder in (*EXAMPLES, *(ROOT / "plugins/diagnostics/templates").iterdir()):
        sources = [path.read_text() for path in folder.rglob("*.py")]
        assert sum(source.count("\n") for source in sources) < 150, folder
        for node in (node for source in sources for node in ast.walk(ast.parse(source))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("evx."):
                assert {(node.module, each.name) for each in node.names} <= public, folder
    assert all(hasattr(importlib.import_module(module), name) for module, name in public)
    assert {name for module, name in public if module == "evx.core"} == set(
        importlib.import_module("evx.core.api").__all__
    )
