"""The Dask executor under faults and under load. Run as `python -m tests.benchmarks.scale [faults] [slots]`."""

import collections
import contextlib
import datetime
import json
import shutil
import sys
import tempfile
import time
from pathlib import Path

import psutil

from tests.benchmarks.timing import target
from tests.support.cluster import Cluster
from tests.support.study import Study
from tests.support.user import User, wait_until

VERIFIER = """read answer < "$EVX_WORKSPACE/answer.txt"; [ "$answer" = 42 ] && passed=true || passed=false
echo "{\\"passed\\": $passed}" """
COPY = 'read hint < hint.txt; echo "$hint" > answer.txt'


def journal(study):
    text = (study.output / "journal.jsonl").read_text() if study.output.exists() else ""
    return [trial for line in text.split("\n")[:-1] if (trial := json.loads(line)["trial"])]


def faults(study, folder):
    """2,000 trials here, and again on three workers of which one is killed, with the driver killed and resumed."""
    study.agent(f"{COPY}; echo $$")
    design = {"repetitions": 1000, "limits": {"concurrency": 12}}
    here = study.run(**design)
    shutil.rmtree(study.output)

    def reached(count):
        time.sleep(0.1)
        return study.output.exists() and (study.output / "journal.jsonl").read_bytes().count(b"\n") > count

    with Cluster(folder) as cluster:
        for name in "abc":
            cluster.add(name, 4)
        cluster.wait()
        study.user.env["EVX_EXECUTOR"] = cluster.address
        driver = study.user.start(*study.arguments(**design))
        wait_until(lambda: reached(600))
        cluster.process("c").kill()
        wait_until(lambda: reached(1200))
        driver.kill()
        driver.communicate()
        before = len(journal(study))
        there = study.user.json("resume", study.output)
    verdicts = [{trial["id"]: trial["verdict"] for trial in result["trials"]} for result in (here, there)]
    lost = [trial for trial in journal(study) if trial["status"] == "errored"]
    counted = collections.Counter(trial["id"] for trial in journal(study) if trial["status"] != "errored")
    same = sum(verdicts[1][id] == verdict and counted[id] == 1 for id, verdict in verdicts[0].items())
    measured = f"{same:,} the same and counted once; {len(lost)} tries lost; driver killed after {before:,}"
    holds = same == 2000 and here["comparison"] == there["comparison"]
    target("2,000 trials on Dask, a worker and the driver killed", "the verdicts of a local run", measured, holds)


def slots(study, folder, workers=2, size=200, trials=4000):
    """Agents that wait one second. Only that second counts as busy, from the first start to the last end."""
    study.agent(f"{COPY}; exec sleep 1")
    with Cluster(folder) as cluster:
        for number in range(workers):
            cluster.add(f"w{number}", size // workers)
        cluster.wait()
        study.user.env["EVX_EXECUTOR"] = cluster.address
        arguments = study.arguments(repetitions=trials // 2, limits={"concurrency": size})
        started, driver = time.time(), study.user.start(*arguments)
        parts = {"driver": [psutil.Process(driver.pid)], "scheduler": [psutil.Process(cluster.scheduler.pid)]}
        parts["Dask workers"] = [cluster.process(name) for name in cluster.workers]
        wait_until(lambda: study.output.exists() and (study.output / "journal.jsonl").stat().st_size > 5000)
        parts["outposts"] = [child for worker in parts["Dask workers"] for child in worker.children()]
        samples = []
        while driver.poll() is None:
            with contextlib.suppress(psutil.Error):
                spent = {name: sum(sum(each.cpu_times()[:2]) for each in own) for name, own in parts.items()}
                samples.append(((study.output / "journal.jsonl").stat().st_size, spent))
            time.sleep(0.5)
            if study.output.joinpath("result.json").exists():
                driver.communicate()
        whole = time.time() - started
    ended, done = (study.output / "journal.jsonl").stat(), journal(study)
    assert len(done) == trials and {trial["status"] for trial in done} == {"passed", "failed"}
    span = ended.st_mtime - min(datetime.datetime.fromisoformat(trial["startedAt"]).timestamp() for trial in done)
    print(f"{trials:,} trials in {size} slots on {workers} workers: {span:.1f} s, and {whole:.1f} s for the command.")
    busy = trials / size / span
    target(f"{size} slots on Dask, agents that wait 1 s", "80% busy", f"{busy:.0%} over {trials:,} trials", busy >= 0.8)
    (first, before), (last, after) = samples[0], next(each for each in samples if each[0] > 0.8 * ended.st_size)
    for name in parts:
        count = (last - first) / ended.st_size * trials
        print(f"  {name:14}{(after[name] - before[name]) / count * 1000:5.2f} ms of CPU for a trial")


if __name__ == "__main__":
    for name in sys.argv[1:] or ("faults", "slots"):
        with tempfile.TemporaryDirectory() as temporary:
            study = Study(User(Path(temporary)))
            study.verifier(VERIFIER)
            {"faults": faults, "slots": slots}[name](study, Path(temporary))
