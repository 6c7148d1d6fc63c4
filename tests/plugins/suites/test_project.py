"""Finding evals and experiments, and refusing what is wrong before any spend."""

import json
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evx.core.errors import EvxError
from evx.plugins.suites import cases
from evx.plugins.suites.identity import Identities
from evx.plugins.suites.pairs import Options
from evx.plugins.suites.project import Project
from evx.plugins.suites.selection import select
from evx.plugins.suites.sources import Sources
from tests.plugins.suites.support import Stream, saying
from tests.support.user import write_files


def test_init_makes_a_project_whose_example_passes_and_refreshes_only_its_own_block(user):
    write_files(
        user.folder, {"CLAUDE.md": "Mine.\r\n<!-- evx suite: begin -->\r\nold\r\n<!-- evx suite: end -->\r\nAlso."}
    )
    assert user.json("suite", "init")["created"] == ["evals/", "experiments/", "evx.config.py"]
    notes = (user.folder / "CLAUDE.md").read_bytes()
    assert notes.startswith(b"Mine.\r\n") and notes.endswith(b"-->\r\nAlso.") and b"\nold" not in notes
    assert b"evx suite run" in notes and not [*(user.folder / "evals").iterdir()]

    assert user.json("suite", "init", "--example")["updated"] == []
    done = Stream(user.start("suite", "run", "example", "--json"))
    assert (done.code, done.verdicts, done.start["scripted"]) == (0, {"example": "passed"}, True)
    assert (user.folder / ".evx/.gitignore").read_text() == "*\n"


def test_list_and_experiments_give_ids_from_paths_and_run_nothing(suite, user):
    suite.write(
        {
            "evals/a/b.eval.py": "print('noise')\ndef test(t): ...\n@evaluation(tags=['slow'])\ndef test_more(t): ...",
            "evals/c/eval.py": "@evaluation(cases=[1, 2])\ndef test(t, case): ...",
            "evals/c/workspace/test_app.py": "raise SystemExit\ndef test_app(): ...",
            "evals/d.eval.py": "@evaluation(cases='d.jsonl', ids='name')\ndef test(t, case): ...",
            "evals/d.jsonl": '\ufeff{"name": "x"}\r\n\r\n',
            "experiments/manifest/verify.py": "raise SystemExit",
        }
    )
    suite.experiment(
        "ci/fast", "evals=lambda each: 'slow' not in each.tags, model='m', labels={'team': 'a'}, attempts=2"
    )
    suite.experiment("show")

    assert [each["evalId"] for each in user.json("suite", "list")["evals"]] == [
        "a/b",
        "a/b/more",
        "c/0000",
        "c/0001",
        "d/x",
    ]
    listed = user.json("suite", "experiments", "ci")
    assert listed["format"] == "niceeval.experiments"
    assert listed["experiments"] == [
        {
            "experimentId": "ci/fast",
            "description": "",
            "agent": "function",
            "scripted": False,
            "model": "m",
            "attempts": 2,
        }
        | {"selectedEvalCount": 4, "selectedEvalIds": ["a/b", "c/0000", "c/0001", "d/x"], "labels": {"team": "a"}}
    ]
    assert list(suite.dry("show", "a/b/", "evals/c")) == ["a/b/more", "c/0000", "c/0001"]
    assert "evx view" in user.error("suite", "run", "view")["message"]
    assert not (suite.folder / ".evx").exists()


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["run", "e", "--atempts", "2"], "--attempts"),
        (["run", "e", "--model=m"], "experiments/"),
        (["run", "e", "--timeout", "soon"], "30s"),
        (["exp", "list"], "experiments"),
        (["run", "e"], "evals/broken.eval.py:3: ZeroDivisionError"),
    ],
)
def test_the_command_refuses_before_any_spend(suite, user, arguments, said):
    suite.write({"evals/a.eval.py": saying("a"), "evals/broken.eval.py": "x = 1\nx / 0"})
    suite.experiment("e")
    assert said in user.error("suite", *arguments)["message"]
    assert suite.calls() == [] and not (suite.folder / ".evx").exists()


def evaluating(options):
    return {"evals/a.eval.py": f"@evaluation({options})\ndef test(t{', case' * ('cases' in options)}): ..."}


def experimenting(options):
    return {"experiments/e.py": f"experiment = Experiment({options})"}


