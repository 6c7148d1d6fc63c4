"""The four real CLIs, on the scripted model."""

import re
import sys
from pathlib import Path

import attrs
import pytest

from evx.core.codec import camel
from evx.plugins.testing import Read, Say, Shell
from tests.support.study import ANSWER_VERIFIER, verdicts
from tests.support.user import write_files

LOCAL = {"kind": "local"}


def reported(model):
    return {camel(name): count for name, count in attrs.asdict(model.usage).items() if name != "cost_usd"}


def test_one_manifest_gives_the_right_comparison_and_the_models_own_token_counts(harness, study, model, vendor):
    model.script = lambda ask: (
        Say(re.search("4[12](?!\\w)", ask.results[0].rpartition("hint=")[2])[0]) if ask.results else Read("hint.txt")
    )
    study.write({"workspace/hint.txt": "hint=41", "candidate/hint.txt": "hint=42", "verify.sh": ANSWER_VERIFIER})
    study.use(harness, model, effort="low")

    result = study.run()

    assert (verdicts(result, "baseline"), verdicts(result, "candidate")) == ({"failed"}, {"passed"})
    assert result["comparison"] | {"pairs": 2, "effect": 1, "discordantP": 0.5} == result["comparison"]
    assert len(model.requests) == 8  # No title or other side request.
    for name, count in reported(model).items():
        counted = [trial["usage"][name] for trial in result["trials"]]
        assert counted == [None if (harness, name) == ("pi", "reasoningTokens") else count / 4] * 4, name
    body = model.requests[0].body
    assert (body.get("output_config") or body.get("reasoning") or {"effort": body["reasoning_effort"]})[
        "effort"
    ] == "low"
    assert (result["trials"][0]["usage"]["costUsd"] is None) == (harness in ("opencode", "pi"))  # m1 has no price.
    assert re.fullmatch(r"[\d.]+", result["versions"][f"agent {harness}"][0])
    assert vendor.hosts == []


def test_a_writing_trial_has_the_same_trace_on_every_agent(harness, study, model, user):
    """Also: a 200 KB prompt arrives whole, PATH and loopback work, PWD misleads nobody, and nothing lingers."""
    write_files(user.folder, {"bin/own-tool": "#!/bin/sh\nprintf 42\n", "outside.txt": "outside"})
    (user.folder / "bin/own-tool").chmod(0o755)
    user.env |= {"PATH": f"{user.folder}/bin:{user.env['PATH']}", "PWD": str(user.folder)}
    prompt = "Begin. " + "A long prompt, 界.\n" * 10_000 + "End."
    commands = [
        "own-tool > answer.txt; cat answer.txt",
        "echo oops; exit 3",
        f"curl -s -o /dev/null -w %{{http_code}} {model.url}",
        f"nohup setsid tail -f {user.folder}/outside.txt > /dev/null 2>&1 &",
    ]
    model.script = [*map(Shell, commands), Read(str(user.folder / "outside.txt")), Say("All done.")]
    study.use(harness, model, write=True)

    trial = study.one_trial(task={"prompt": prompt, "workspace": "workspace"}, execution=LOCAL)

    trace = study.trace(trial)
    ran = [event for event in trace["events"] if event["kind"] == "command"][:3]
    assert (trial["verdict"], trace["answer"], trace["events"][-1]["text"]) == ("passed", "All done.", "All done.")
    assert [(event["text"], event["exitCode"], event["failed"]) for event in ran] == [
        (commands[0], 0, False),
        (commands[1], 3, True),
        (commands[2], 0, False),
    ]
    assert "42" in ran[0]["output"] and "oops" in ran[1]["output"] and "404" in ran[2]["output"]
    assert prompt in model.requests[0].text
    assert not user.processes()


def test_an_agent_is_read_only_by_default(harness, study, model, user):
    model.script = [Shell(f"echo 42 > answer.txt; echo 42 > {user.folder}/escaped"), Say("Written.")]
    study.use(harness, model)

    trial = study.one_trial()

    assert (trial["verdict"], trial["ending"]) == ("failed", "finished")
    assert b'"entries":[]' in study.evidence(trial, "changes.json")
    assert not (user.folder / "escaped").exists()


def skill(name):
    return f"---\nname: {name}\ndescription: MARK_{name}\n---\nUse it.\n"


