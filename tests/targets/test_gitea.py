"""The Gitea pack on a real Gitea, by real agent CLIs on a scripted model, confined.

tests/benchmarks/gitea_matrix.py runs every agent, task and script; this runs a sample.
"""

import pytest

from tests.support.gitea import OWNER, running_gitea
from tests.support.gitea_scripts import misjudged, run_matrix


@pytest.fixture(scope="module")
def server():
    with running_gitea() as gitea:
        gitea.api.post("/user/repos", json={"name": "r-gen-api-earlier", "auto_init": True}).raise_for_status()
        gitea.api.post(f"/repos/{OWNER}/r-gen-api-earlier/issues", json={"title": "Keep me"}).raise_for_status()
        yield gitea


@pytest.fixture
def gitea(server, user, bubblewrap):
    """Afterwards, Gitea must hold what it held before and nothing else."""

    def holdings():
        return [(each["id"], each["open_issues_count"]) for each in server.every("/user/repos")]

    before = holdings()
    server.equip(user)
    yield server
    for run in user.folder.glob("*/run.json"):
        assert len(holdings()) > len(before)
        assert user.json("pack", "reset", "--pack", "gitea", "--run-dir", run.parent)["ok"]
    assert holdings() == before


def test_every_task_qualifies(user, gitea):
    user.json("pack", "review", "--pack", "gitea", "--approve")

    assert [task["status"] for task in user.json("pack", "qualify", "--pack", "gitea")["tasks"]] == ["qualified"] * 12


def test_right_scripts_pass_and_the_report_shows_giteas_gaps(user, gitea, model):
    result = run_matrix(
        user, gitea, model, "right", ["codex", "pi"], "--task", "open-issue", "--task", "create-repository"
    )

    assert misjudged(gitea, "right", result) == [] and result["counts"]["passed"] == 13
    assert [(cell["harness"], cell["blocked"]) for cell in result["blocked"]] == [("pi", "unsupported-surface")]
    page = (user.folder / result["html"]).read_text()
    assert "No MCP tool makes a repo" in page and "frozenset" in page and gitea.token not in page
    [report] = user.json("show", "--record", "right")["reports"]
    places = {each["locator"]: (each["column"], each["task"]) for each in report["trials"]}
    default, missing = report["advice"][:2]
    assert [(each["target"], [places[id] for id in each["trials"]]) for each in (default, missing)] == [
        ("gitea create_issue fails on its defaults", [("sdk", "open-issue")] * 2),
        ("No MCP tool makes a repo", [("mcp", "create-repository")]),
    ]
    assert "assignees=[]" in default["fix"] and report["findingsTotal"] > 100


@pytest.mark.parametrize(
    ("kind", "harness", "surfaces", "task"),
    [
        ("right", "claude", "all", "open-then-rename"),
        ("right", "opencode", "cli,mcp", "label-new-issue"),
        ("claims", "pi", "api,cli", "settle-a-report"),
        ("wrong", "codex", "cli,sdk", "open-then-close"),
        ("strays", "claude", "all", "comment-on-new-issue"),
    ],
)
def test_each_verdict_is_the_true_one(user, gitea, model, kind, harness, surfaces, task):
    result = run_matrix(user, gitea, model, kind, [harness], "--surface", surfaces, "--task", task)

    assert misjudged(gitea, kind, result) == [] and len(result["trials"]) == (4 if surfaces == "all" else 2)
