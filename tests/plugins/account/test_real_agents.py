"""The plugin and its hook examples, loaded by the real agents as its README says. Their model is scripted."""

import json
import subprocess
import uuid
from pathlib import Path

import pytest

from evx.core import __version__
from evx.plugins.testing import Say, Shell
from tests.plugins.context.test_real_agents import start
from tests.support.docs_site import pages, serving
from tests.support.user import wait_until, write_files

RUN = str(uuid.UUID(int=5))


@pytest.fixture
def plugin(user):
    return Path(user.json("integrations", "path")["path"])


@pytest.fixture
def agent(user, model):
    """Runs an agent's command. With plugins on it looks for catalogues, and gets no further than a mock proxy."""
    model.script = [Shell("echo private words; exit 3"), Say("Done.")]
    with serving(pages({})) as proxy:
        closed = dict.fromkeys(("HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"), proxy.url)
        closed |= dict.fromkeys(("NO_PROXY", "no_proxy"), "127.0.0.1,localhost")

        def run(*argv, **env):
            env = user.env | start(argv[0], model.url, user)[1] | closed | env
            done = subprocess.run(argv, cwd=user.folder, env=env, input=b"Hello", capture_output=True)
            assert done.returncode == 0, done.stdout + done.stderr
            return done.stdout

        yield run


def events(user):
    return {event["source"]: event for event in user.json("telemetry", "list")["items"]}


def test_the_plugin_is_this_version_and_has_no_active_hook(plugin):
    for host in ("claude", "codex"):
        manifest = json.loads((plugin / f".{host}-plugin/plugin.json").read_text())
        assert manifest["version"] == __version__ and "hooks" not in manifest
    assert not (plugin / "hooks").exists() and len(list(plugin.rglob("SKILL.md"))) == 1


def test_claude_code(user, member, model, plugin, agent):
    user.install("claude")
    write_files(user.home, {".claude/settings.json": (plugin / "examples/claude-settings.json").read_text()})
    agent("claude", "plugin", "validate", "--strict", plugin)

    flags = "--plugin-dir", plugin, "--allowedTools", "Bash", "--output-format", "stream-json", "--verbose"
    (user.folder / "capture").write_bytes(stream := agent("claude", "-p", *flags, EVX_RUN_ID=RUN))

    assert "Measure with the evx command" in model.requests[0].text and list(events(user)) == ["claude-hook"]
    user.json("hooks", "ingest", "--format", "claude-result", "--file", "capture", "--upload")
    sent, result = events(user), json.loads(stream.splitlines()[-1])
    metrics = sent["claude-result"]["metrics"]
    assert (metrics["outputTokens"], metrics["costUsd"]) == (result["usage"]["output_tokens"], result["total_cost_usd"])
    assert (metrics["toolCalls"], metrics["failedToolCalls"], metrics["turns"]) == (1, 1, 2)
    assert (sent["claude-hook"]["event"], sent["claude-hook"]["runId"]) == ("Stop", RUN)
    assert "private" not in json.dumps(sent)


def test_codex(user, member, model, plugin, agent):
    user.install("codex")
    write_files(user.home, {".codex/config.toml": (plugin / "examples/codex-config.toml").read_text()})
    agent("codex", "plugin", "marketplace", "add", plugin)
    agent("codex", "plugin", "add", "evals-ax@evx")

    argv = " ".join(start("codex", model.url, user)[0]).replace("--disable plugins ", "").split()
    flags = "--json", "--skip-git-repo-check", "--sandbox", "danger-full-access"
    (user.folder / "capture").write_bytes(stream := agent(*argv, *flags))

    assert "Measure with the evx command" in model.requests[0].text
    assert list(wait_until(lambda: events(user))) == ["codex-notify"]
    user.json("hooks", "ingest", "--format", "codex-jsonl", "--file", "capture", "--run-id", RUN, "--upload")
    sent, usage = events(user), json.loads(stream.splitlines()[-1])["usage"]
    metrics = sent["codex-jsonl"]["metrics"]
    assert (metrics["inputTokens"], metrics["outputTokens"]) == (usage["input_tokens"], usage["output_tokens"])
    assert (metrics["toolCalls"], metrics["failedToolCalls"], metrics["costUsd"]) == (1, 1, None)
    assert "private" not in json.dumps(sent)
