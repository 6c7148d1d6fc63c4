import json

import pytest

from evx.plugins.demo.surfaces import notes
from tests.support.user import write_files

RECORD = {"schema": "ax.normalized-result/v2", "product": "shop", "surface": "api", "harness": "codex", "model": None}
RECORD |= {"standard_set_version": "1", "tasks_total": 12, "tasks_passed": 12}


@pytest.mark.parametrize(
    ("changes", "options", "status"),
    [
        ({}, [], 0),
        ({"tasks_passed": 11}, [], 0),
        ({"tasks_passed": 11}, ["--margin", "0.1"], 2),
        ({"tasks_passed": 5}, [], 3),
        ({"tasks_passed": 5, "tasks_errored": 7}, [], 4),
        ({"tasks_passed": 0, "tasks_total": 0, "blocked": "missing-credential"}, [], 4),
        ({"surface": "cli"}, [], 4),
        ({"standard_set_version": "2"}, [], 1),
        ({"standard_set_version": "2"}, ["--allow-changes"], 0),
        ({"tasks_total": 13}, [], 1),
        ({"tasks_passed": 13}, [], 1),
        ({"tasks_passed": "all"}, [], 1),
    ],
)
def test_ax_evals_records(user, changes, options, status):
    files = {"base/a": RECORD, "base/same": RECORD, "head/a": RECORD | changes}
    write_files(user.folder, {f"{name}.normalized.json": json.dumps(record) for name, record in files.items()})

    done = user.run("pack", "records-diff", "--base", "base", "--head", "head", "--out", "diff.md", *options)

    assert done.returncode == status and "Traceback" not in done.stderr
    assert status == 1 or "| 12/12 (100%) |" in (user.folder / "diff.md").read_text()


def test_both_commands_agree_on_two_runs_of_a_pack(user):
    run = ["pack", "run", "--pack", "notes/pack.yaml", "--skip-review", "--harness", "demo", "--sandbox", "local"]
    run += ["--scripted", "--surface", "cli", "--attempts", 2, "--output"]
    with notes(user.folder / "notes") as env:
        user.env |= env
        user.run(*run, "base")
        (user.folder / "notes/notes").write_text("#!/bin/sh\n")
        user.run(*run, "head")

    one, other = (
        user.run("diff", "base", "head", "--json"),
        user.run("pack", "records-diff", "--base", "base", "--head", "head", "--json"),
    )

    assert one.returncode == other.returncode == 3
    first, second = (json.loads(done.stdout) for done in (one, other))
    assert first["scripted"] and second["scripted"] and first["cells"][0]["base"]["trials"] == 6
    assert first["cells"][0] | {"cell": ""} == second["cells"][0] | {"cell": ""}
