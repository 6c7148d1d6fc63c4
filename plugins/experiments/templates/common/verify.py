"""Decides whether the agent's command is one that the made-up `ledger` tool would accept."""

import json
import os
import re
from pathlib import Path

answer = Path(os.environ["EVX_ANSWER_FILE"]).read_text(encoding="utf-8")
commands = set(re.findall(r"ledger export[^\n`]*", answer))
options = dict(re.findall(r"""--(\w+)[ =]+["']?([\w-]+)""", " ".join(commands)))

if len(commands) != 1:
    problem = "The answer should hold exactly one `ledger export` command."
elif options.get("month") != "2026-03":
    problem = f"ledger wants the month as 2026-03, and was given {options.get('month')}."
elif options.get("format") != "csv":
    problem = "The command does not ask for CSV."
else:
    problem = ""

print(json.dumps({"passed": not problem, "reason": problem or "The command is right.", "metrics": {}}))
