import json
import os
import stat
from pathlib import Path

import pytest

from evx.core import EvxError
from evx.core.record import Record
from tests.support.study import VERIFIER, verdicts

CONTROLS = {"positive": {"overlay": "right"}, "negative": {"overlay": "wrong"}}


def test_an_experiment_ends_in_the_right_comparison(study):
    printed = study.run(repetitions=10)

    result = study.result()
    assert result.items() <= printed.items()
    assert (verdicts(result, "baseline"), verdicts(result, "candidate")) == ({"failed"}, {"passed"})
    assert result["comparison"] == result["comparison"] | {
        "status": "improved",
        "pairs": 10,
        "effect": 1,
        "hoeffding": [pytest.approx(0.1411, abs=1e-4), 1],
        "interval": [pytest.approx(0.1411, abs=1e-4), 1],
        "discordantP": 2 / 2**10,
    }
    assert result["trials"][0]["metrics"] == {"reads": 1}
    assert result["trials"][0]["usage"]["inputTokens"] is None
    assert stat.S_IMODE(study.output.stat().st_mode) == 0o700


def test_the_seed_decides_the_order_within_pairs(study, user):
    def order(seed):
        log, study.output = (
            user.folder / f"log-{len(os.listdir(user.folder))}",
            user.folder / f"out-{len(os.listdir(user.folder))}",
        )
        study.agent(f"cat hint.txt >> {log}; echo >> {log}")
        trials = study.run(seed=seed, repetitions=12, limits={"concurrency": 1})["trials"]
        assert log.read_text().split() == ["41" if trial["variant"] == "baseline" else "42" for trial in trials]
        assert [trial["pair"] for trial in trials] == sorted([*range(1, 13)] * 2)
        return "".join(trial["variant"][0] for trial in trials[::2])

    assert order(7) == order(7) == "bbcbcbbcbbbb"
    assert order(8) != order(7)


def test_every_trial_starts_from_the_files_as_they_were_when_the_run_began(study):
    study.agent(
        f"ls; cat hint.txt; touch junk {study.folder}/workspace/late; echo 0 > {study.folder}/candidate/hint.txt"
    )

    answers = {study.trace(trial)["answer"] for trial in study.run(repetitions=3)["trials"]}

    assert answers == {"hint.txt\n41", "hint.txt\n42"}


def test_the_agent_gets_its_prompt_and_only_the_variables_it_names(study, user):
    user.env |= {"NAMED": "yes", "UNNAMED": "no"}
    study.agent("cat; env")
    study.manifest["agent"]["env"] = ["NAMED"]

    prompt, *env = study.trace(study.run(task={"prompt": "Do {root} $HOME\n"})["trials"][0])["answer"].splitlines()

    assert prompt == "Do {root} $HOME"
    assert {line.partition("=")[0] for line in env} == {"PATH", "HOME", "TMPDIR", "LANG", "PWD", "NAMED"}
    assert f"HOME={user.home}" not in env


def test_the_verifier_is_not_told_the_variant(study):
    study.agent("echo the answer")
    study.verifier(f'(pwd; env; cat "$EVX_ANSWER_FILE"; ls "$EVX_WORKSPACE/..") >&2; {VERIFIER}')

    for trial in study.run()["trials"]:
        seen = study.evidence(trial, "check/verifier.stderr").decode()
        assert seen.startswith(f"{study.folder}\n") and "the answer" in seen
        assert "baseline" not in seen and "candidate" not in seen


def test_controls_run_before_the_first_trial(study):
    study.write({"right/answer.txt": "42", "wrong/answer.txt": "41"})

    result = study.run(verifier={"argv": ["sh", "verify.sh"], "controls": CONTROLS})

    assert [(each["id"], each["verdict"]) for each in result["controls"]] == [
        ("positive", "passed"),
        ("negative", "failed"),
    ]
    assert max(each["startedAt"] for each in result["controls"]) <= min(each["startedAt"] for each in result["trials"])


@pytest.mark.parametrize(
    ("verifier", "control"),
    [
        ("""echo '{"passed": true}'""", "negative"),
        ("""echo '{"passed": false}'""", "positive"),
        (f'grep -q 42 "$EVX_WORKSPACE/answer.txt" || exit 1; {VERIFIER}', "negative"),
    ],
)
def test_a_verifier_that_fails_a_control_starts_no_agent(study, user, verifier, control):
    study.write({"right/answer.txt": "42", "wrong/answer.txt": "41"})
    study.agent(f"touch {user.folder}/started")
    study.verifier(verifier)

    error = study.refused(verifier={"argv": ["sh", "verify.sh"], "controls": CONTROLS})

    assert error["code"] == user.error("resume", study.output)["code"] == "verifier_unqualified"
    assert control in error["message"]
    assert not (user.folder / "started").exists()
    assert verdicts(study.result()) == {"skipped"}


@pytest.mark.parametrize("files", [[], ["notes.txt"]])
def test_an_existing_output_folder_is_never_touched(study, files):
    study.output.mkdir()
    for name in files:
        (study.output / name).touch()
    before = study.output.stat()

    assert study.refused()["code"] == "output_exists"
    assert (study.output.stat().st_ctime_ns, os.listdir(study.output)) == (before.st_ctime_ns, files)


@pytest.mark.parametrize(
    ("changes", "code"),
    [
        ({"repetitons": 3}, "manifest_invalid"),
        ({"agent": {"harness": "command", "argv": ["no-such-program"]}}, "program_missing"),
        ({"agent": {"harness": "command", "argv": ["true"], "env": ["UNSET"]}}, "variable_missing"),
        ({"verifier": {"argv": ["sh verify.sh"]}}, "program_missing"),
    ],
)
def test_what_cannot_run_is_refused_before_anything_is_made(study, user, changes, code):
    assert study.refused(**changes)["code"] == code
    assert sorted(os.listdir(user.folder)) == ["home", "study"]


def test_the_record_may_not_lie_in_the_workspace(study):
    study.output = study.folder / "workspace/out"

    assert study.refused()["code"] == "output_invalid"


def test_native_windows_is_refused_before_anything_is_made(tmp_path, monkeypatch):
    output = Path(tmp_path, "out")
    with monkeypatch.context() as patch:
        patch.setattr("os.name", "nt")
        with pytest.raises(EvxError, match="Windows"), Record.drafting(output, None):
            pass
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize("template", ["keyless", "codex"])
def test_init_writes_a_valid_experiment_once(user, template):
    made = user.json("experiment", "init", "mine", "--template", template)

    assert user.json("experiment", "validate", made["manifest"])["trials"] == 20
    assert json.loads((user.folder / made["manifest"]).read_text())["agent"].get("scripted", False) == made["scripted"]
    assert user.error("experiment", "init", "mine")["code"] == "output_exists"
