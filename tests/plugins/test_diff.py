import json
import subprocess

import pytest

from tests.support import tools
from tests.support.study import VERIFIER


@pytest.fixture
def against(study, user):
    """Runs BASE with an agent that always passes. Returns a function that runs HEAD and compares."""
    study.agent("echo 42 > answer.txt")
    study.run(repetitions=12)
    base, study.output = study.output, user.folder / "head"

    def compare(*options, **changes):
        if not study.output.exists():
            study.run(**changes)
        done = user.run("diff", base, study.output, "--json", *options)
        return done.returncode, json.loads(done.stdout or done.stderr)

    return compare


def test_an_unchanged_run_passes_and_a_margin_asks_for_enough_trials(against):
    assert against()[0] == against("--margin", "30%")[0] == 0
    assert against("--margin", 0.1)[0] == 2
    assert against("--margin", 10)[0] == 1


def test_a_real_drop_exits_3_and_is_written_for_a_pull_request(against, study, user):
    study.agent("cp hint.txt answer.txt")

    status, diff = against("--markdown", "report/diff.md")

    assert status == 3 and [cell["status"] for cell in diff["cells"]] == ["regressed", "ok"]
    assert "| `baseline` | 12/12 (100%) | 0/12 (0%) | -100 |" in (user.folder / "report/diff.md").read_text()


def test_one_more_failure_is_no_regression(against, study, user):
    study.agent(f"mkdir {user.folder}/once 2> /dev/null || echo 42 > answer.txt")

    assert against()[0] == 0


def test_an_outage_is_missing_evidence_and_never_a_regression(against, study, user):
    study.agent("grep -q 41 hint.txt && kill -9 $PPID; echo 42 > answer.txt")

    status, diff = against()

    assert status == 4 and [cell["status"] for cell in diff["cells"]] == ["unmeasured", "ok"]


def test_a_task_that_vanished_exits_4(against):
    status, diff = against(task={"id": "renamed", "prompt": "Other."})

    assert status == 4 and "renamed" in diff["notes"][0]


def test_runs_that_measure_different_things_are_not_compared_silently(against, study):
    study.verifier(f"# Stricter.\n{VERIFIER}")

    status, refusal = against(task={"prompt": "Another prompt.", "workspace": "workspace"})

    assert status == 1 and "prompt" in refusal["error"]["message"] and "verify.sh" in refusal["error"]["message"]
    status, diff = against("--allow-changes")
    assert status == 0 and diff["notes"] == refusal["error"]["details"]["differences"]


def test_a_verifiers_words_stay_text_in_markdown(study, user):
    study.verifier(f"[ -e {user.folder}/out/result.json ] && echo '`@team` | ![x](y)' >&2 && exit 1; {VERIFIER}")
    study.run()
    study.output = user.folder / "head"
    study.run()

    assert user.run("diff", "out", "head", "--markdown", "diff.md").returncode == 4
    [_, code, after] = next(
        line for line in (user.folder / "diff.md").read_text().splitlines() if "@team" in line
    ).split("`")
    assert "![x](y)" in code and after == ""


def test_the_github_workflow_passes_actionlint(request):
    workflow = request.config.rootpath / "docs/examples/evx.yml"

    subprocess.run([tools.from_conda("actionlint") / "actionlint", workflow], check=True)


def test_an_outage_in_base_does_not_open_the_gate(against, study, user):
    study.agent("kill -9 $PPID")
    against()

    assert user.run("diff", "head", "out").returncode == 4


@pytest.mark.parametrize(
    "verifier", [{"argv": ["sh", "../own.sh"]}, {"argv": ["sh", "-c", ". ../own.sh"], "files": ["../own.sh"]}]
)
def test_a_changed_verifier_is_noticed_wherever_it_lies(study, user, verifier):
    for study.output, comment in ((user.folder / "out", "# Old."), (user.folder / "head", "# New.")):
        study.write({"../own.sh": f"{comment}\n{VERIFIER}"})
        study.run(verifier=verifier)

    assert "own.sh differs" in user.error("diff", "out", "head")["message"]
    assert user.error("diff", "out", "out", "--markdown", "out/journal.jsonl")["code"] == "output_invalid"
