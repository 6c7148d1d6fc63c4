"""Whose fault it was decides the verdict, and no finished trial is lost."""

import json
import sys

import pytest

from tests.support.study import VERIFIER, verdicts


@pytest.mark.parametrize(
    ("then", "ending"),
    [("exit 3", "crashed"), ("kill -9 $$", "crashed"), ("sleep 600", "timed_out"), ("yes", "flooded")],
)
def test_an_agent_that_does_not_finish_has_failed_whatever_it_left(study, then, ending):
    study.agent(f"echo 42 > answer.txt; {then}")
    limits = {"timeoutSeconds": 0.5 if ending == "timed_out" else 600, "outputMegabytes": 2, "retries": 2}

    result = study.run(limits=limits)

    assert {(each["verdict"], each["ending"], each["attempt"]) for each in result["trials"]} == {("failed", ending, 1)}
    assert result["comparison"]["status"] == "inconclusive"


@pytest.mark.parametrize(
    "fault", ["""echo '{"passed": true}'; exit 1""", """echo '{"passed": "yes"}'""", "true", "sleep 600", "yes"]
)
def test_a_verifier_that_breaks_gives_errored_and_no_inference(study, fault):
    study.verifier(f'if grep -q 41 "$EVX_WORKSPACE/hint.txt"; then {fault}; exit; fi; {VERIFIER}')
    verifier = {"argv": ["sh", "verify.sh"], "timeoutSeconds": 3}

    result = study.run(verifier=verifier, limits={"outputMegabytes": 1, "retries": 2, "concurrency": 4})

    assert (verdicts(result, "baseline"), verdicts(result, "candidate")) == ({"errored"}, {"passed"})
    assert {trial["attempt"] for trial in result["trials"]} == {1}  # Another roll could hide a wrong answer.
    expected = dict.fromkeys(("effect", "hoeffding", "interval", "discordantP")) | {"status": "incomplete", "pairs": 0}
    assert expected.items() <= result["comparison"].items()


def test_odd_output_is_kept_as_it_came_and_the_result_stays_strict_json(study, user):
    study.agent(
        r"""cat; head -c 5000000 /dev/zero | tr '\0' x; printf '\377\355\240\200\0'; touch "$(printf '\377')" """
    )
    reply = (
        r"""json.dumps({"passed": True, "reason": "\ud800" + "r" * 3_000_000, "metrics": {"\udfff": float("nan")}})"""
    )
    study.write({"verify.py": f"import json, os\nopen(os.environ['EVX_ANSWER_FILE']).read()\nprint({reply})"})
    prompt = "界" * 70_000

    result = study.run(task={"prompt": prompt + "\ud800"}, verifier={"argv": [sys.executable, "verify.py"]})

    assert verdicts(result) == {"passed"}
    raw = (prompt + "\ufffd").encode() + b"x" * 5_000_000 + b"\xff\xed\xa0\x80\0"
    assert study.evidence(result["trials"][0], "agent.stdout") == raw
    assert len(json.dumps(result["trials"], ensure_ascii=False, allow_nan=False).encode()) < 20_000
    assert user.json("experiment", "validate", study.output)["valid"]
    assert verdicts(user.json("regrade", study.output)) == {"passed"}


def test_nothing_of_the_agent_writes_while_the_verifier_reads(study, user):
    late = "sleep 0.2; while :; do echo 42 > answer.txt; done"
    study.agent(f"echo 41 > answer.txt; (env -i setsid sh -c '{late}' {user.folder} &)")
    study.verifier(f"sleep 0.5; {VERIFIER}")

    result = study.run(limits={"concurrency": 4})

    assert verdicts(result) == {"failed"}
    assert user.processes() == []


@pytest.mark.parametrize(
    "mess",
    [
        'rm -rf "$PWD"',
        'rm -rf "$(dirname "$PWD")"',
        'w=$PWD; cd; rm -rf "$w"; ln -s {key} "$w"',
        "mkfifo pipe; ln -s loop loop; ln -s {key} key; mkdir locked; chmod 0 locked",
    ],
)
def test_a_wrecked_workspace_is_a_failure_and_harms_nothing_else(study, user, mess):
    study.write({"key/answer.txt": "42"})
    study.agent(mess.format(key=study.folder / "key"))
    user.env["TMPDIR"] = str(user.home)

    assert verdicts(study.run()) == {"failed"}
    assert (study.folder / "key/answer.txt").read_text() == "42"
    assert list(user.home.iterdir()) == []


def test_a_verifier_edited_during_the_run_decides_nothing(study, user):
    study.agent(f"""echo 'echo "{{\\"passed\\": true}}"' > {study.folder}/verify.sh""")

    assert study.refused()["code"] == "input_changed"
    assert verdicts(study.result()) == {"skipped"}
