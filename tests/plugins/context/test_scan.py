import json

import pytest

from tests.support.user import write_files

RULE = "Always run the whole suite of tests before you commit anything to the main branch."
SKILL = "---\nname: deploy\ndescription: Use when: shipping.\n---\n" + "Long body. " * 100


@pytest.fixture
def scan(user):
    def run(files, *arguments):
        write_files(user.folder / "repo", {".git/HEAD": "", **files})
        return user.json("context", "scan", "repo", *arguments)

    return run


def faults(found, key="findings"):
    return {(each["rule"], each["place"]) for each in found[key]}


def test_sizes_by_harness(scan):
    found = scan({"AGENTS.md": "\ufeff" + "abc\r\n" * 100, ".agents/skills/deploy/SKILL.md": SKILL})
    assert {each["harness"]: each["startTokens"] for each in found["harnesses"]} == {
        "claude": 100,
        "codex": 107,
        "opencode": 107,
        "pi": 107,
    }
    assert (found["findings"], found["hypotheses"]) == ([], [])
    assert "command" in found["limits"][0]


def test_facts_and_hypotheses_stay_apart(scan):
    claude = "\n".join(
        [
            "@docs/style.md @docs/gone.md, thanks @someone",
            "[Setup](docs/setup.md#top) [Style](/docs/style.md) [Web](https://example.com/a) `[x](code.md)`",
            "Edit `src/old.py`.",
            "```\n[Example](fenced.md)\n```",
            RULE,
            "word " * 5000,
        ]
    )
    files = {"CLAUDE.md": claude, "docs/style.md": f"- {RULE}\n@../CLAUDE.md", "AGENTS.md": "Other rules."}
    found = scan(
        files | {".claude/skills/a/SKILL.md": SKILL, ".claude/skills/b/SKILL.md": "---\nname: deploy\n---\n"},
        "--harness",
        "claude",
    )
    assert faults(found) == {
        ("dead-reference", "CLAUDE.md"),
        ("dead-reference", "CLAUDE.md:2"),
        ("duplicate", "docs/style.md:1"),
        ("duplicate", ".claude/skills/b/SKILL.md"),
        ("skill-undescribed", ".claude/skills/b/SKILL.md"),
        ("not-loaded", "AGENTS.md"),
    }
    assert faults(found, "hypotheses") == {("stale-path", "CLAUDE.md:3"), ("long-context", ".")}


def test_a_link_is_no_duplicate_and_a_copy_is(scan, user):
    write_files(user.home, {".codex/AGENTS.md": RULE})
    (user.folder / "repo").mkdir()
    (user.folder / "repo/CLAUDE.md").symlink_to("AGENTS.md")
    [finding] = scan({"AGENTS.md": RULE})["findings"]
    assert finding["evidence"] == "It has the same text as ~/.codex/AGENTS.md, and both are loaded. Affects codex."


def test_what_codex_cuts_off(scan):
    found = scan({"AGENTS.md": "a" * 40_000}, "--harness", "codex")
    assert (faults(found), found["harnesses"][0]["startTokens"]) == ({("truncated", "AGENTS.md")}, 8192)


def test_mcp_servers_are_named_and_their_credentials_are_not(scan, user):
    write_files(user.home, {".codex/config.toml": '[mcp_servers.notes]\ncommand = "sh"\nargs = ["--key=s3cret"]'})
    servers = {
        "gone": {"command": "no-such-program", "env": {"KEY": "s3cret"}},
        "web": {"url": "https://a.invalid/s3cret"},
    }
    found = scan({".mcp.json": json.dumps({"mcpServers": servers}), "opencode.json": "{"})
    named = [server["name"] for each in found["harnesses"] for file in each["files"] for server in file["servers"]]
    assert named == ["gone", "web", "notes"]
    assert faults(found) == {("dead-reference", ".mcp.json"), ("not-loaded", "opencode.json")}
    assert "s3cret" not in json.dumps(found)


def test_bad_arguments(user):
    assert user.error("context", "scan", "nowhere")["code"] == "file_unreadable"
    assert "codex" in user.error("context", "scan", "--harness", "codx")["message"]
