import os
import sys
import threading

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evx.core import Command, Ending, Runner
from evx.core.capture import Capture
from tests.support.user import wait_until


@pytest.fixture
def runner(tmp_path):
    return Runner(folder=tmp_path, output_bytes=1 << 20)


def shell(runner, script, timeout=60, **options):
    env = {"PATH": os.defpath, "HOME": f"{runner.folder}/home"}
    return runner.run(Command(argv=("sh", "-c", script), cwd=str(runner.folder), env=env, **options), timeout)


DETACHED = [
    "tail -f /dev/null $PWD &",
    "setsid tail -f /dev/null $PWD > /dev/null 2>&1 &",
    "(env -i setsid nohup sh -c \"trap '' TERM; tail -f /dev/null $PWD & tail -f /dev/null $PWD\" &) &",
]


@pytest.mark.parametrize("detach", DETACHED)
@pytest.mark.parametrize(("rest", "ending"), [("sleep 0.2", Ending.FINISHED), ("sleep 600", Ending.TIMED_OUT)])
def test_nothing_outlives_a_command(runner, user, detach, rest, ending):
    exit = shell(runner, f"{detach} {rest}", timeout=60 if ending is Ending.FINISHED else 0.3)

    assert exit.ending is ending
    assert user.processes() == []


def test_commands_that_run_at_once_do_not_kill_each_others_children(runner):
    exits = []
    waiting = threading.Thread(
        target=lambda: exits.append(
            shell(runner, "(sh -c 'touch up; until [ -e go ]; do sleep 0.01; done; echo alive' &) | cat")
        )
    )
    waiting.start()
    wait_until((runner.folder / "up").exists)
    shell(runner, "setsid sleep 600 &")
    (runner.folder / "go").touch()
    waiting.join()

    assert exits[0].stdout.read() == b"alive\n"


def test_a_command_that_kills_its_supervisor_is_still_cleared(runner, user):
    exit = shell(runner, "setsid tail -f /dev/null $PWD & kill -9 $PPID; sleep 600")

    assert exit.ending is Ending.OUTAGE
    assert user.processes() == []
    assert shell(runner, "echo next").stdout.read() == b"next\n"


def test_commands_still_run_after_the_process_that_forks_supervisors_was_killed(runner):
    breeder = psutil.Process(int(shell(runner, "echo $PPID").stdout.read())).parent()
    assert breeder.ppid() == os.getpid()
    for keeper in breeder.children():
        keeper.kill()
        keeper.wait()
    breeder.kill()
    wait_until(lambda: breeder.status() == psutil.STATUS_ZOMBIE)

    assert shell(runner, "echo again").stdout.read() == b"again\n"


def test_a_command_that_stops_its_supervisor_still_times_out(runner):
    assert shell(runner, "kill -STOP $PPID; sleep 600", timeout=0.5).ending is Ending.TIMED_OUT


@pytest.mark.parametrize("script", ["yes", "yes >&2", "tr -d '\\n' < /dev/zero"])
def test_endless_output_ends_at_the_limit(runner, script):
    exit = shell(runner, script)

    assert exit.ending is Ending.FLOODED
    assert exit.stdout.size + exit.stderr.size == 1 << 20


def test_long_input_neither_blocks_nor_needs_a_reader(runner):
    data = os.urandom(900_000)

    assert shell(runner, "cat", stdin=data).stdout.read() == data
    assert shell(runner, "exit 0", stdin=data).ending is Ending.FINISHED


@pytest.mark.parametrize(
    ("script", "code", "said"), [("echo why >&2; exit 3", 3, "status 3: why"), ("kill -SEGV $$", -11, "signal 11")]
)
def test_a_crash_is_explained(runner, script, code, said):
    exit = shell(runner, script)

    assert (exit.ending, exit.code) == (Ending.CRASHED, code)
    assert exit.explained().endswith(said)


def test_a_program_that_cannot_start_did_not_crash(runner):
    (runner.folder / "text").write_text("no shebang")
    (runner.folder / "text").chmod(0o755)
    for program in ("no-such-program", "./text"):
        assert runner.run(Command(argv=(program,), cwd=str(runner.folder)), 60).ending is Ending.OUTAGE


def test_a_command_inherits_three_streams_and_default_signals(runner):
    listing = "import os; print(sorted(os.listdir('/dev/fd')))"

    assert shell(runner, f'{sys.executable} -c "{listing}"').stdout.read() == b"['0', '1', '2', '3']\n"
    assert shell(runner, "yes | head -1").stderr.read() == b""


@given(st.lists(st.sampled_from([b"\n", b"drop", b"dr", b"op", b"keep", b"\xff"])), st.integers(1, 9))
def test_noise_is_dropped_by_whole_lines_however_the_stream_is_cut(pieces, size):
    data, capture = b"".join(pieces), Capture(os.curdir, 1 << 20, b"drop")
    for start in range(0, len(data), size):
        capture.add(data[start : start + size])
    capture.finish()

    assert capture.read() == b"".join(line for line in data.splitlines(keepends=True) if not line.startswith(b"drop"))
