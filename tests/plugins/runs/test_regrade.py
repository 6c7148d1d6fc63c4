import json
import shutil

import pytest

from tests.support.study import VERIFIER, verdicts


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_mended_verifier_sees_what_the_agent_left_and_no_agent_starts(study, user):
    study.write({"workspace/old.txt": ""})
    study.agent(f"echo >> {user.folder}/calls; cp hint.txt answer.txt; rm old.txt; chmod 750 answer.txt; echo said")
    study.verifier('echo tampered > "$EVX_WORKSPACE/answer.txt"; exit 1')
    old, before = study.run(), snapshot(study.output)
    intact = '[ ! -e "$EVX_WORKSPACE/old.txt" -a -x "$EVX_WORKSPACE/answer.txt" ] && grep -q said "$EVX_ANSWER_FILE"'
    study.verifier(f"{intact} || exit 1; {VERIFIER}")
    for name in ("workspace", "candidate"):
        shutil.rmtree(study.folder / name)
    (study.folder / "agent.sh").unlink()

    new = user.json("regrade", study.output)

    assert verdicts(old) == {"errored"} and new["comparison"]["effect"] == 1
    assert new["cites"] == {"runId": old["runId"], "planDigest": old["planDigest"], "purpose": "regrade"}
    assert (user.folder / "calls").read_text() == "\n" * 4
    assert snapshot(study.output) == before
    shutil.rmtree(study.output)
    assert user.json("experiment", "validate", new["output"])["evidenceChecked"]


def test_an_agent_that_crashed_stays_failed(study, user):
    study.agent("exit 1")
    study.run()
    study.verifier("""echo '{"passed": true}'""")

    assert verdicts(user.json("regrade", study.output)) == {"failed"}
    assert user.json("regrade", study.output)["output"].endswith("out-regrade-2")


def test_damaged_evidence_is_errored_and_never_a_pass(study, user):
    trial = next(trial for trial in study.run()["trials"] if trial["variant"] == "baseline")
    answer = json.loads(study.evidence(trial, "changes.json"))["entries"][0]["content"]
    (study.output / "evidence" / answer).write_text("42")

    assert verdicts(user.json("regrade", study.output), "baseline") == {"errored"}


def test_the_new_verifier_must_pass_its_controls(study, user):
    study.run()
    lenient = {"argv": ["echo", '{"passed": true}'], "controls": {"negative": {}}}
    study.write({"other.yaml": json.dumps(study.manifest | {"verifier": lenient})})

    assert (
        user.error("regrade", study.output, "--manifest", study.folder / "other.yaml")["code"] == "verifier_unqualified"
    )


def test_trials_that_never_ran_stay_skipped_even_on_resume(study, user):
    study.agent(f"touch {user.folder}/started")
    study.refused(verifier={"argv": ["false"], "controls": {"negative": {}}})
    study.save(verifier={"argv": ["sh", "verify.sh"]})

    new = user.json("regrade", study.output, "--output", "new")

    assert verdicts(new) == verdicts(user.json("resume", "new")) == {"skipped"}
    assert not (user.folder / "started").exists()


@pytest.mark.parametrize(
    ("agent", "test", "verdict"),
    [
        ("echo 1 > build; sleep 0.05; echo 2 > src", "[ ! src -nt build ]", "failed"),
        ("touch hint.txt", "[ hint.txt -nt {root}/verify.sh ]", "passed"),
        (
            "echo 42 > real; ln -s $PWD/real link; echo $PWD/real > path",
            "grep -q 42 link && grep -q 42 $(cat path)",
            "passed",
        ),
    ],
)
def test_an_unchanged_verifier_gives_the_same_verdicts(study, user, agent, test, verdict):
    user.env["TMPDIR"] = str(user.home)
    study.agent(agent)
    check = test.format(root=study.folder)
    study.verifier(f"""cd "$EVX_WORKSPACE"; {check} && echo '{{"passed": true}}' || echo '{{"passed": false}}'""")

    assert verdicts(study.run()) == verdicts(user.json("regrade", study.output)) == {verdict}
    assert list(user.home.iterdir()) == []
