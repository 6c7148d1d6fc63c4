"""What evx adds to a trial, beside promptfoo and a bare loop. Run as `python -m tests.benchmarks.trials`."""

import functools
import json
import shutil
import sys
import tempfile
from pathlib import Path

from tests.benchmarks.timing import side_by_side, target, timed
from tests.support import tools
from tests.support.study import Study, verdicts
from tests.support.user import BIN, User

AGENTS = {
    "same output": "echo 42 > answer.txt",
    "new output": "echo 42 > answer.txt; echo $$ $PWD; echo $PWD > note.txt",
}
VERIFIER = """read answer < "$EVX_WORKSPACE/answer.txt" && [ "$answer" = 42 ] && echo '{"passed": true}'"""
PROVIDER = """\
import { execFile } from "node:child_process";
import { cp, mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { resolve } from "node:path";
import { promisify } from "node:util";

const shell = (script, options) => promisify(execFile)("sh", [resolve(script)], options);

export default class Trial {
  id = () => "trial";
  async callApi() {
    const workspace = await mkdtemp(resolve(tmpdir(), "trial-"));
    await cp("workspace", workspace, { recursive: true });
    await shell("agent.sh", { cwd: workspace });
    const verdict = await shell("verify.sh", { env: { ...process.env, EVX_WORKSPACE: workspace } });
    await rm(workspace, { recursive: true });
    return { output: verdict.stdout };
  }
}
"""


def evx(study, count, kind="local", concurrency=4):
    shutil.rmtree(study.output, ignore_errors=True)
    arguments = study.arguments(repetitions=count // 2, limits={"concurrency": concurrency}, execution={"kind": kind})
    timing = timed([BIN / "evx", *arguments], study.folder, study.user.env)
    assert verdicts(study.result()) == {"passed"}
    return timing


def floor(study, count):
    return timed(
        [sys.executable, "-P", Path(__file__).with_name("bare_trials.py"), str(count)], study.folder, study.user.env
    )


def promptfoo(study, count):
    install = tools.cached(
        "promptfoo-0.126.0", ["npm", "install", "--prefix", ".", "promptfoo@0.126.0"], path=[tools.node()]
    )
    cases = [{"vars": {"n": n}, "assert": [{"type": "contains", "value": "true"}]} for n in range(count)]
    config = {"prompts": ["{{n}}"], "providers": ["file://provider.mjs"], "tests": cases}
    study.write({"provider.mjs": PROVIDER, "promptfooconfig.json": json.dumps(config)})
    argv = [tools.node() / "node", install / "node_modules/.bin/promptfoo", "eval", "-j4", "--no-cache", "--no-table"]
    env = study.user.env | {"PROMPTFOO_DISABLE_TELEMETRY": "1", "PROMPTFOO_DISABLE_UPDATE": "1"}
    return timed(["unshare", "-rn", *argv], study.folder, env)  # It exits 0 only when every case passed.


def main(folder):
    study = Study(User(folder))
    study.write({f"workspace/{number}.txt": "Some text to copy.\n" * 55 for number in range(19)})
    study.verifier(VERIFIER)
    for title, script in AGENTS.items():
        study.agent(script)
        contenders = {each.__name__: functools.partial(each, study, 1000) for each in (floor, promptfoo, evx)}
        bare, peer, ours = side_by_side(f"1,000 trials, 4 at a time, {title}", contenders).values()
        speed, cost = peer.seconds / ours.seconds, ours.seconds / bare.seconds
        target(
            f"1,000 trials, {title}",
            "3x promptfoo, 1.5x the time of a bare loop, 100 MiB",
            f"{ours.seconds:.1f} s: {speed:.1f}x, {cost:.2f}x, {ours.mebibytes:.0f} MiB",
            speed >= 3 and cost <= 1.5 and ours.mebibytes < 100,
        )
    ours = evx(study, 10_000)
    target("10,000 trials", "150 MiB", f"{ours.seconds:.0f} s, {ours.mebibytes:.0f} MiB", ours.mebibytes < 150)
    kinds = {kind: functools.partial(evx, study, 200, kind, 1) for kind in ("local", "confined", "linux-observed")}
    local, *others = side_by_side("200 trials, one at a time", kinds).values()
    confined, observed = ((each.seconds - local.seconds) / 200 * 1000 for each in others)
    measured = f"{confined:.0f} ms; `linux-observed` {observed:.0f} ms"
    target("`confined`", "50 ms more than `local` for a trial", measured, confined <= 50)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
