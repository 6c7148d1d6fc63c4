import json
import os
import random
import signal
import subprocess
import time

import pytest

from evx.plugins.testing import Refuse, Say
from tests.support import tools
from tests.support.study import ANSWER_VERIFIER, VERIFIER, verdicts
from tests.support.user import last_error, wait_until


def journaled(study):
    path = study.output / "journal.jsonl"
    lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
    return [trial for line in lines if (trial := json.loads(line)["trial"])]


def count(path):
    return len(path.read_bytes().splitlines()) if path.exists() else 0


@pytest.mark.parametrize("seed", range(4))
def test_kill_9_at_any_moment_repeats_only_what_was_in_flight(study, user, seed):
    chance, calls = random.Random(seed), user.folder / "calls"
    user.env["TMPDIR"] = str(user.home)
    study.agent(f"echo >> {calls}; setsid tail -f /dev/null {user.folder}/study & sleep 0.03; cp hint.txt answer.txt")
    command = study.arguments(repetitions=40, limits={"concurrency": 3})
    kept, kills = [], 5
    for _ in range(kills):
        process = user.start(*command, start_new_session=True)
        goal = count(calls) + chance.choice([0, 1, 5, 12])  # With 0, the kill lands in the start-up.
        wait_until(lambda: count(calls) >= goal and study.output.exists())  # noqa: B023
        time.sleep(chance.uniform(0, 0.03 if count(calls) > len(kept) + 3 else 0.4))
        (os.killpg if chance.random() < 0.5 else os.kill)(process.pid, signal.SIGKILL)
        process.communicate()
        wait_until(lambda: not user.processes())
        assert journaled(study)[: len(kept)] == kept
        kept, command = journaled(study), ("resume", study.output)

    result = user.json("resume", study.output)

    assert journaled(study)[: len(kept)] == kept
    assert sorted(trial["id"] for trial in journaled(study)) == sorted(trial["id"] for trial in result["trials"])
    assert 80 <= count(calls) <= 80 + 3 * kills
    assert (result["comparison"]["pairs"], result["comparison"]["effect"]) == (40, 1)
    assert user.json("experiment", "validate", study.output)["valid"]
    assert list(user.home.iterdir()) == []


@pytest.fixture
def halfway(study, user):
    """A run whose third trial waits until the file `go` exists."""
    calls = user.folder / "calls"
    study.agent(
        f"echo >> {calls}; [ $(wc -l < {calls}) = 3 ] && tail -f /dev/null {calls} > /dev/null; cp hint.txt answer.txt"
    )
    process = user.start(*study.arguments(limits={"concurrency": 1}), start_new_session=True)
    wait_until(lambda: any("tail -f" in line for line in user.processes()))
    yield process
    process.kill()
    process.communicate()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_ctrl_c_exits_130_with_a_resumable_record(study, user, halfway, number):
    os.killpg(halfway.pid, number)
    error = last_error(halfway.communicate()[1])

    assert (halfway.returncode, error["code"], error["fix"]) == (130, "cancelled", f"evx resume {study.output}")
    assert user.processes() == []
    assert [trial["verdict"] == "skipped" for trial in study.result()["trials"]] == [False, False, True, True]
    assert study.result()["comparison"]["status"] == "incomplete"
    assert user.json("experiment", "validate", study.output)["valid"]

    trials = user.json("resume", study.output)["trials"]

    assert count(user.folder / "calls") == 5
    assert [[earlier["ending"] for earlier in trial["earlierTries"]] for trial in trials] == [
        [],
        [],
        ["interrupted"],
        [],
    ]


def test_a_trial_cancelled_during_its_check_is_not_paid_for_again(study, user):
    calls, checking = user.folder / "calls", user.folder / "checking"
    study.agent(f"echo >> {calls}; echo 42 > answer.txt")
    study.verifier(f"[ -e {checking} ] || {{ touch {checking}; sleep 600; }}; {VERIFIER}")
    process = user.start(*study.arguments(limits={"concurrency": 1}))
    wait_until(checking.exists)
    process.send_signal(signal.SIGINT)
    process.communicate()

    assert verdicts(user.json("resume", study.output)) == {"passed"}
    assert count(calls) == 4


def test_two_writers_are_refused(study, user, halfway):
    assert user.error("resume", study.output)["code"] == "run_busy"


