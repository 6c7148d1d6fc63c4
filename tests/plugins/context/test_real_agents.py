"""The scan against what the real agents send to the scripted model, when started as a user starts them."""

import json
import os
import re
import subprocess

import pytest

from evx.plugins.testing import Say, ScriptedModel
from tests.support import tools
from tests.support.user import write_files

INSTRUCTIONS = [
    *(
        f"home/{name}"
        for name in (".claude/CLAUDE.md", ".claude/rules/r.md", ".codex/AGENTS.md", ".pi/agent/AGENTS.md")
    ),
    "home/.config/opencode/AGENTS.md",
    *(f"{folder}/{name}" for folder in ("up", "up/repo", "up/repo/app") for name in ("AGENTS.md", "CLAUDE.md")),
    *(
        f"up/repo/app/{name}"
        for name in ("AGENTS.override.md", "CLAUDE.local.md", ".pi/APPEND_SYSTEM.md", "sub/AGENTS.md")
    ),
    *(
        f"up/repo/{name}"
        for name in (".claude/CLAUDE.md", ".claude/rules/a/b.md", "notes/listed.md", "app/imported.md")
    ),
]
SKILL_FOLDERS = [
    *(f"home/{name}" for name in (".claude", ".agents", ".codex", ".pi/agent", ".config/opencode")),
    *(
        f"{folder}/{name}"
        for folder in ("up", "up/repo", "up/repo/app")
        for name in (".claude", ".agents", ".codex", ".pi", ".opencode")
    ),
]


def plant(user, without):
    """Each file holds a mark of its own. Returns the files by their marks."""
    marks = {f"mark{number:03}": path for number, path in enumerate(INSTRUCTIONS) if not re.search(without, path)}
    files = {path: f"Rule {mark}.\n" for mark, path in marks.items()}
    for number, folder in enumerate(SKILL_FOLDERS, 100):
        marks[f"mark{number}"] = path = f"{folder}/skills/s{number}/SKILL.md"
        files[path] = f"---\nname: s{number}\ndescription: Use for mark{number}.\n---\nBody.\n"
    if "up/repo/app/CLAUDE.md" in files:
        files["up/repo/app/CLAUDE.md"] += "See @imported.md\n"
    files["up/repo/opencode.json"] = '{\n// A comment\n"instructions": ["notes/*.md"],\n}'
    kit = json.dumps({"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}})  # Keeps OpenCode from npm.
    for folder in (each for each in SKILL_FOLDERS if each.endswith("opencode")):
        files |= {f"{folder}/package-lock.json": kit, f"{folder}/node_modules/.keep": ""}
    write_files(user.folder, files)
    subprocess.run([tools.program("git"), "init", "-q", user.folder / "up/repo"], env=user.env, check=True)
    return marks


def start(harness, url, user):
    env = {"KEY": "dummy"}
    if harness == "claude":
        env |= {
            "ANTHROPIC_BASE_URL": url,
            "ANTHROPIC_API_KEY": "dummy",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        }
        return ["claude", "-p"], env | {"DISABLE_AUTOUPDATER": "1"}
    if harness == "codex":
        provider = f'model_providers.p={{name="p",base_url="{url}/v1",env_key="KEY",wire_api="responses"}}'
        quiet = ["-c", "analytics.enabled=false", "-c", "check_for_update_on_startup=false", "--disable", "plugins"]
        return [
            "codex",
            "exec",
            "-m",
            "gpt-5.5",
            "-c",
            'model_provider="p"',
            "-c",
            provider,
            *quiet,
            "--disable",
            "apps",
            "-",
        ], env
    if harness == "opencode":
        provider = {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": f"{url}/v1"}, "models": {"m": {}}}
        env |= {f"OPENCODE_DISABLE_{name}": "1" for name in ("MODELS_FETCH", "AUTOUPDATE", "DEFAULT_PLUGINS")}
        env |= {
            "OPENCODE_CONFIG_CONTENT": json.dumps({"provider": {"p": provider}}),
            "npm_config_registry": f"{url}/npm/",
        }
        return ["opencode", "run", "--pure", "-m", "p/m", "--title", "t"], env
    provider = {"baseUrl": f"{url}/v1", "api": "openai-completions", "apiKey": "KEY", "models": [{"id": "m"}]}
    write_files(user.home, {".pi/agent/models.json": json.dumps({"providers": {"p": provider}})})
    return ["pi", "-p", "--offline", "--provider", "p", "--model", "m"], env | {"PI_TELEMETRY": "0"}


@pytest.mark.parametrize(
    ("harness", "without"),
    [("claude", "^$"), ("claude", "^up.*CLAUDE"), ("codex", "^$"), ("opencode", "^$"), ("pi", "app/AGENTS.md")],
)
def test_the_scan_names_what_the_agent_loads(user, harness, without):
    marks, folder = plant(user, without), user.folder / "up/repo/app"
    user.install(harness)
    scan = user.json("context", "scan", folder, "--harness", harness)
    with ScriptedModel([Say("Done.")]) as model:
        argv, env = start(harness, model.url, user)
        subprocess.run(argv, cwd=folder, env=user.env | env, input=b"Hello", capture_output=True, check=True)
    sent = json.dumps([request.body for request in model.requests])
    paths = [file["path"] for file in scan["harnesses"][0]["files"] if file["when"] == "start"]
    named = {os.path.relpath(folder / path.replace("~", str(user.home)), user.folder) for path in paths}
    assert named == {path for mark, path in marks.items() if mark in sent}
    assert len(named) > 5
