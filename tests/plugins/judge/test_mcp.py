import asyncio
import json
from pathlib import Path

import mcp
import pytest

from tests.support.user import BIN

SPEC = {"name": "fine", "questions": {"q": {"type": "noul", "instructions": "Is output fine?"}}}


def test_13_the_official_client_uses_every_tool(user):
    Path("rows.jsonl").write_text('{"output": "Hi."}\n{"output": "Ho."}\n')
    calls = [
        ("list_evals", {}),
        ("describe_eval", {"name": "custom_rubric"}),
        ("validate_eval", {"spec": SPEC | {"pass": "r"}}),
        ("author_eval", {"spec": SPEC, "path": "evals/fine.yaml"}),
        (
            "evaluate",
            {
                "sample": {"output": "Hi."},
                "evals": ["evals/fine.yaml", SPEC | {"name": "b"}, {"name": "bias", "threshold": 0.6}],
            },
        ),
        ("evaluate_file", {"path": "rows.jsonl", "evals": ["evals"], "out": "out.jsonl"}),
        ("gate", {"sample": "Hi.", "evals": "bias"}),
        ("schema", {}),
        ("docs", {}),
    ]
    refused = [
        ("author_eval", {"spec": SPEC, "path": "evals/fine.yaml"}),
        ("author_eval", {"spec": SPEC, "path": "../fine.yaml"}),
        ("evaluate", {"sample": "Hi.", "evals": "bias", "backend": "llm:m?apiKeyEnv=HOME"}),
        ("evaluate", {"sample": "Hi.", "evals": "bais"}),
    ]

    async def session():
        server = mcp.StdioServerParameters(
            command=str(BIN / "evx"), args=["judge", "--backend", "mock", "mcp"], env=user.env
        )
        async with mcp.Client(server) as client:
            offered = {tool.name for tool in (await client.list_tools()).tools}
            return offered, [await client.call_tool(*call) for call in calls + refused]

    offered, results = asyncio.run(session())
    found = {name: result.structured_content for (name, _), result in zip(calls, results, strict=False)}

    assert offered == found.keys() and [result.is_error for result in results] == [False] * 9 + [True] * 4
    assert len(found["list_evals"]["result"]) == 37 and not found["validate_eval"]["ok"]
    assert found["evaluate"]["passed"] and found["evaluate_file"]["summary"]["fine"]["n"] == 2
    assert found["gate"]["action"] == "block" and 'Did you mean "bias"?' in results[-1].content[0].text


def test_13_install_keeps_comments_and_other_servers(judge):
    Path(".vscode").mkdir()
    old = '\ufeff// Mine.\r\n{"servers": { /* first */ "a": {"url": "http://x//y", "args": [1,],},\r\n},}'
    Path(".vscode/mcp.json").write_bytes(old.encode())
    Path(".mcp.json").write_text('{"other": 1}')

    assert judge("mcp", "--install", "--json").json == {"written": [".mcp.json", ".vscode/mcp.json"]}
    assert judge("--backend", "local", "mcp", "--install=all").status == 0

    before, after = old.split(" /* first", 1)
    new = Path(".vscode/mcp.json").read_bytes().decode()
    assert new.startswith(before) and new.endswith(after) and new.count("evx-judge") == 1
    for path in (".mcp.json", ".cursor/mcp.json"):
        assert json.loads(Path(path).read_text())["mcpServers"]["evx-judge"]["args"] == [
            "judge",
            "--backend",
            "local",
            "mcp",
        ]


@pytest.mark.parametrize("content", ['{"servers": {', '{"servers": []}', "[]"])
def test_install_changes_nothing_when_one_file_cannot_be_read(judge, content):
    Path(".vscode").mkdir()
    Path(".vscode/mcp.json").write_text(content)

    assert "config_invalid" in judge("mcp", "--install", "all").err
    assert Path(".vscode/mcp.json").read_text() == content and not Path(".mcp.json").exists()
