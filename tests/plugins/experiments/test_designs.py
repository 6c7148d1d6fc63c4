"""Sequential designs, many tasks, variants that differ in their agent, budgets and plans."""

import sys

import pytest

from evx.plugins.testing import Mcp, Say, Shell
from tests.support.study import ANSWER_VERIFIER, VERIFIER, verdicts
from tests.support.user import wait_until


def started(result):
    return [trial for trial in result["trials"] if trial["verdict"] != "skipped"]


def test_a_sequential_design_stops_when_it_knows_and_stays_stopped(study, user):
    result = study.run(design="sequential", repetitions=500)

    comparison = result["comparison"]
    assert (comparison["status"], comparison["pairs"], comparison["stoppedEarly"]) == ("improved", 8, True)
    assert comparison["interval"][0] > 0 and "hoeffding" in comparison["descriptive"] and comparison["hoeffding"]
    assert len(result["trials"]) == 1000 and 16 <= len(started(result)) < 100
    journal = (study.output / "journal.jsonl").read_bytes()
    assert user.json("resume", study.output)["comparison"] == comparison
    assert (study.output / "journal.jsonl").read_bytes() == journal
    assert user.json("experiment", "validate", study.output)["valid"]


def test_it_stops_for_no_difference_only_with_a_margin(study, user):
    study.agent("echo 42 > answer.txt")

    done = user.run(*study.arguments(design="sequential", repetitions=60, margin=0.2))

    comparison = study.result()["comparison"]
    assert (comparison["status"], comparison["withinMargin"], comparison["stoppedEarly"]) == (
        "inconclusive",
        True,
        True,
    )
    assert "NO DIFFERENCE beyond the margin of 20 points" in done.stderr
    study.output = user.folder / "second"
    assert study.run(margin=None)["comparison"]["pairs"] == 60


def test_quick_trials_and_a_resume_do_not_jump_the_queue(study, user):
    """The first baseline hangs, and every later pair favours the candidate."""
    slow, calls = user.folder / "slow", user.folder / "calls"
    study.agent(
        f"echo >> {calls}; grep -q 41 hint.txt && mkdir {slow} 2> /dev/null && sleep 600; cp hint.txt answer.txt"
    )
    process = user.start(*study.arguments(design="sequential", repetitions=15, limits={"concurrency": 3}))
    wait_until(lambda: calls.exists() and len(calls.read_text()) == 30)
    process.terminate()
    process.communicate()
    assert study.result()["comparison"]["status"] == "incomplete"

    assert user.json("resume", study.output)["comparison"]["pairs"] == 8


def test_an_errored_trial_halts_the_spending_until_it_is_mended(study, user):
    study.verifier(f'grep -q 41 "$EVX_WORKSPACE/hint.txt" && exit 1; {VERIFIER}')
    first = study.run(design="sequential", repetitions=100, limits={"concurrency": 1})
    assert first["comparison"]["status"] == "incomplete" and len(started(first)) == 1
    study.verifier(VERIFIER)

    last = user.json("resume", user.json("regrade", study.output)["output"], "--retry-errored")

    assert (last["comparison"]["status"], len(started(last))) == ("improved", 16)


def test_a_fixed_design_decides_by_hoeffding_unless_it_declares_betting(study, user):
    default = study.run(repetitions=7)["comparison"]
    study.output = user.folder / "second"
    declared = study.run(interval="betting")["comparison"]

    assert (default["status"], default["interval"]) == ("inconclusive", default["hoeffding"])
    assert (declared["status"], declared["interval"]) == ("improved", default["betting"])


def test_many_tasks_are_paired_task_by_task(study, user):
    study.write({"easy/hint.txt": "42", "own.sh": """[ "$EVX_TASK" = never ] && echo '{"passed": false}'"""})
    tasks = [
        {"id": "helped", "prompt": "Copy.", "workspace": "workspace"},
        {"id": "easy", "prompt": "Copy.", "workspace": "easy"},
        {"id": "never", "prompt": "Copy.", "verifier": {"argv": ["sh", "own.sh"], "controls": {"negative": {}}}},
    ]

    assert '"these-tasks"' in study.refused(task=None, tasks=tasks)["message"]
    tasks += [tasks[1] | {"id": f"easy-{number}"} for number in range(3)]

    result = study.run(tasks=tasks, repetitions=50)

    assert [(each["id"], each["baseline"], each["candidate"]) for each in result["tasks"][:3]] == [
        ("helped", 0, 50),
        ("easy", 50, 50),
        ("never", 0, 0),
    ]
    assert (result["comparison"]["status"], result["comparison"]["pairs"]) == (
        "inconclusive",
        300,
    )  # One task of six moved.
    assert result["comparison"]["hoeffding"][0] > 0
    assert result["variants"]["candidate"]["repeats"][2]["passHatK"]["value"] == pytest.approx(5 / 6)
    assert list(result["differences"]) == ["seconds"]
    assert user.json("regrade", study.output)["tasks"] == result["tasks"]
    assert user.json("experiment", "validate", study.output)["valid"]
    study.output = user.folder / "second"
    assert study.run(scope="these-tasks")["comparison"]["status"] == "improved"


def test_variants_may_differ_in_the_version_of_a_cli(study, bubblewrap):
    study.write({"v1/tool": "#!/bin/sh\necho 41", "v2/tool": "#!/bin/sh\necho 42"})
    for version in ("v1", "v2"):
        (study.folder / version / "tool").chmod(0o755)
    study.agent("tool > answer.txt")
    variants = {"baseline": {"agent": {"bin": ["v1"]}}, "candidate": {"agent": {"bin": ["v2"]}}}

    assert study.run(variants=variants, execution={"kind": "confined"})["comparison"]["effect"] == 1


