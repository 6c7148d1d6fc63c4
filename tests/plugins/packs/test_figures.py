"""The first call's latency and its limit, with the real Codex, and the static scores that a record carries."""

import json
import threading
import time
from types import SimpleNamespace

from evx.core.capture import Capture
from evx.core.plan import Arm
from evx.core.turns import Stopwatch
from evx.plugins.packs import first_action
from evx.plugins.testing import Say, Shell
from tests.support.docs_site import pages, serving


def invoke(user, notes, model, limit):
    user.install("codex")
    flags = [
        "--invoke",
        "--harness",
        "codex",
        "--model",
        "gpt-5.5",
        "--scripted",
        "--skip-review",
        "--sandbox",
        "local",
        "--task",
        "add-note",
    ]
    result = user.json("pack", "exec-plan", "--pack", notes, *flags, "--model-url", model.url, limit)
    return result["trials"][0], json.loads((user.folder / "results/run-codex-medium.invoke.json").read_text())


def test_an_agent_that_makes_no_call_is_ended(user, notes, model):
    released = threading.Event()
    model.script = lambda request: released.wait(300) and Say("Done")
    try:
        trial, invoked = invoke(user, notes, model, "--first-action-timeout=0.5")
    finally:
        released.set()

    assert (trial["verdict"], trial["reason"]) == ("failed", "The agent made no call in its first 0.5 s")
    assert (invoked["validity_status"], invoked["first_action_latency_ms"]) == ("runtime_timeout_no_action", None)


def test_the_first_call_is_timed(user, notes, model):
    model.script = lambda request: Say("Done") if request.results else Shell("sleep 0.5")

    _, invoked = invoke(user, notes, model, "--first-action-timeout=600")

    assert invoked["validity_status"] == "valid" and 0 < invoked["first_action_latency_ms"] < invoked["durationMs"]


def test_a_call_that_has_only_begun_lifts_the_limit(tmp_path):
    stage = SimpleNamespace(folder=tmp_path, arm=Arm(id="a", harness="codex"))
    watch, stdout = (
        first_action.Watch(stage, Stopwatch(), limit=1, started=time.monotonic() - 2),
        Capture(tmp_path, 999),
    )
    stdout.add(b'{"type":"turn.started"}\n{"type":"item.started","item":{"id":"0","type":"command_execution",')
    assert watch(stdout)

    stdout.add(b'"command":"sleep 60","aggregated_output":"","exit_code":null,"status":"in_progress"}}\n')

    assert not watch(stdout)


def test_a_harness_that_reports_no_calls_takes_no_such_limit(desk):
    flags = "--invoke", "--agent-command=true", "--sandbox=local", "--skip-review", "--first-action-timeout=5"
    desk.save()

    assert "reports no calls" in desk.refused("exec-plan", *flags)["message"]


def test_verification_crawls_the_site_only_when_asked_and_records_the_smell_score(desk, shop):
    smells = desk.user.folder / "smells.json"
    smells.write_text(json.dumps({"schema": "evx.smells/v1", "score": 42, "findings": []}))
    with serving(pages({"/": "<html><body>Shop</body></html>"})) as site:
        desk.save(site_url=site.url)
        desk.report({"make": {"gid": shop.add(name=f"Probe {desk.plan()}")}})

        def verified(*flags):
            result = desk.verify(*flags)[1]
            kinds = [
                each["kind"] for each in json.loads((desk.user.folder / result["snapshot"]).read_text())["statics"]
            ]
            return kinds, result["cells"][0]["content_quality"]

        assert verified() == ([], None)
        assert verified("--max-pages", 2, "--findings", smells) == (["smells", "audit", "discover"], 0.42)