def test_a_resume_uses_the_frozen_files_and_refuses_an_edited_script(study, user, halfway):
    halfway.kill()
    halfway.wait()
    script = (study.folder / "agent.sh").read_text()
    with (study.output / "journal.jsonl").open("ab") as journal:
        journal.write(b'{"schema":"evx.journal/v1","tri')
    study.write({"candidate/hint.txt": "0", "manifest.json": "", "agent.sh": "echo 42 > answer.txt"})

    assert "agent.sh" in user.error("resume", study.output)["message"]
    study.write({"agent.sh": script})
    assert user.json("resume", study.output)["comparison"]["effect"] == 1


def test_resuming_a_finished_run_changes_nothing(study, user):
    study.run()
    before = {path: path.read_bytes() for path in study.output.rglob("*") if path.is_file()}
    study.agent("exit 1")

    user.json("resume", study.output)

    assert {path: path.read_bytes() for path in study.output.rglob("*") if path.is_file()} == before
    assert user.error("resume", study.folder)["code"] == "run_not_found"


@pytest.mark.parametrize("filled", ["out", "tmp"])
def test_a_full_disk_loses_no_finished_trial_and_blames_no_agent(study, user, filled):
    unshare = [tools.program("unshare"), "--map-root-user", "--mount"]
    if subprocess.run([*unshare, "true"]).returncode:
        tools.unavailable("user namespaces")
    (user.folder / "disk").mkdir()
    calls = user.folder / "calls"
    study.agent(
        f"echo >> {calls}; [ $(wc -l < {calls}) = 3 ] && cat /dev/zero > {user.folder}/disk/filler\n"
        "head -c 9000 /dev/urandom; echo 42 > answer.txt"
    )
    output, tmp = ("disk/out", user.home) if filled == "out" else ("out", user.folder / "disk")
    script = f"""
        mount -t tmpfs -o size=4m none disk; export TMPDIR={tmp}
        evx experiment run {study.save(repetitions=5, limits={"concurrency": 1})} --output {output} 2> first.err
        echo $? > first.status; rm disk/filler; evx resume {output} --json
    """

    done = subprocess.run([*unshare, "sh", "-c", script], cwd=user.folder, env=user.env, capture_output=True, text=True)

    assert (user.folder / "first.status").read_text() == "1\n"
    assert last_error((user.folder / "first.err").read_text())["code"] == "disk_full"
    assert verdicts(json.loads(done.stdout)) == {"passed"}
    assert count(calls) == (10 if filled == "out" else 11)


def test_an_outage_is_retried_within_bounds_and_every_try_stays_on_record(study, user, model, vendor):
    model.script = lambda request: Refuse(401) if len(model.requests) in (1, 2) else Say("42")
    study.verifier(ANSWER_VERIFIER)
    study.use("pi", model)

    first = study.run(limits={"concurrency": 1, "retries": 1})
    second = user.json("resume", study.output, "--retry-errored")

    assert (first["trials"][0]["verdict"], first["trials"][0]["attempt"]) == ("errored", 2)
    assert first["comparison"]["status"] == "incomplete" and study.result()["trials"] == first["trials"]
    assert verdicts(second) == {"passed"} and second["cites"]["runId"] == first["runId"]
    assert [earlier["verdict"] for earlier in second["trials"][0]["earlierTries"]] == ["errored", "errored"]
    assert len(model.requests) == 6
    assert user.error("resume", second["output"], "--retry-errored")["code"] == "nothing_to_retry"
    assert user.error("resume", study.output, "--retry-errored")["code"] == "already_retried"


def test_time_for_which_evx_is_suspended_is_not_the_agents(study, user):
    go, waiting = user.folder / "go", user.folder / "waiting"
    study.agent(
        f"touch {waiting}; until [ -e {go} ]; do sleep 0.05; done; head -c 2000000 /dev/zero; echo 42 > answer.txt"
    )
    process = user.start(*study.arguments(limits={"timeoutSeconds": 4, "concurrency": 1}))
    wait_until(waiting.exists)
    process.send_signal(signal.SIGSTOP)
    go.touch()
    time.sleep(4.5)
    process.send_signal(signal.SIGCONT)
    process.communicate()

    assert verdicts(study.result()) == {"passed"}
