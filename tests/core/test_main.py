import json
import os
import pty
import subprocess

import pytest

from evx.core import __version__


def in_terminal(user, *arguments):
    screen, terminal = pty.openpty()
    user.env["TERM"] = "xterm"
    process = user.start(*arguments, stdout=terminal, stderr=terminal)
    os.close(terminal)
    shown = subprocess.run(["cat"], stdin=screen, capture_output=True).stdout
    os.close(screen)
    return process.wait(), shown.decode()


def test_version(user):
    assert user.run("--version").stdout == f"evx {__version__}\n"
    assert user.json("--version") == {"version": __version__}


def test_shared_options_may_stand_before_the_command(user):
    assert json.loads(user.run("--json", "judge", "list").stdout) == user.json("judge", "list")
    assert user.error("--timeout", 1, "auth", "--api-origin=nonsense", "tokens", "list")["code"] == "origin_invalid"
    assert user.run("help", "experiment", "run").stdout.startswith("Usage: evx experiment run")


@pytest.mark.parametrize(
    ("arguments", "nearest"),
    [
        (["experimnt"], "experiment"),
        (["--verison"], "--version"),
        (["experiment", "compar"], "compare"),
        (["experiment", "run", "m.json", "--ouput", "x"], "--output"),
        (["experiment", "run", "m.json"], "--output"),
    ],
)
def test_a_usage_error_exits_1_and_suggests_the_nearest_name(user, arguments, nearest):
    error = user.error(*arguments)

    assert error["code"] == "usage" and nearest in error["message"] and "--help" in error["fix"]


def test_a_terminal_gets_words_and_obeys_none_of_an_agents(user, study):
    study.agent(r"printf '\033]0;title\007\033[2J' >&2; exit 1")

    status, shown = in_terminal(user, *study.arguments())

    assert status == 0 and "4/4 trials" in shown and "INCONCLUSIVE" in shown and '"schema"' not in shown
    assert r"\x1b]0;title" in shown and "\x1b]0;" not in shown
    status, shown = in_terminal(user, *study.arguments())
    assert status == 1 and "[output_exists]" in shown and "Next: " in shown


def test_a_pipe_gets_json_without_asking(user, study):
    done = user.run(*study.arguments())

    assert json.loads(done.stdout)["cloud"] == {"status": "local-only", "reason": "requested"}
    assert "4/4 trials" in done.stderr and "cost unknown" in done.stderr
