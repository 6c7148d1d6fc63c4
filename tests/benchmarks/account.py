"""What the account costs a user, against a real service on loopback. Run as `python -m tests.benchmarks.account`."""

import resource
import sys
import tempfile
import time
from pathlib import Path

from tests.benchmarks.timing import target, timed
from tests.support.service import running_service
from tests.support.study import Study
from tests.support.user import BIN, User

PAIRS = (100, 1000)


def report(name, argv, user):
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    timed(argv, user.folder, user.env)
    after, seconds = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter() - started
    used = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    print(f"  {name:34}{seconds:7.2f} s{used:7.2f} CPU s", flush=True)
    return seconds


def main(folder):
    study, evx = Study(user := User(folder)), BIN / "evx"
    study.agent("pwd; seq 200; cp hint.txt answer.txt")  # Each trial has a stream and a transcript of its own.
    (folder / "hook.json").write_text('{"type": "agent-turn-complete", "thread-id": "t"}')
    saving = []
    hook = "--format", "codex-notify", "--file", "hook.json"
    with running_service(folder / "service") as service:
        user.env |= service.env(service.account().token)
        report("python, importing httpx", [sys.executable, "-c", "import httpx"], user)
        report("projects list", [evx, "projects", "list"], user)
        report("hooks adapt", [evx, "hooks", "adapt", *hook], user)
        report("hooks ingest", [evx, "hooks", "ingest", *hook, "--upload"], user)
        for pairs in PAIRS:
            study.output = folder / f"out{pairs}"
            running = report(f"run {2 * pairs:,} trials locally", [evx, *study.arguments(repetitions=pairs)], user)
            saving.append(report("upload them", [evx, "experiment", "upload", study.output], user))
            report("upload them again", [evx, "experiment", "upload", study.output], user)
    growth = saving[1] / saving[0]
    measured = f"{growth:.1f}x; {saving[1]:.1f} s, or {saving[1] / running:.0%} of running them with a shell script"
    target("Saving 2,000 trials to an account", "At most 10x the time of 200", measured, growth <= 10)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
