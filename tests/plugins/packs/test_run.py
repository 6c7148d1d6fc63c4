"""`evx pack run` and `exec-plan --invoke`, with scripted agents on the demo product and on a mock."""

import hashlib
import json
import signal
import sys

import pytest

from evx.core.plan import Arm
from evx.plugins.packs.api import run_cell, verify_generated_pack
from evx.plugins.testing import Mcp, Say
from tests.support import servers
from tests.support.shop import CREATE, TOKEN
from tests.support.user import wait_until

DEMO = ("--harness", "demo", "--scripted", "--sandbox", "local", "--skip-review")
MAKE = """\
name=$(grep -o 'Probe gen-[a-z0-9-]*')
curl -s -H "Authorization: Bearer $SHOP_TOKEN" -d "{\\"name\\": \\"$name\\"}" %s/items
"""


def run(user, pack, *flags):
    done = user.run("pack", "run", "--pack", pack, "-o", "out", "--json", *flags)
    assert done.stdout, done.stderr
    return done.returncode, json.loads(done.stdout)


def script(desk, text=""):
    (desk.user.folder / "agent.sh").write_text(MAKE % desk.shop.url + text)
    return "--agent-command", "sh agent.sh", "--scripted", "--skip-review", "--sandbox", "local"


def test_the_demo_shows_the_surface_matrix(user):
    result = user.json("demo", "--output", "demo")["pack"]

    assert {cell["surface"]: cell["tasks_passed"] for cell in result["cells"]} == {
        "api": 3,
        "cli": 2,
        "sdk": 3,
        "mcp": 2,
    }
    assert [gap["target"] for gap in result["gaps"]] == [
        "No tool makes a notebook",
        "evx.targets.demo.sdk create_note fails",
    ]
    assert result["scripted"] and "SCRIPTED" in (user.folder / result["html"]).read_text()


def test_a_trial_gets_only_its_own_surface(user, notes):
    agent = "echo own=${NOTES_TOKEN:+set} reader=$NOTES_READER; notes add x 2>&1; notes-mcp 2>&1 </dev/null; true"
    notes.write_text(notes.read_text().replace("{env: NOTES_TOKEN}", "{env: NOTES_TOKEN, verify_env: NOTES_READER}"))
    user.env["NOTES_READER"] = user.env["NOTES_TOKEN"]

    run(user, notes, "--agent-command", f"sh -c '{agent}'", *DEMO[2:], "--surface", "api,cli", "--task", "add-note")

    api, cli = (
        each["answer"] for each in json.loads((user.folder / "out/generated-eval.snapshot.json").read_text())["runs"]
    )
    assert api.startswith("own=set reader=\nnotes is not available in this trial")
    assert cli.startswith("own= reader=\n") and "notes is not" not in cli and "notes-mcp is not available" in cli


def test_an_mcp_server_that_does_not_start_is_named_and_not_scored(user, notes):
    notes.with_name("notes-mcp").write_text("#!/bin/sh\necho no licence >&2; exit 3\n")

    status, result = run(user, notes, *DEMO, "--surface", "api,mcp", "--task", "add-note", "--min-pass-rate", 0)

    [blocked] = result["blocked"]
    assert blocked["blocked"] == "health-check-failed" and "./notes-mcp did not start: no licence" in blocked["reason"]
    assert (status, [trial["surface"] for trial in result["trials"]]) == (1, ["api"])


def test_an_mcp_server_that_fails_only_in_a_trial_is_errored_though_the_agent_says_nothing(user, notes, model):
    server = notes.with_name("notes-mcp")
    server.write_text(server.read_text().replace("\n", '\ncase "$PWD" in */workspace) exit 3;; esac\n', 1))
    user.install("opencode")
    agent = ("--harness", "opencode", "--model", "m1", "--model-url", model.url)

    _, result = run(user, notes, *agent, *DEMO[2:], "--surface", "mcp", "--task", "add-note", "--invoke-retries", 0)

    assert result["counts"]["errored"] == 1 and "did not start" in result["trials"][0]["reason"]


def test_mcp_over_http(user, notes, model, bubblewrap):
    port = servers.free_port()
    code = f"from evx.targets.demo.mcp_server import server; server.run('streamable-http', port={port})"
    notes.write_text(notes.read_text().replace("./notes-mcp", f'"http://127.0.0.1:{port}/mcp", transport: http'))
    model.script = lambda request: (
        Say("Done")
        if request.results
        else Mcp("notes", "create_note", {"title": request.text.split('titled "')[1].split('"')[0]})
    )
    user.install("codex")
    agent = ("--harness", "codex", "--model", "gpt-5.5", "--model-url", model.url, "--scripted", "--skip-review")

    with servers.serving([sys.executable, "-c", code], user.folder, user.env, lambda: servers.listens(port)):
        status, result = run(user, notes, *agent, "--surface", "mcp", "--task", "add-note")

    assert (status, result["trials"][0]["surfaceEvidence"]) == (0, "observed")


