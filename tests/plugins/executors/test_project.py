"""What a worker gets of the project's folder."""

import pytest

from evx.core import Arm, EvxError, Plan, Store, pins
from evx.plugins.executors.remote import project
from tests.support.user import write_files


def copied(tmp_path, root, *argv):
    (store := Store(tmp_path, durable=False)).folder.mkdir()
    pinned = tuple(pins.pin([argv], root, "agent"))
    arm = Arm(id="", harness="", argv=argv)
    plan = Plan(name="", job="", root=str(root), seed=0, tasks=(), arms=(arm,), slots=(), pins=pinned)
    return project.lay_out(project.freeze(plan, store), plan, store, tmp_path / "mirror")


def test_logins_runs_and_environments_stay_behind(tmp_path):
    kept = [".dockerignore", ".env.example", ".evxignore", "data/a.csv", "run.sh"]
    staying = [".env", "data/.env.local", ".git/config", "out/journal.jsonl", "out/x", "py/pyvenv.cfg", "data/big.bin"]
    write_files(root := tmp_path / "p", dict.fromkeys(kept + staying, "x") | {".evxignore": "*.bin\n!.env.example\n"})

    plan = copied(tmp_path, root, "sh", f"{root}/run.sh", f"--data={root}/data", f"{root}-other")

    there = tmp_path / f"mirror{root}"
    assert sorted(str(path.relative_to(there)) for path in there.rglob("*") if path.is_file()) == kept
    assert plan.arms[0].argv == ("sh", f"{there}/run.sh", f"--data={there}/data", f"{root}-other")
    assert plan.root == str(there) and not pins.edited(plan, "agent")


def test_a_program_that_would_stay_behind_is_refused(tmp_path):
    write_files(root := tmp_path / "p", {".venv/pyvenv.cfg": "x", ".venv/bin/python": "x"})

    with pytest.raises(EvxError, match=r"\.venv/bin/python, which is among the files that workers do not get"):
        copied(tmp_path, root, "{root}/.venv/bin/python")


def test_a_whole_home_is_never_sent(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))

    with pytest.raises(EvxError, match="that would be all of"):
        copied(tmp_path, tmp_path)
