"""A small experiment for tests to vary. The baseline's hint is wrong and the candidate's is right."""

import json
import subprocess
import sys
from pathlib import Path

from tests.support.user import write_files

VERIFIER = """\
if [ "$(cat "$EVX_WORKSPACE/answer.txt" 2>/dev/null)" = 42 ]; then passed=true; else passed=false; fi
printf '{"passed": %s, "reason": "read answer.txt", "metrics": {"reads": 1}}' $passed
"""
ANSWER_VERIFIER = VERIFIER.replace("$EVX_WORKSPACE/answer.txt", "$EVX_ANSWER_FILE")


class Study:
    def __init__(self, user):
        self.user = user
        self.folder = user.folder / "study"
        self.path = self.folder / "manifest.json"
        self.output = user.folder / "out"
        self.manifest = {
            "schema": "evx.experiment/v1",
            "name": "hint",
            "hypothesis": "A right hint helps.",
            "task": {"prompt": "Copy hint.txt to answer.txt.", "workspace": "workspace"},
            "variants": {"baseline": {}, "candidate": {"overlay": "candidate"}},
            "agent": {"harness": "command", "argv": ["sh", "{root}/agent.sh"]},
            "verifier": {"argv": ["sh", "verify.sh"]},
            "repetitions": 2,
            "seed": 7,
        }
        self.write({"workspace/hint.txt": "41", "candidate/hint.txt": "42", "verify.sh": VERIFIER})
        self.agent("cp hint.txt answer.txt")

    def write(self, files):
        write_files(self.folder, files)

    def agent(self, script):
        self.write({"agent.sh": script + "\n"})

    def verifier(self, script):
        self.write({"verify.sh": script + "\n"})

    def use(self, harness, model, **agent):
        """Put a real CLI, on a scripted model, in the place of the script."""
        self.user.install(harness)
        name = {"claude": "sonnet", "codex": "gpt-5.5"}.get(harness, "m1")
        self.manifest["agent"] = {"harness": harness, "model": name, "baseUrl": model.url, "scripted": True, **agent}

    def save(self, **changes):
        self.manifest |= changes
        self.path.write_text(json.dumps(self.manifest))
        return self.path

    def arguments(self, **changes):
        return "experiment", "run", self.save(**changes), "--output", self.output, "--local-only"

    def run(self, **changes):
        return self.user.json(*self.arguments(**changes))

    def one_trial(self, prefix=(), **changes):
        argv = [*prefix, sys.executable, "-P", Path(__file__).with_name("one_trial.py"), *self.arguments(**changes)]
        subprocess.run(argv, env=self.user.env, cwd=self.user.folder, check=True, stdout=subprocess.DEVNULL)
        return self.result()["trials"][0]

    def refused(self, **changes):
        return self.user.error(*self.arguments(**changes))

    def result(self):
        return json.loads((self.output / "result.json").read_text())

    def evidence(self, trial, name):
        return (self.output / next(each["path"] for each in trial["artifacts"] if each["name"] == name)).read_bytes()

    def trace(self, trial):
        return json.loads(self.evidence(trial, "trace.json"))


def verdicts(result, variant=None):
    return {trial["verdict"] for trial in result["trials"] if variant in (None, trial["variant"])}
