"""The steps that run an agent: real Codex on the scripted model, against a mock product."""

import json
import re

import pytest

from evx.core.judging import Subject
from evx.core.plan import Check
from evx.core.trace import Trace
from evx.plugins.packs.authoring.improve import ReplyVerifier
from evx.plugins.packs.loading import read_pack
from evx.plugins.testing import Read, Say, ScriptedModel, Shell
from tests.support.docs_site import pages, serving
from tests.support.mock_apis import MockRest
from tests.support.user import write_files

ORACLE = {"readPathTemplate": "/folders", "assertField": "items", "where": {"name": "{ns}"}}
AUTH = {"type": "api-key", "header": "X-Api-Key", "env": "MOCK_API_KEY"}
TASK = {"id": "better", "prompt": "Make a folder named {ns}.", "oracles": [ORACLE]}
GENERATE = ("pack", "generate", "--out", "pack.yaml", "--base-url", "https://mock.invalid")


def fenced(pack):
    return f"Here it is.\n```yaml\n{json.dumps(pack)}\n```\n"


@pytest.fixture
def ingested(user):
    write_files(user.folder, {"spec.json": json.dumps(MockRest().spec)})
    user.json("pack", "ingest", "--openapi", "spec.json", "--out", "in.json")
    return (*GENERATE, "--from", "in.json")


def test_an_installed_agent_improves_the_draft_and_cannot_move_the_credential(user, ingested):
    assert user.error(*ingested)["code"] == "generator_unavailable"
    user.install("codex")
    reply = {"base_url": "https://other.invalid", "auth": {"env": "OTHER"}, "tasks": [TASK, {"id": "blind"}]}
    with ScriptedModel([Read("draft.yaml"), Say(fenced(reply))]) as model:
        made = user.json(*ingested, "--generator-base-url", model.url, "--generator-model", "gpt-5.5")
    pack = read_pack(user.folder / "pack.yaml")
    assert "gen-l1-folder" in model.requests[-1].results[0]
    assert ([task.id for task in pack.tasks], made["leftOut"][0]["operation"]) == (["better"], "blind")
    assert (pack.base_url, pack.auth.env) == ("https://mock.invalid", "MOCK_API_KEY")
    assert (pack.generated_by, pack.generator.harness) == ("llm-assisted", "codex")


def test_from_docs_alone_and_a_reply_that_is_no_pack_writes_nothing(user):
    user.install("codex")
    write_files(user.folder, {"suite.yaml": "- Make a folder"})
    script = [Shell("cat docs-1.txt suite.txt"), Say(fenced({"tasks": [TASK | {"oracels": []}]}))]
    with ScriptedModel(script) as model, serving(pages({"/": "POST /folders makes one."})) as docs:
        agent = ("--generator-harness", "codex", "--generator-base-url", model.url, "--generator-model", "gpt-5.5")
        error = user.error(*GENERATE, "--suite", "suite.yaml", "--product", "Mock", "--docs", docs.url, *agent)
    assert "POST /folders makes one.- Make a folder" in model.requests[-1].results[0]
    assert (error["code"], 'Did you mean "oracles"' in error["message"]) == ("pack_invalid", True)
    assert not (user.folder / "pack.yaml").exists()


@pytest.mark.parametrize("answer", ["", "I could not.", "```\n[1\n```", fenced({"tasks": [{"id": "blind"}]})])
def test_replies_without_a_usable_task_fail(answer):
    check = Check(name="pack", verifier="pack-generation", options={"draft": {"name": "Mock"}})
    assert ReplyVerifier().verify(Subject(trace=Trace(answer=answer)), check).status == "failed"


def test_automate_report_stops_for_each_thing_that_only_a_person_can_give(user):
    command = [
        "pack",
        "automate-report",
        "--company",
        "Mock",
        "--surface",
        "all",
        "--approve-by",
        "Me",
        "--run-dir",
        "run",
    ]
    folder, pack = user.folder / "run", "run/mock.generated.full.pack.yaml"
    assert user.error(*command)["code"] == "spec_missing"
    mock = MockRest()
    with serving(lambda asked: mock(asked) if asked.path != "/robots.txt" else (404, "")) as server:
        command += ["--site", server.url]
        for _ in range(2):
            assert user.error(*command)["fix"] == f"evx pack review --pack {pack} --approve --by Me"
        assert {each.method for each in server.asked} == {"GET"}
        assert not list(folder.glob("*.approval.json"))
        assert json.loads((folder / "automation-manifest.json").read_text())["status"] == "pack_unreviewed"
        assert "- [ ] Set `MOCK_API_KEY`" in (folder / "configuration-checklist.md").read_text()
        assert "gen-l1-folder" in (folder / "review.txt").read_text()
        assert len(read_pack(folder / "mock.generated.smoke.pack.yaml").tasks) == 5

        write_files(
            user.folder, {pack: json.dumps({"name": "Mock", "base_url": server.url, "auth": AUTH, "tasks": [TASK]})}
        )
        user.json("pack", "review", "--pack", pack, "--approve", "--by", "Me")
        assert user.error(*command)["code"] == "variable_missing"

        def script(request):
            name = re.search(r"folder named ([\w-]+)", request.text)[1]
            create = f"""curl -s {server.url}/folders -H "X-Api-Key: $MOCK_API_KEY" -d '{{"name": "{name}"}}'"""
            return Say("Done.") if request.results else Shell(create)

        user.install("codex")
        user.env["MOCK_API_KEY"] = "mock-key"
        with ScriptedModel(script) as model:
            manifest = user.json(*command, "--model-url", model.url, "--model", "gpt-5.5", "--scripted")
    assert [(name, run["counts"]["passed"]) for name, run in manifest["runs"].items()] == [("smoke", 1), ("full", 1)]
    assert "scripted agent" in (folder / "share-summary.md").read_text()
