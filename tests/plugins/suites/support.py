"""A user's suite, and what `evx suite run --json` says about it."""

import contextlib
import json
import os
import pty
import textwrap

from tests.support.user import write_files

IMPORTS = "import os, time; from pathlib import Path; from evx.plugins.suites import *\n"
LOG = """
    def log(text):
        with open(Path(__file__).with_name("calls.log"), "a") as file:
            print(text, file=file)
"""
ECHO = """
    from journal import log
    def echo(prompt):
        log(prompt)
        return Reply(prompt, calls=[], usage=Usage(input_tokens=1, output_tokens=1, cost_usd=0.5))
"""


def python(text):
    """Its first line of text is line 2 of the file."""
    return IMPORTS + textwrap.dedent(text).removeprefix("\n")


def saying(word, wanted=None, options=""):
    return f"@evaluation({options})\ndef test(t):\n    t.send({word!r}).said({wanted or word!r})\n"


def in_terminal(user, *arguments):
    ours, theirs = pty.openpty()
    process, shown = user.start(*arguments, stdout=theirs, stderr=theirs), b""
    os.close(theirs)
    with open(ours, "rb", buffering=0) as terminal, contextlib.suppress(OSError):
        while chunk := terminal.read(1 << 16):
            shown += chunk
    process.wait()
    return shown.decode()


class Suite:
    def __init__(self, user, files=()):
        self.user, self.folder = user, user.folder
        self.write({"journal.py": LOG})
        self.write({"evx.config.py": "config = Config()", "agents.py": ECHO, **dict(files)})

    def write(self, files):
        write_files(self.folder, {name: python(text) if name.endswith(".py") else text for name, text in files.items()})

    def experiment(self, name, options=""):
        self.write({f"experiments/{name}.py": f"from agents import *\nexperiment = Experiment(agent=echo, {options})"})

    def calls(self):
        """What was logged since this was last asked."""
        log = self.folder / "calls.log"
        lines = log.read_text().splitlines() if log.exists() else []
        log.unlink(missing_ok=True)
        return lines

    def start(self, *arguments):
        return self.user.start("suite", "run", *arguments, "--json")

    def run(self, *arguments):
        return Stream(self.start(*arguments))

    def dry(self, *arguments):
        slots = self.user.json("suite", "run", *arguments, "--dry")["slots"]
        return {slot["evalId"]: f"{slot['reason']}: {slot['detail']}".removesuffix(": ") for slot in slots}

    def trials(self, stream):
        folder = self.folder / ".evx/record" / stream.receipt["runIds"][0]
        lines = map(json.loads, (folder / "journal.jsonl").read_text().splitlines())
        return {line["trial"]["id"].split(":")[1]: line["trial"] for line in lines if line["trial"]}


class Stream:
    def __init__(self, process):
        self.stdout, self.stderr = process.communicate()
        self.code = process.returncode
        assert self.stdout and "core/main.py" not in self.stderr, self.stderr
        self.start, *self.events, last = map(json.loads, self.stdout.splitlines())
        assert (self.start["event"], last["type"]) == ("start", "receipt")
        self.receipt = last["receipt"]

    def of(self, name):
        return [event for event in self.events if event["event"] == name]

    @property
    def verdicts(self):
        return {event["evalId"]: event["verdict"] for event in self.of("eval")}

    @property
    def reasons(self):
        return {
            event["evalId"]: event.get("fact") or event["reason"] for event in self.of("failure") + self.of("error")
        }
