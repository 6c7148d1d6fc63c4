"""Trivial evals, first and fully carried, beside Inspect AI on the same work.

python -m tests.benchmarks.suites [--inspect PATH/TO/inspect] [--count 1000] [--rounds 1]
"""

import argparse
import json
import shutil
import sys
import tempfile
from pathlib import Path

from tests.benchmarks.timing import side_by_side, target, timed
from tests.support import servers
from tests.support.user import write_files

HEAD = "from pathlib import Path\nfrom evx.plugins.suites import *\n"
# `sandbox` copies a workspace of 20 files, runs a one-line agent there, and checks its work with a command.
EVALS = {
    "function": "@evaluation(cases=range({count}))\ndef test(t, case):\n    t.send(f'Say {{case}}').said(str(case))\n",
    "sandbox": "@evaluation(cases=range({count}), workspace='../workspace')\n"
    "def test(t, case):\n    t.send(f'Write answer.txt. {{case}}')\n    t.command(['sh', '{{root}}/verify.sh'])\n",
}
AGENTS = {"function": "lambda prompt: prompt", "sandbox": "Agent('command', argv=['sh', '{root}/agent.sh'])"}
INSPECT = """
from pathlib import Path
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import Score, accuracy, includes, scorer
from inspect_ai.solver import solver
from inspect_ai.util import sandbox

HERE = Path(__file__).parent

@solver
def agent(shell):
    async def solve(state, generate):
        if shell:
            await sandbox().exec(["sh", str(HERE / "agent.sh")], input=state.input_text)
        state.output.completion = state.input_text
        return state
    return solve

@scorer(metrics=[accuracy()])
def verifier():
    async def score(state, target):
        return Score(value=(await sandbox().exec(["sh", str(HERE / "verify.sh")])).success)
    return score

@task
def work(kind, count):
    if kind == "function":
        samples = [Sample(input=f"Say {n}", target=str(n)) for n in range(count)]
        return Task(samples, solver=agent(False), scorer=includes())
    files = {path.name: str(path) for path in (HERE / "workspace").iterdir()}
    samples = [Sample(input=f"Write answer.txt. {n}", files=files) for n in range(count)]
    return Task(samples, solver=agent(True), scorer=verifier(), sandbox="local")
"""


def compare(kind, folder, inspect, count, rounds):
    env = {"PATH": "/usr/bin:/bin", "HOME": str(folder), "LANG": "C.UTF-8"}
    files = {f"workspace/{n}.txt": f"line {n}\n" * 50 for n in range(20)}
    files |= {"agent.sh": "echo 42 > answer.txt\n", "verify.sh": 'read answer < answer.txt; [ "$answer" = 42 ]\n'}
    files |= {"evals/work.eval.py": HEAD + EVALS[kind].format(count=count), "peer.py": INSPECT}
    write_files(folder, files | {"experiments/e.py": f"{HEAD}experiment = Experiment(agent={AGENTS[kind]})"})

    def evx(carried):
        if not carried:
            shutil.rmtree(folder / ".evx", ignore_errors=True)
        timing = timed(
            [Path(sys.executable).with_name("evx"), "suite", "run", "--max-concurrency=4", "--json"], folder, env
        )
        start, *events = map(json.loads, (folder / "printed.txt").read_text().splitlines())
        assert start["reused"] == count * carried and sum(each.get("verdict") == "passed" for each in events) == count
        return timing

    def peer():
        flags = ["--model=mockllm/model", "--max-samples=4", "--max-subprocesses=4", "--display=plain"]
        timing = timed([inspect, "eval", "peer.py", "-T", f"kind={kind}", "-T", f"count={count}", *flags], folder, env)
        assert "accuracy1.000" in "".join((folder / "printed.txt").read_text().split())
        return timing

    contenders = {
        "evx": lambda: evx(False),
        "evx, carried": lambda: evx(True),
        **({"Inspect AI": peer} if inspect else {}),
    }
    times = {name: each.seconds for name, each in side_by_side(f"{count:,} evals: {kind}", contenders, rounds).items()}
    work = f"{count:,} trivial evals ({kind})"
    if inspect:
        ratio = times["Inspect AI"] / times["evx"]
        target(work, "3x Inspect AI", f"{ratio:.1f}x", ratio >= 3)
    share = times["evx, carried"] / times["evx"]
    target(f"{work}, all carried", "a fifth of the first run", f"{share:.2f} of it", share <= 0.2)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--inspect", help="Its command, or an empty text to leave it out. Default: install it.")
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--kind", choices=EVALS, action="append")
    options = parser.parse_args()
    inspect = servers.from_pypi("inspect-ai==0.3.299") / "inspect" if options.inspect is None else options.inspect
    for kind in options.kind or EVALS:
        with tempfile.TemporaryDirectory() as folder:
            compare(kind, Path(folder), inspect, options.count, options.rounds)


if __name__ == "__main__":
    main()
