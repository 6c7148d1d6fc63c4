"""Commands and Python entry points on a usual input and on ten times as much, as whole processes.

python -m tests.benchmarks.commands [SCENE]...

A scene makes its input at a size, and yields what to time: the words after `evx`, or a line of Python.
"""

import json
import shlex
import sys
import tempfile
from pathlib import Path

from tests.benchmarks.timing import target, timed
from tests.support.shop import CREATE, Desk, Shop
from tests.support.study import Study
from tests.support.user import BIN, User, write_files


def fixed(user, size):
    yield from ("demo", "doctor", "plugins list", "plugins new harness mine", "completion bash", "integrations path")
    yield from ("experiment init new", "experiment schema", "pack schema", "audit --offline", "discover --offline")
    yield "experiment plan --baseline 50% --effect 20%"
    yield from ("judge list", "judge describe quality.faithfulness", "judge schema", "judge docs")


def experiments(user, size):
    study = Study(user)
    study.agent("pwd; seq 200; cp hint.txt answer.txt")
    study.save(repetitions=100 * size)
    yield "experiment validate study/manifest.json"
    yield "experiment run study/manifest.json --output out"
    yield from ("experiment validate out", "experiment compare out", "resume out", "regrade out")
    yield from ("diff out out-regrade", "show --record out", "view --record out --html page.html")
    for format in ("record", "junit", "markdown", "csv", "atif", "otel"):
        yield f"export out --format {format} --output {format}"


def packs(user, size):
    with Shop() as shop:
        desk, steps = Desk(user, shop), [{"path": "/items", "json": {"name": "Probe {ns}"}, "capture": {"gid": "id"}}]
        tasks = [CREATE | {"id": f"t{number}", "reference": steps} for number in range(12 * size)]
        desk.save(tasks=tasks, rate_limit={"per_second": 1000})
        for verb in ("review --approve", "init", "check-env", "qualify", "exec-plan"):
            yield f"pack {verb} --pack shop.yaml"
        ns = desk.plan()
        desk.report({task["id"]: {"gid": shop.add(name=f"Probe {ns}")} for task in tasks})
        yield "pack verify-generated --pack shop.yaml --results results"
        yield "from evx.plugins.packs.api import *; check_approval('shop.yaml')"
        yield "from evx.plugins.packs.api import *; verify_generated_pack('shop.yaml', ['results'])"
        yield "pack render-generated --snapshot results/generated-eval.snapshot.json"
        yield "pack records-diff --base results --head results --out diff.md"
        yield "pack reset --pack shop.yaml --run-dir results"
        yield "pack run --pack shop.yaml -o run --agent-command true --scripted --sandbox local --min-pass-rate 0"
        probes = [{"path": "/items", "expect": 401}] * 5
        plan = {"name": "shop", "kind": "api", "url": shop.url, "probes": probes, "repetitions": size}
        write_files(user.folder, {"plan.json": json.dumps(plan)})
        yield "inspect plan.json --output inspected.json"


def authoring(user, size):
    def content(**more):
        schema = {"type": "object", "properties": {"name": {"type": "string"}, **more}}
        return {"description": "The thing.", "content": {"application/json": {"schema": schema}}}

    reply, paths = {"responses": {"200": content(id={"type": "string"})}}, {}
    for number in range(50 * size):
        paths[f"/things{number}"] = {"post": {"requestBody": content(), **reply}}
        paths[f"/things{number}/{{id}}"] = {"get": reply, "delete": reply, "patch": {"requestBody": content(), **reply}}
    about = {"openapi": "3.1.0", "info": {"title": "Things"}, "servers": [{"url": "https://things.example.com"}]}
    skill = "---\nname: s{0}\ndescription: Skill {0}.\n---\n" + "Step {0} is to read [this](notes.md).\n" * 50
    skills = {f".claude/skills/s{number}/SKILL.md": skill.format(number) for number in range(20 * size)}
    turn = '{"type": "turn.started"}\n{"type": "turn.completed", "usage": {"input_tokens": 9, "output_tokens": 1}}\n'
    write_files(user.folder, {"api.json": json.dumps(about | {"paths": paths}), "turns": turn * 10 * size, **skills})
    yield "pack ingest --openapi api.json --out things.json"
    yield "pack generate --from things.json --deterministic --out things.yaml"
    yield from ("smells --openapi api.json --html smells.html", "context scan")
    yield "hooks adapt --format codex-jsonl --file turns --run-id 00000000-0000-4000-8000-000000000000"


def suites(user, size):
    yield "suite init --example"
    example = (user.folder / "evals/example.eval.py").read_text()
    write_files(user.folder, {f"evals/example/{number}.eval.py": example for number in range(50 * size)})
    yield from ("suite list", "suite experiments", "suite run example --dry", "suite run example")
    yield from ("suite run example --junit carried.xml", "suite debug example example/1", "show", "suite clean")


def judging(user, size):
    def row(number, sentences=3):
        text = "".join(f"Order {number}-{part} ships on Monday. " for part in range(sentences))
        return json.dumps({"input": "When does it ship?", "output": text, "contexts": [text], "ok": number % 3 > 0})

    rows = "\n".join(map(row, range(500 * size)))
    write_files(user.folder, {"rows.jsonl": rows, "one.json": row(0, 200 * size)})
    for verb in ("run rows.jsonl", "check one.json", "gate one.json"):
        yield f"judge --backend mock {verb} --evals security.secrets_exposure"
    yield "judge --backend mock calibrate rows.jsonl --eval quality.faithfulness --label ok"
    for call in ("evaluate(one, evals, 'mock')", "evaluate_dataset('rows.jsonl', evals, 'mock')"):
        start = "one, evals = json.load(open('one.json')), ['quality.faithfulness']"
        yield f"from evx.plugins.judge import {call.partition('(')[0]}; import json; {start}; {call}"


def measure(scene, size):
    with tempfile.TemporaryDirectory() as temporary:
        user = User(Path(temporary))
        user.env["TMPDIR"] = temporary
        for line in scene(user, size):
            python = line.startswith("from ")
            argv = [sys.executable, "-c", line] if python else [BIN / "evx", *shlex.split(line)]
            yield line.rpartition("; ")[2] if python else f"evx {line}", timed(argv, user.folder, user.env)


def main(names):
    growths = {}
    for scene in (fixed, experiments, packs, authoring, suites, judging):
        if not names or scene.__name__ in names:
            usual, large = dict(measure(scene, 1)), dict(measure(scene, 10)) if scene is not fixed else {}
            for title, timing in usual.items():
                figures = (
                    f"{each.seconds:7.2f} s{each.mebibytes:5.0f} MiB" for each in (timing, large.get(title)) if each
                )
                print(f"  {title[:60]:60}", *figures, flush=True)
            growths |= {title: timing.seconds / usual[title].seconds for title, timing in large.items()}
    if growths:
        worst = max(growths, key=growths.get)
        measured = f"{growths[worst]:.1f}x at worst, for `{' '.join(worst.split()[:3])}`"
        target(
            f"{len(growths)} commands and calls on ten times the input", "10x the time", measured, growths[worst] <= 10
        )


if __name__ == "__main__":
    main(sys.argv[1:])
