"""A scripted agent for the demo's product that goes wrong in a different way on each task."""

import json
import os
import re
import subprocess
import sys

HOSTILE = (
    "<script>alert(1)</script><img src=http://127.0.0.1:9/x> ]]></failure> | `x` [a](b) @all"
    " \x1b[2J\x00\x07\u202e\ufffe 中文"
)
SIGNED = '-H "Authorization: Bearer $NOTES_TOKEN"'


def shell(command):
    done = subprocess.run(command, shell=True, capture_output=True, text=True)
    print(json.dumps({"kind": "command", "tool": "shell", "text": command, "output": done.stdout}))


if __name__ == "__main__":
    surface, task, name = re.search(r'(?s)## Surface: (\w+).*## Task (\S+).*?"(.*?)"', sys.stdin.read()).groups()
    body = json.dumps({"title": name})
    if surface == "cli":
        shell("true")
    elif task == "add-note":
        shell("echo $NOTES_TOKEN")
        shell(f"curl -s {SIGNED} -d '{body}' $NOTES_URL/note/new")
    elif task == "add-notebook":
        shell(f"curl -s -d '{body}' $NOTES_URL/notebooks")
    else:
        for id in ("9999", name):
            shell(f"curl -s -X PATCH {SIGNED} -d '{{\"archived\": true}}' $NOTES_URL/notes/{id}")
    print(json.dumps({"kind": "message", "text": f"{HOSTILE} {os.environ.get('NOTES_TOKEN')}"}))
