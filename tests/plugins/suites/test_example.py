"""The example suite: a real skill and the real gitea-mcp, with the real CLIs on the scripted model."""

import re
import shutil
from pathlib import Path

import pytest

from evx.plugins.testing import Call, Mcp, Read, Say
from tests.support.gitea import running_gitea

EXAMPLE = Path(__file__).parents[3] / "docs/examples/suite"
MODELS = {"claude": "sonnet", "codex": "gpt-5.5"}


@pytest.fixture(scope="module")
def gitea():
    with running_gitea() as server:
        yield server


def script(request):
    """It knows the house style only if the skill's text reaches it, and the first turn only if that is sent again."""
    styled, steps = "followed by the symptom" in request.text, len(request.results)
    title = f"{'[bug] ' * styled}Empty note crashes"
    if not steps:
        if "Skill" in request.tools:
            return Call("Skill", {"skill": "bug-report"})
        return Read(".agents/skills/bug-report/SKILL.md")
    if not (place := re.search(r"as a bug in (\w+)/([\w-]+)", request.text)):
        return Say(title)
    where = {"owner": place[1], "repo": place[2]}
    if steps == 1:
        return Mcp("gitea", "create_issue", {**where, "title": title, "body": "## Steps" * styled})
    if steps == 2 and "it began in version" in request.text:
        return Mcp("gitea", "add_comment", {**where, "issue_number": 1, "body": "It began in 2.1."})
    return Say("Done.")


def scripted(suite, model, harness, agent="", experiment=""):
    suite.user.install(harness)
    shutil.copytree(EXAMPLE, suite.folder, dirs_exist_ok=True)
    model.script = script
    agent = f"equipped({harness!r}, base_url={model.url!r}, scripted=True, {agent})"
    declared = f"Experiment(agent={agent}, model={MODELS.get(harness, 'm1')!r}, {experiment})"
    suite.write({"experiments/scripted.py": f"from experiments._agents import *\nexperiment = {declared}"})


@pytest.mark.parametrize("harness", ["claude", "codex"])
def test_the_skill_and_the_server_are_used_over_two_turns(harness, suite, model, vendor, gitea):
    gitea.equip(suite.user)
    suite.user.env |= {"NO_PROXY": "127.0.0.1"}
    scripted(suite, model, harness)

    done = suite.run("scripted", "tracker")

    assert (done.code, done.verdicts) == (0, {"tracker/file-bug": "passed"}), done.reasons
    trial = suite.trials(done)["tracker/file-bug"]
    assert len(trial["verdicts"]) == 6
    assert (trial["usage"]["inputTokens"], trial["usage"]["outputTokens"]) == (model.usage.input_tokens, 100)
    assert gitea.every("/user/repos") == [] and vendor.hosts == [] and gitea.token not in done.stdout
    if harness == "claude":
        skill = suite.folder / "skills/bug-report/SKILL.md"
        skill.write_text(skill.read_text().replace("followed by the symptom", "or do not"))
        assert suite.dry("scripted", "tracker") == {"tracker/file-bug": "changed: data:skills/bug-report/SKILL.md"}
        assert "received 'Empty note crashes'" in suite.run("scripted", "tracker").reasons["tracker/file-bug"]


@pytest.mark.parametrize("harness", ["pi", "opencode"])
def test_a_conversation_goes_on_inside_confinement(harness, suite, model, vendor, bubblewrap):
    scripted(suite, model, harness, "mcp={}, write=True")

    done = suite.run("scripted", "style")

    assert done.verdicts == {"style": "passed"}, done.reasons
    assert len(model.requests) == 3 and "Suggest a title" in model.requests[-1].text
    assert suite.trials(done)["style"]["usage"]["inputTokens"] == model.usage.input_tokens
