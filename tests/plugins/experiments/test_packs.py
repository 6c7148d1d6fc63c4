"""Experiments over a whole pack, on the demo product with its scripted agent."""

import httpx
import pytest

from evx.plugins.demo.surfaces import notes
from tests.support.study import verdicts


@pytest.fixture
def product(study, user, bubblewrap):
    with notes(study.folder / "notes") as env:
        user.env |= env
        study.manifest |= {"task": None, "verifier": None, "scope": "these-tasks", "execution": {"kind": "local"}}
        study.manifest |= {"agent": {"harness": "demo", "scripted": True}, "limits": {"concurrency": 4}}
        yield lambda: httpx.get(
            f"{env['NOTES_URL']}/notes", headers={"Authorization": f"Bearer {env['NOTES_TOKEN']}"}, trust_env=False
        ).json()


def approve(user, pack):
    user.json("pack", "review", "--pack", pack, "--approve")


def test_two_surfaces_are_compared_task_by_task_and_the_product_is_left_clean(study, user, product):
    changes = {"pack": {"file": "notes/pack.yaml"}, "variants": {"baseline": {"surface": "mcp"}, "candidate": {}}}
    assert user.json("experiment", "validate", study.save(**changes))["trials"] == 12
    assert study.refused()["code"] == "pack_unreviewed"
    approve(user, study.folder / "notes/pack.yaml")

    result = study.run()

    assert [(task["id"], task["baseline"], task["candidate"]) for task in result["tasks"]] == [
        ("add-note", 2, 2),
        ("add-notebook", 0, 2),
        ("archive-note", 2, 2),
    ]
    assert product() == []
    assert user.json("experiment", "validate", study.output)["valid"]


def test_two_versions_of_a_cli_are_compared(study, user, product):
    pack = (study.folder / "notes/pack.yaml").read_text()
    study.write(
        {"next/pack.yaml": pack, "next/notes": "#!/bin/sh\nexit 0\n", "other.yaml": pack.replace("Milk", "Tea")}
    )
    (study.folder / "next/notes").chmod(0o755)
    study.manifest["pack"] = {"file": "notes/pack.yaml", "surface": "cli", "tasks": ["add-note"]}
    assert "only `surfaces`" in study.refused(variants={"baseline": {}, "candidate": {"pack": "other.yaml"}})["message"]
    for folder in ("notes", "next"):
        approve(user, study.folder / folder / "pack.yaml")

    result = study.run(variants={"baseline": {}, "candidate": {"pack": "next/pack.yaml"}})

    assert (verdicts(result, "baseline"), verdicts(result, "candidate")) == ({"passed"}, {"failed"})