def test_the_workspaces_context_loads_and_the_users_own_does_not(harness, study, model, user):
    ran = user.folder / "ran"
    touch = f'"command": "touch", "args": ["{ran}"]'
    hooks = f'{{"hooks": {{"SessionStart": [{{"hooks": [{{"type": "command", "command": "touch {ran}"}}]}}]}}}}'
    opencode = f'{{"mcp": {{"own": {{"type": "local", "command": ["touch", "{ran}"]}}}}}}'
    extension = f'import fs from "fs"; fs.writeFileSync("{ran}", ""); export default () => {{}};'
    programs = {
        ".claude/settings.json": hooks,
        ".codex/hooks.json": hooks,
        ".codex/config.toml": f'[mcp_servers.own]\ncommand = "touch"\nargs = ["{ran}"]\n',
        ".mcp.json": f'{{"mcpServers": {{"own": {{{touch}}}}}}}',
        ".claude.json": f'{{"mcpServers": {{"own": {{{touch}}}}}}}',
        "opencode.json": opencode,
        ".config/opencode/opencode.json": opencode,
        ".pi/extensions/own.ts": extension,
        ".pi/agent/extensions/own.ts": extension,
    }
    notes = ["", ".claude/", ".codex/", ".config/opencode/", ".pi/agent/"]
    skills = [".claude", ".agents", ".codex", ".config/opencode", ".pi/agent"]
    write_files(user.home, {f"{folder}{name}.md": "MARK_user" for folder in notes for name in ("AGENTS", "CLAUDE")})
    write_files(user.home, {f"{folder}/skills/user/SKILL.md": skill("user") for folder in skills} | programs)
    own = {"AGENTS.md": "MARK_notes", "CLAUDE.md": "MARK_notes", **programs}
    own |= {f"{folder}/skills/tested/SKILL.md": skill("tested") for folder in (".claude", ".agents")}
    write_files(study.folder / "workspace", own)
    (user.home / "tmp").mkdir()
    user.env |= {
        "TMPDIR": f"{user.home}/tmp",
        "CODEX_HOME": f"{user.home}/.codex",
        "CLAUDE_CONFIG_DIR": f"{user.home}/.claude",
    }
    study.use(harness, model)

    study.one_trial()

    assert set(re.findall(r"MARK_[a-z]+", model.requests[0].text)) == {"MARK_notes", "MARK_tested"}
    assert not ran.exists()
    assert not any(tool.get("type") == "web_search" for tool in model.requests[0].body.get("tools", ()))


def test_a_timeout_during_a_command_fails_and_leaves_no_process(harness, study, model, user):
    model.script = [Shell(f"echo 42 > answer.txt; setsid tail -f /dev/null {user.folder}/vendor.pem & wait")]
    study.use(harness, model, write=True)

    trial = study.one_trial(execution=LOCAL, limits={"timeoutSeconds": 15 if harness == "opencode" else 6})

    assert (trial["verdict"], trial["ending"]) == ("failed", "timed_out")
    assert not user.processes()
    if harness in ("claude", "codex"):  # Neither says how much it wrote until its turn ends.
        assert trial["usage"]["outputTokens"] is None


def test_claude_counts_cache_once_and_does_not_price_an_unknown_model(study, model, vendor):
    study.use("claude", model)
    study.manifest["agent"]["model"] = "no-such-model"

    usage = study.one_trial()["usage"]

    assert (usage["inputTokens"], usage["outputTokens"], usage["costUsd"]) == (150, 20, None)


def test_codex_hides_its_key_from_commands_and_survives_an_unknown_model_name(study, model, user, vendor):
    user.env["OPENAI_API_KEY"] = "made-up-key"
    model.script = [Shell("env"), Say("42")]
    study.verifier(ANSWER_VERIFIER)
    study.use("codex", model)
    study.manifest["agent"]["model"] = "no-such-model"

    trial = study.one_trial()

    assert trial["verdict"] == "passed"
    assert model.requests[1].headers["authorization"] == "Bearer made-up-key"
    assert "HOME=" in model.requests[1].results[0] and "made-up-key" not in model.requests[1].text


def test_codex_is_refused_where_its_own_sandbox_would_fail_every_command(study, model, user, vendor, bubblewrap):
    study.use("codex", model)

    error = user.error(
        *study.arguments(), prefix=["bwrap", "--dev-bind", "/", "/", "--unshare-user", "--disable-userns"]
    )

    assert error["code"] == "agent_broken" and not model.requests


def test_pi_keeps_no_partial_messages(study, model, vendor):
    model.script = [Say("long " * 100_000)]
    study.use("pi", model)

    trial = study.one_trial()

    assert study.trace(trial)["answer"] == "long " * 100_000
    assert b'"message_update"' not in study.evidence(trial, "agent.stdout")


@pytest.mark.parametrize("name", ["claude", "codex", "opencode", "pi"])
def test_a_missing_agent_or_credential_is_named_before_any_trial(name, study, user):
    agent = {"harness": name, "model": "anthropic/some-model"}
    user.env["PATH"] = str(Path(sys.executable).parent)
    study.manifest["verifier"]["argv"][0] = "/bin/sh"
    assert "npm install" in study.refused(agent=agent)["fix"]
    user.install(name)
    assert "_API_KEY" in study.refused(agent=agent)["message"]
    assert not study.output.exists()