GROUP = "group = Group(on_unavailable='stop-group')"
REFUSED = [
    ({"evals/a.eval.py": "def test(t):\n  x = ("}, "evals/a.eval.py:3: SyntaxError"),
    ({"evals/a.eval.py": "import helper", "helper.py": "\n\nboom"}, "helper.py:3: NameError"),
    ({"evals/a.eval.py": "raise SystemExit(0)"}, "a.eval.py:2: SystemExit"),
    ({"evals/a.eval.py": "def test(t): assert (0, 'why')"}, "a.eval.py:2: SyntaxError: this assert is given a tuple"),
    ({"evals/a.eval.py": "def tset(t): ..."}, "no function named `test`"),
    ({"evals/a.eval.py": "def test(t): yield"}, "would never run"),
    ({"evals/a.eval.py": "def test(t): ...\ndef test(t): ..."}, "defines test twice"),
    ({"evals/a.eval.py": "def test(t): ...\nclass TestIt:\n  def test_a(self, t): ..."}, "methods of TestIt"),
    ({"evals/a.eval.py": "import functools\n@functools.cache\ndef test(t): ..."}, "does not return a function"),
    ({"evals/a.eval.py": "import pytest\n@pytest.mark.parametrize('t', [1])\ndef test(t): ..."}, "cases=..."),
    ({"evals/a.eval.py": "def test(): ..."}, "must take (t)"),
    ({"evals/a.eval.py": "from evx.plugins.suites import contain"}, 'Did you mean "contains"?'),
    ({"evals/b.py": "def test(t): ..."}, "Name it b.eval.py"),
    ({"evals/a/eval.py": "def test(t): ..."}, 'the id "a" is also'),
    (evaluating("tag='x'"), 'Did you mean "tags"?'),
    (evaluating("cases=[]"), "has 0 cases"),
    (evaluating("cases='gone.csv'"), "gone.csv"),
    (evaluating("cases=[{'id': 1}] * 2, ids='id'"), 'the id "a/1" is also'),
    (evaluating("workspace='gone'"), "evals/gone does not exist"),
    (
        evaluating("sandbox=local_sandbox()") | experimenting("agent=str, sandbox=e2b_sandbox('t')"),
        "both name a sandbox",
    ),
    (evaluating("sandbox=Layer(setup=shell('x'))") | {"evals/eval_group.py": GROUP}, "may only `prepare`"),
    (evaluating("plugins=[Plugin('p', scope='experiment')]"), "whose scope is experiment"),
    (experimenting("agent=str, sandbox_reuse=True") | {"evals/eval_group.py": GROUP}, "cannot be combined"),
    ({"evals/eval_group.py": "group = Group()"}, "on_unavailable"),
    (experimenting("agent='cladue'"), 'Did you mean "claude"?'),
    (experimenting("agent=str, attempts=0"), "e.py:2: ValueError: attempts must be a whole number from 1"),
    (experimenting("agent=str, evals=['weathre']"), 'Did you mean "weather"?'),
    (experimenting("agent=str, setup='make'"), "A step is shell"),
    (experimenting("agent=Agent('pi', mcp={'s': Mcp(['x'])}), model='a/b'"), "cannot attach MCP"),
    (experimenting("agent=Agent('codex', settings={'API_KEY': 'x'})"), "looks like a credential"),
    (experimenting("agent=str, sandbox=docker_image_sandbox('me:pw@x')"), "the name or id of an image"),
    ({"experiments/e.py": "exp = Experiment(agent=str)"}, "`experiment = Experiment(...)`"),
    (("weather", (), ()), "evx suite run e weather"),
    (("ee", (), ()), 'Did you mean "e"?'),
    (("e", ("a", "wether"), ()), 'Did you mean "weather"?'),
    (("e", (), ("smok",)), 'Did you mean "smoke"?'),
    (("e", ("a",), ("smoke",)), "matches the selection"),
]


@pytest.mark.parametrize(("fault", "said"), REFUSED, ids=[said for _, said in REFUSED])
def test_a_fault_is_named(suite, fault, said):
    suite.write({"evals/a.eval.py": saying("a"), "evals/weather.eval.py": saying("a", options="tags='smoke'")})
    suite.experiment("e")
    suite.write(fault if isinstance(fault, dict) else {})
    with pytest.raises(EvxError) as raised:
        project = Project(suite.folder)
        for pair in select(project, *(fault if isinstance(fault, tuple) else ("e", (), ())), Options()):
            Identities(project).of(pair)
    next(each for each in sys.meta_path if isinstance(each, Sources)).uninstall()
    assert said in f"{raised.value} {raised.value.fix}"


CELLS = st.text('ab1 ,;\t|"\né', min_size=1).filter(lambda text: text == text.strip())


@given(
    rows=st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=4),
    separator=st.sampled_from(",;\t|"),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    lead=st.sampled_from(["", "\n", "sep=,\n"]),
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path_factory, rows, separator, newline, encoding, lead):
    lines = [separator.join('"' + cell.replace('"', '""') + '"' for cell in row) for row in [(" Ask", "WANT"), *rows]]
    text = lead.replace(",", separator) + f"\n{separator}\n".join(lines) + "\n\n"
    path = tmp_path_factory.getbasetemp() / "rows.CSV"
    path.write_bytes(text.replace("\n", newline).encode(encoding))
    assert json.dumps(cases._rows(path)) == json.dumps([{"ask": ask, "want": want} for ask, want in rows])
