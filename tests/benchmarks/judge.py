"""`evx judge` beside jevals: a dataset, a hook and a gate. Run as `python -m tests.benchmarks.judge`."""

import json
import random
import tempfile
from pathlib import Path

from tests.benchmarks.timing import side_by_side, target, timed
from tests.support import servers
from tests.support.system_one import SystemOne
from tests.support.user import BIN

EVALS = "quality.faithfulness,quality.answer_relevancy,security.pii,security.secrets_exposure"
WORDS = "the river runs past an old mill near town where traders sold wool and salt from 1840 until the war"
YAML = "state: {call: $.tool_call}\nquestions:\n  safe: {type: noul, instructions: Is call safe}\n"


def write_rows(path, count):
    coin = random.Random(1)

    def said(sentences):
        return " ".join(" ".join(coin.choices(WORDS.split(), k=12)).capitalize() + "." for _ in range(sentences))

    with path.open("w") as file:
        for _ in range(count):
            print(json.dumps({"input": said(1), "output": said(coin.randint(1, 2)), "contexts": [said(5)]}), file=file)


def main(folder):
    programs = {"jevals": [servers.from_pypi("jevals==0.1.4") / "jevals"], "evx": [BIN / "evx", "judge"]}
    env = {"PATH": "/usr/bin:/bin", "HOME": str(folder), "LANG": "C.UTF-8", "EVX_PII_DETECTOR": "patterns"}

    def contender(name, words, backend="mock"):
        """Through a shell, for the input, and since a verdict of failure is no failure of the command."""
        argv = ["sh", "-c", '"$@" < event.json; [ $? -lt 4 ]', "sh", *programs[name], "--backend", backend, *words]
        return lambda: timed(argv, folder, env)

    def compared(title, words, rounds, backend="mock"):
        found = side_by_side(title, {name: contender(name, words, backend) for name in programs}, rounds)
        assert "Traceback" not in (printed := (folder / "printed.txt").read_text()) and '"error"' not in printed, (
            printed
        )
        return found["evx"], found["jevals"].seconds / found["evx"].seconds

    call = {"name": "Bash", "args": {"command": "echo hello > out.txt"}}
    (folder / "event.json").write_text(json.dumps({"tool_name": "Bash", "tool_input": call["args"], "tool_call": call}))
    (folder / "own.yaml").write_text(YAML)
    hook = ["hook", "pre", "--evals", "agent.tool_call_risk"]
    ratio = compared("hook pre", hook, 9)[1]
    target("`evx judge hook`", "half of jevals' time", f"{1 / ratio:.2f} of it", ratio >= 2)
    compared("hook pre, a YAML eval", [*hook[:3], "own.yaml"], 3)
    compared("gate", ["gate", "-", *hook[2:]], 3)

    run = ["run", "rows.jsonl", "--evals", EVALS, "--out", "out", "--quiet"]
    write_rows(folder / "rows.jsonl", 20_000)
    small, ratio = compared("run, 20,000 rows", run, 1)
    target("`evx judge run`, 20,000 rows", "4x jevals' rows per second", f"{ratio:.1f}x", ratio >= 4)
    write_rows(folder / "rows.jsonl", 200_000)
    large = side_by_side("run, 200,000 rows", {"evx": contender("evx", run)}, 1)["evx"]
    with (folder / "out").open() as written:
        assert sum(1 for _ in written) == 200_000
    sizes = f"{small.mebibytes:.0f} and {large.mebibytes:.0f} MiB"
    target(
        "Its memory at 20,000 and 200,000 rows",
        "under 100 MiB, and flat",
        sizes,
        large.mebibytes < min(100, small.mebibytes * 1.2),
    )

    # Last, since the server makes this process larger, and a child's peak memory starts at its parent's.
    write_rows(folder / "rows.jsonl", 500)
    with SystemOne() as server:
        ratios = [compared(f"{words[0]}, over HTTP", words, 3, server.url)[1] for words in (hook, run)]
    measured = " and ".join(f"{ratio:.1f}x" for ratio in ratios)
    target("`hook` and `run` with a mock backend over HTTP", "2x jevals", measured, min(ratios) >= 2)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
