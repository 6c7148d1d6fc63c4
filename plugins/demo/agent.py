"""The demo's scripted agent. It really calls each surface of Notes, and believes what it is told."""

import json
import os
import re
import shlex
import subprocess
import sys

_HTTP = """\
import http.client, os
connection = http.client.HTTPConnection(os.environ["NOTES_URL"].removeprefix("http://"))
connection.request({method!r}, {path!r}, {body!r}, {{"Authorization": "Bearer " + os.environ["NOTES_TOKEN"]}})
print(connection.getresponse().read())"""


def tell(**event: object) -> None:
    print(json.dumps(event), flush=True)


def shell(*words: str) -> bool:
    done = subprocess.run(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    tell(kind="command", tool="shell", text=shlex.join(words), output=done.stdout, failed=bool(done.returncode))
    return not done.returncode


def sdk(call: str) -> bool:
    return shell("python3", "-c", f"import evx.targets.demo.sdk as notes; print(notes.{call})")


def mcp(tool: str, **arguments: str) -> bool:
    [(name, argv)] = json.loads(os.environ["EVX_MCP"]).items()
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "demo", "version": "1"}}
    messages: list[dict[str, object]] = [
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": {"name": tool, "arguments": arguments}},
    ]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        assert server.stdin and server.stdout
        for message in messages:
            print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)
            reply = server.stdout.readline() if "id" in message else ""
    tell(kind="mcp", tool=f"mcp__{name}__{tool}", input=arguments, output=reply)
    return True


def solve(surface: str, task: str, name: str) -> bool:
    archives = task == "archive-note"
    match surface, task:
        case "api", _:
            method, path = ("PATCH", f"/notes/{name}") if archives else ("POST", f"/{task.removeprefix('add-')}s")
            body = json.dumps({"archived": True} if archives else {"title": name})
            return shell(sys.executable, "-c", _HTTP.format(method=method, path=path, body=body))
        case "cli", _:
            return shell("notes", task.removesuffix("-note"), name)
        case "sdk", "add-note":
            return sdk(f"create_note({name!r})") or sdk(f"create_note({name!r}, tags=[])")
        case "sdk", _:
            return sdk(f"update_note({name!r}, archived=True)" if archives else f"create_notebook({name!r})")
    return mcp("archive_note", id=name) if archives else task == "add-note" and mcp("create_note", title=name)


if __name__ == "__main__":
    asked = re.search(r'(?s)## Surface: (\w+).*## Task (\S+).*?"(.*?)"', sys.stdin.read())
    tell(kind="message", text="Done." if asked and solve(*asked.groups()) else "I found no way to do that.")