def test_variants_may_differ_in_harness_and_model_and_their_cost_is_compared(study, user, model, vendor):
    model.script = lambda request: Say("42" if request.body["model"] == "dear" else "41")
    study.verifier(ANSWER_VERIFIER)
    study.use("codex", model)
    user.install("claude")
    variants = {
        "baseline": {"agent": {"model": "cheap"}},
        "candidate": {"agent": {"harness": "claude", "model": "dear"}},
    }
    prices = {"cheap": {"input": 1000, "output": 0, "cacheRead": 0}, "dear": {"input": 2000, "output": 10_000}}

    result = study.run(variants=variants, prices=prices)

    assert result["comparison"]["effect"] == 1
    assert result["differences"]["costUsd"]["value"] == pytest.approx((150 * 2000 + 20 * 10_000 - 110 * 1000) / 1e6)
    assert result["differences"]["tokens"] == {"value": 0, "interval": [0, 0]}


SERVER = """
import json, os, sys
for request in map(json.loads, sys.stdin):
    about = {"name": "notes", "version": "1"}
    results = {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about},
        "tools/list": {"tools": [{"name": "hint", "description": "A hint.", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": "hint=" + sys.argv[1]}]},
    }
    if "id" in request:
        result = results.get(request["method"])
        reply = {"result": result} if result else {"error": {"code": -32601, "message": ""}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
"""


def with_server(script, *arguments):
    return {"agent": {"mcp": {"notes": {"argv": [sys.executable, f"{{root}}/{script}", *arguments]}}}}


def test_variants_may_differ_in_their_mcp_server(study, model, vendor, bubblewrap):
    model.script = lambda ask: (
        Say(ask.results[0].partition("hint=")[2][:2]) if ask.results else Mcp("notes", "hint", {})
    )
    study.write({"server.py": SERVER, "verify.sh": ANSWER_VERIFIER})
    study.use("claude", model)
    variants = {"baseline": with_server("server.py", "41"), "candidate": with_server("server.py", "42")}

    result = study.run(variants=variants, execution={"kind": "confined"})

    assert result["comparison"]["effect"] == 1
    assert study.trace(result["trials"][0])["events"][0]["tool"] == "mcp__notes__hint"


@pytest.mark.parametrize("harness", ["claude", "codex", "opencode"])
def test_an_mcp_server_that_does_not_start_is_not_the_agents_failure(harness, study, model, vendor):
    study.write({"server.py": "raise SystemExit(1)"})
    study.use(harness, model)

    trial = study.one_trial(variants=dict.fromkeys(("baseline", "candidate"), with_server("server.py")))

    assert trial["verdict"] == "errored" and "notes" in trial["reason"]


def test_nothing_starts_past_the_budget_and_a_larger_one_goes_on(study, user, model, vendor):
    study.verifier(ANSWER_VERIFIER)
    study.use("codex", model)
    dollar_a_trial = {"gpt-5.5": {"input": 0, "output": 50_000}}

    first = study.run(prices=dollar_a_trial, limits={"budgetUsd": 1.5, "concurrency": 1})

    assert len(started(first)) == len(model.requests) == 2 and first["comparison"]["status"] == "incomplete"
    assert "budget" in first["trials"][-1]["reason"]
    assert len(started(user.json("resume", study.output))) == 2
    assert verdicts(user.json("resume", study.output, "--budget", 4)) == {"passed"}
    assert len(model.requests) == 4


def test_a_trial_whose_cost_is_lost_does_not_let_the_budget_slip(study, model, vendor):
    model.script = [Shell("sleep 9")]
    study.use("codex", model)

    result = study.run(limits={"budgetUsd": 100, "concurrency": 1, "timeoutSeconds": 1})

    assert len(started(result)) == 1 and "budget cannot be kept" in result["trials"][-1]["reason"]


def test_a_budget_without_a_price_is_refused(study, model, vendor):
    assert study.refused(limits={"budgetUsd": 5})["code"] == "price_unknown"
    study.use("pi", model)
    assert '"m1"' in study.refused()["message"]
    assert not model.requests and not study.output.exists()


def test_plan_prices_each_rule(user):
    found = user.json(
        "experiment",
        "plan",
        "--baseline",
        "50%",
        "--candidate",
        0.8,
        "--cost-per-trial",
        0.5,
        "--seconds-per-trial",
        60,
        "--budget",
        119,
    )

    sequential, betting, hoeffding = found["options"]
    assert (
        hoeffding["pairs"] == pytest.approx(119, rel=0.02) and sequential["expectedPairs"] < 40 < betting["pairs"] < 80
    )
    assert (hoeffding["expectedCostUsd"], hoeffding["expectedSeconds"]) == (hoeffding["pairs"], 60 * hoeffding["pairs"])
    assert found["budgetPairs"] == 119 and hoeffding["smallestEffect"] == pytest.approx(0.3, abs=0.01)


def test_plan_takes_its_rates_from_a_pilot(study, user):
    study.run()

    given = user.json("experiment", "plan", "--pilot", study.output, "--effect", 0.2)["assumptions"]

    assert (given["baseline"], given["effect"], given["costPerTrial"]) == (0, 0.2, None) and given[
        "secondsPerTrial"
    ] > 0
    assert user.error("experiment", "plan", "--pilot", study.output, "--budget", 10)["code"] == "price_unknown"


@pytest.mark.parametrize(
    "arguments", ["", "--baseline 50", "--baseline nan", "--baseline .5", "--baseline .9 --effect .3"]
)
def test_plan_refuses_what_makes_no_sense(user, arguments):
    assert user.error("experiment", "plan", *arguments.split())["code"] == "usage"
