"""Everything that needs no agent, against a running Gitea, `tea` and `gitea-mcp`."""

import json

import pytest

from tests.support.gitea import running_gitea
from tests.support.user import write_files


@pytest.fixture(scope="module")
def server():
    with running_gitea() as running:
        yield running


@pytest.fixture
def gitea(server, user):
    server.equip(user)
    return server


def test_its_own_swagger_gives_twelve_qualified_tasks(gitea, user):
    assert user.json("pack", "ingest", "--openapi", f"{gitea.url}/swagger.v1.json")["operationCount"] == 467
    made = user.json("pack", "generate", "--from", "results/ingest.json", "--deterministic")
    assert ({task["difficulty"] for task in made["tasks"]}, made["variables"]) == (
        {"L1", "L2", "L3", "L4"},
        ["GITEA_TOKEN"],
    )
    user.json("pack", "review", "--pack", made["output"], "--approve")
    found = user.json("pack", "qualify", "--pack", made["output"])
    assert [each["status"] for each in found["tasks"]] == ["qualified"] * 12
    assert gitea.every("/orgs") == gitea.every("/user/repos") == []


def test_inspect_reports_on_each_surface(gitea, user):
    plans = {
        "api": {
            "url": "${GITEA_URL}/api/v1",
            "headers": {"Authorization": "token ${GITEA_TOKEN}"},
            "probes": [
                {"path": "/user"},
                {"path": "/repos/evx/none", "expect": 404},
                {"path": "/version", "method": "HEAD"},
            ],
        },
        "cli": {"argv": ["tea"], "probes": [{"args": ["--help"]}, {"args": ["--no-such-flag"], "expect": 1}]},
        "mcp": {"argv": ["./server.sh"], "env": ["GITEA_URL", "GITEA_TOKEN"]},
    }
    write_files(user.folder, {"server.sh": "#!/bin/sh\nFASTMCP_CHECK_FOR_UPDATES=off exec gitea-mcp"})
    (user.folder / "server.sh").chmod(0o700)
    reports = {}
    for kind, plan in plans.items():
        write_files(user.folder, {"plan.json": json.dumps({"name": "Gitea", "kind": kind, **plan})})
        reports[kind] = user.json("inspect", "plan.json", "--output", f"{kind}.json")["report"]
    assert {report["status"] for report in reports.values()} == {"complete"}
    assert [each["status"] for each in reports["api"]["observations"]] == [200, 404, 405]
    assert {each["rule"] for each in reports["cli"]["findings"]} == {"escape-codes"}
    assert (len(reports["mcp"]["tools"]), sum(tool["writes"] for tool in reports["mcp"]["tools"])) == (21, 9)
    assert gitea.token not in json.dumps(reports)


def test_the_help_of_tea(gitea, user):
    found = user.json("smells", "--cli", "tea")
    assert (found["endpointsAnalyzed"], found["gaps"]) == (105, [])
    evidence = {each["place"]: each["evidence"] for each in found["findings"]}
    assert evidence["command tea issues create"] == "Not described: --title, --description."
