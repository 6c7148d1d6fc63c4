"""Completion, typed into the real shells."""

import os
import pty
import select
import subprocess

import pytest

from evx.plugins.completion.helps import candidates, flags_in, verbs_in, walk
from tests.support import tools
from tests.support.user import wait_until

SHELLS = {
    "bash": (["--norc", "-i"], 'eval "$(evx completion bash)"'),
    "zsh": (["-f", "-i"], 'autoload compinit; compinit -u; eval "$(evx completion zsh)"'),
    "fish": (["--no-config", "-i"], "evx completion fish | source"),
}


@pytest.mark.parametrize(
    ("words", "offered"),
    [
        (["exper"], ["experiment"]),
        (["pack", "re"], ["review", "render-generated", "reset", "records-diff"]),
        (["pack", "run", "--pack", "reset", "--skip-r"], ["--skip-review", "--skip-reset"]),
        (["experiment", "run", ""], []),
        (["nonsense", "--h"], ["--help"]),
    ],
)
def test_candidates(words, offered):
    assert candidates(words) == offered


def test_every_command_has_help_and_takes_json():
    leaves = {path: text for path, text in walk() if not verbs_in(text)}

    assert ("pack", "run") in leaves
    assert [path for path, text in leaves.items() if "--json" not in flags_in(text)] == []


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes_verbs_and_files(user, shell):
    (flags, load), (ours, theirs), screen = SHELLS[shell], pty.openpty(), bytearray()
    (user.folder / "manifest.json").write_text("{}")
    argv, env = ["setsid", "--ctty", tools.program(shell), *flags], user.env | {"TERM": "dumb"}

    def shows(text):
        if select.select([ours], [], [], 0)[0]:
            screen.extend(os.read(ours, 65536))
        return text in screen

    with subprocess.Popen(argv, cwd=user.folder, env=env, stdin=theirs, stdout=theirs, stderr=theirs) as process:
        try:
            os.write(ours, f"{load}; expr 40 + 2002\n".encode())
            wait_until(lambda: shows(b"2042"))
            os.write(ours, b"evx experi\tvalid\tmanif\t\n")
            wait_until(lambda: shows(b"evx: manifest.json"), 60)
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)