def test_a_killed_run_is_finished_by_the_same_command_and_leaves_nothing(desk, shop):
    gate = desk.user.folder / "go"
    wait = f"[ -e {gate} ] || [ ! -e {gate}.first ] || exec sleep 600; touch {gate}.first"
    desk.save(cleanup=[{"each": {"path": "/items"}, "method": "DELETE", "path": "/items/{item.id}"}])
    flags = (*script(desk, wait), "--attempts", 3, "--concurrency", 1)
    first = desk.user.start("pack", "run", "--pack", desk.path, "-o", "out", *flags)
    wait_until(lambda: len(shop.items) == 2)
    first.send_signal(signal.SIGKILL)
    first.communicate()
    gate.touch()
    assert "attempts" in desk.refused("run", "-o", "out", *flags, "--attempts", 2)["message"]

    status, result = run(desk.user, desk.path, *flags)

    assert (status, result["counts"]["passed"], len(result["cleanup"]), shop.items) == (0, 3, 4, {})


def test_work_that_could_not_be_read_back_is_kept_for_a_regrade(desk, shop):
    desk.run("review", "--approve")
    shop.intercept = lambda seen: seen.method == "GET" and (503, {})

    status, result = run(desk.user, desk.path, *script(desk))

    assert (status, result["counts"]["errored"], len(shop.items)) == (1, 1, 1)
    shop.intercept = lambda seen: None
    assert desk.user.json("regrade", "out")["counts"]["passed"] == 1
    assert desk.run("reset", "--run-dir", "out")[0] == 0 and shop.items == {}
    assert desk.user.json("regrade", "out")["counts"]["errored"] == 1


def test_invoked_results_are_verified_again_and_a_crash_stays_a_failure(desk, shop):
    desk.save(surfaces={"mcp": {"server": "shop-mcp"}})
    desk.run("exec-plan", "--invoke", *script(desk, "echo $SHOP_TOKEN"), "--surface", "all")
    desk.run("exec-plan", "--invoke", *script(desk, "exit 4"), "--profile", "low")

    status, result = desk.verify("--min-pass-rate", 0.5)

    assert (status, [trial["verdict"] for trial in result["trials"]]) == (0, ["failed", "passed"])
    assert [cell["blocked"] for cell in result["blocked"]] == ["unsupported-surface"]
    assert all(TOKEN not in path.read_text() for path in desk.results.glob("*.*"))
    shop.items["it_1"]["name"] += "!"
    assert desk.verify()[1]["counts"]["passed"] == 0
    desk.run("exec-plan", "--skip-review", "--reclaim")
    assert shop.items == {}


def test_a_missing_agent_blocks_its_cells(desk):
    status, result = desk.run("exec-plan", "--invoke", "--skip-review", "--harness", "codex")

    assert (status, result["blocked"][0]["blocked"]) == (1, "missing-harness")
    assert json.loads((desk.results / "run-api-codex-medium-blocked.normalized.json").read_text())["pass_at_1"] == 0


@pytest.fixture
def cell(desk, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", TOKEN)
    monkeypatch.setenv("HOME", str(desk.user.home))
    monkeypatch.delenv("XDG_STATE_HOME", raising=False)
    desk.save(tasks=[CREATE], standard_set_version="v7")
    return {
        "schema": "ax.evaluation-cell/v1",
        **dict.fromkeys(("cell_id", "batch_id", "evaluation_set_id", "evaluation_set_version", "target_id"), "c1"),
        "pack": {"path": "shop.yaml", "content_hash": hashlib.sha256(desk.path.read_bytes()).hexdigest()},
        "surface": "api",
        "harness": {"id": "command", "profile": "own", "model": "scripted", "effort": "low"},
        "trial": 1,
        "source_commit_sha": "a" * 40,
        "required_credentials": ["SHOP_TOKEN"],
        "run_context": {
            "cwd": str(desk.user.folder),
            "artifact_dir": "cell",
            "invoke_timeout_ms": 60_000,
            "first_action_timeout_ms": 0,
            "invoke_retries": 0,
        },
    }


def test_a_controller_runs_one_approved_cell(desk, shop, cell):
    agent = Arm(id="", harness="", argv=("sh", "-c", MAKE % shop.url), scripted=True)
    assert "not been reviewed" in run_cell(cell, agent=agent)["error"]["message"]
    desk.run("review", "--approve")
    assert run_cell(cell | {"required_credentials": ["SHOP_UNSET"]}, agent=agent)["blocked"] == "missing-credential"
    assert run_cell(cell | {"pack": cell["pack"] | {"content_hash": "0" * 64}}, agent=agent)["status"] == "blocked"

    record = run_cell(cell, agent=agent)

    assert (record["schema"], record["status"], record["error"]) == ("ax.normalized-cell-record/v1", "completed", None)
    assert (record["pass_at_1"], record["standard_set_version"], record["task_results"][0]["success"]) == (
        1,
        "v7",
        True,
    )
    assert shop.items["it_1"]["name"] == f"Probe {record['execution_namespace']}"
    results = desk.user.folder / "cell" / record["artifacts"]["results"]
    assert verify_generated_pack(desk.path, [results]).gate.passed


def test_nothing_starts_past_the_budget_and_the_gate_stays_shut(user, notes, model):
    user.install("codex")
    agent = ("--harness", "codex", "--model", "m1", "--model-url", model.url, *DEMO[2:], "--surface", "api")
    flags = (*agent, "--budget", 0.5, "--concurrency", 1, "--min-pass-rate", 0)

    refusal = user.run("pack", "run", "--pack", notes, "-o", "out", *flags)
    status, result = run(user, notes, *flags, "--price", "m1=0,50000")

    assert "price_unknown" in refusal.stderr
    assert (status, len(model.requests), result["counts"]["skipped"]) == (1, 1, 2)
