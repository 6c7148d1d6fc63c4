import base64
import hashlib
import json
import os
import signal

from tests.support.secrets import noise, survives
from tests.support.study import verdicts
from tests.support.user import wait_until, write_files

SECRET = noise(11) + '"/' + noise(12)
QUOTING_VERIFIER = """\
import json, os
said = open(os.environ["EVX_ANSWER_FILE"]).read()
print(json.dumps({"passed": False, "reason": "It said " + said, "metrics": {"said": said, "reads": 1}}))
"""


def exported(user, run, name="copy"):
    """The receipt, and all the text of the copy."""
    receipt = user.json("export", run, "--output", name)
    files = [path for path in (user.folder / name).rglob("*") if path.is_file()]
    return receipt, "\n".join(path.read_text() for path in files)


def quoting(study):
    study.write({"verify.py": QUOTING_VERIFIER})
    return {"argv": ["python", "verify.py"]}


def test_a_run_without_secrets_keeps_its_bytes(study, user):
    study.run()
    receipt, _ = exported(user, study.output)
    assert {file["status"] for file in receipt["files"]} == {"unchanged"}
    assert any(file["name"].startswith("workspace/answer.txt") for file in receipt["files"])
    for file in receipt["files"]:
        assert (user.folder / "copy" / file["path"]).read_bytes() == (study.output / file["path"]).read_bytes()
    assert user.json("experiment", "validate", "copy", "--schema-only")["valid"]
    assert user.error("export", study.output, "--output", "copy")["code"] == "output_exists"
    assert user.error("export", study.output, "--output", study.output / "copy")["code"] == "output_invalid"


def test_secrets_stay_out_after_they_have_left_the_environment(study, user):
    secrets = {name: noise(20, name) for name in ("ENCODED", "WRITTEN", "PROMPT_TOKEN", "START_TOKEN", "UNSEEN_TOKEN")}
    secrets["ACME"] = SECRET
    user.env |= secrets
    study.write({"workspace/config": secrets["START_TOKEN"]})
    study.agent(
        'echo "$ACME"; echo "x$ENCODED" | base64 >&2; echo "$WRITTEN" > "$WRITTEN.txt"; printf "\\377$ACME" > raw'
    )
    study.manifest["agent"]["env"] = ["ACME", "ENCODED", "WRITTEN", "PATH"]
    study.manifest["task"]["prompt"] = f"Use {secrets['PROMPT_TOKEN']}."
    done = user.run(*study.arguments(verifier=quoting(study)))
    assert "It said [REDACTED:known-value]" in done.stderr
    printed, kept = json.loads(done.stdout), study.result()
    assert printed["trials"][0]["artifacts"] == kept["trials"][0]["artifacts"]
    assert study.evidence(kept["trials"][0], "agent.stdout") == f"{SECRET}\n".encode()
    record = b"".join(path.read_bytes() for path in study.output.rglob("*") if path.is_file())
    assert secrets["UNSEEN_TOKEN"].encode() not in record
    assert not any(survives(value, (study.output / "sightings.jsonl").read_text()) for value in secrets.values())

    for name in secrets:
        del user.env[name]
    reading = ".read() + open(os.environ['EVX_WORKSPACE'] + '/config').read()"
    study.write({"verify.py": QUOTING_VERIFIER.replace(".read()", reading)})
    regraded = user.run("regrade", study.output, "--output", "again")
    assert secrets["START_TOKEN"] in (user.folder / "again/result.json").read_text()
    receipt, first = exported(user, study.output)
    _, second = exported(user, "again", "second")
    for text in (done.stdout + done.stderr, regraded.stdout + regraded.stderr, first, second):
        assert [name for name, value in secrets.items() if survives(value, text)] == []
    for file in receipt["files"]:
        copy = user.folder / "copy" / file["path"]
        assert file["sha256"] == (hashlib.sha256(copy.read_bytes()).hexdigest() if copy.exists() else None)
        assert (file["status"] == "unchanged") == (file["sha256"] == file["originalSha256"])
        assert (file["status"] == "redacted") == bool(file["redaction"])
    assert [file["name"].split()[0] for file in receipt["files"] if file["reason"]] == ["workspace/raw"]


def test_a_killed_run_and_its_resume_under_another_key(study, user):
    study.agent(f'echo "$ACME"; mkdir {user.folder}/one || ! mkdir {user.folder}/two || exec sleep 60')
    study.manifest["agent"]["env"] = ["ACME"]
    user.env["ACME"] = SECRET
    process = user.start(*study.arguments(verifier=quoting(study), limits={"concurrency": 1}))
    wait_until((user.folder / "two").exists)
    os.kill(process.pid, signal.SIGKILL)
    process.communicate()
    user.env["ACME"] = noise(21)
    _, killed = exported(user, study.output, "killed")
    resumed = user.run("resume", study.output)
    del user.env["ACME"]
    _, finished = exported(user, study.output)
    assert "It said [REDACTED" in killed
    assert json.loads(resumed.stdout)["comparison"]["pairs"] == 2
    assert not survives(SECRET, killed + resumed.stdout + resumed.stderr + finished)
    assert not survives(noise(21), finished)


def test_a_login_that_an_agent_renews_stays_out_also_of_a_retry(study, user):
    old, new = noise(40), noise(41)
    logins = [json.dumps({"acme": {"type": "api", "key": token}}) for token in (old, new, noise(42))]
    write_files(user.home, {".pi/agent/auth.json": logins[0]})
    renew = f"cp {study.folder}/new {user.home}/.pi/agent/auth.json"
    study.write({"new": logins[1]})
    study.agent(f'[ "$1" = --version ] || {{ echo {old} {new}; {renew}; }}')
    study.manifest["agent"] |= {"harness": "pi", "model": "acme/m1", "scripted": True}
    assert verdicts(study.run(limits={"concurrency": 1})) == {"errored"}
    write_files(user.home, {".pi/agent/auth.json": logins[2]})
    user.json("resume", study.output, "--retry-errored", "--output", "retry")
    _, text = exported(user, "retry")
    assert "[REDACTED:known-value] [REDACTED:known-value]" in text
    assert not survives(old, text)
    assert not survives(new, text)


def test_a_secret_that_equals_evx_s_own_words_bends_nothing(study, user):
    user.env |= {"A_TOKEN": "1", "B_TOKEN": "passed", "C_TOKEN": "baseline"}
    done = user.run(*study.arguments())
    printed, kept = json.loads(done.stdout), study.result()
    assert "2 of 2 passed" in done.stderr
    assert printed["trials"] == [trial | {"metrics": {}} for trial in kept["trials"]]
    assert [printed[key] for key in ("comparison", "variants")] == [kept[key] for key in ("comparison", "variants")]
    receipt, _ = exported(user, study.output)
    assert any("JSON key" in (file["reason"] or "") for file in receipt["files"])


def test_errors_that_quote_a_verifier_are_redacted(study, user):
    user.env["ACME_TOKEN"] = SECRET
    study.verifier('printf "%0270d $ACME_TOKEN" 0 >&2; exit 3')
    done = user.run(*study.arguments())
    assert "errored: The verifier" in done.stderr
    study.output = user.folder / "other"
    error = study.refused(verifier={"argv": ["sh", "verify.sh"], "controls": {"negative": {}}})
    assert "[REDACTED:known-value]" in error["message"]
    assert not survives(SECRET, done.stdout + done.stderr + error["message"])


def test_damage_and_a_broken_redactor_let_nothing_out(study, user):
    user.env["ACME_TOKEN"] = SECRET
    study.write({"workspace/config": base64.b64encode(SECRET.encode())})
    study.agent("cat config; echo warning >&2")
    trial = study.run()["trials"][0]
    del user.env["ACME_TOKEN"]
    paths = {each["name"]: study.output / each["path"] for each in trial["artifacts"]}
    paths["agent.stderr"].write_text("edited")
    paths["agent.stdout"].unlink()
    receipt, text = exported(user, study.output)
    assert {file["reason"] for file in receipt["files"]} == {
        None,
        "It no longer has its recorded hash.",
        "It is missing, or is not a plain file.",
    }
    assert not survives(SECRET, text)

    entries = "[evx.redactor]\nbroken = no_such_module\n"
    files = {"METADATA": "Name: broken\nVersion: 1\n", "entry_points.txt": entries}
    write_files(user.folder / "site/broken-1.dist-info", files)
    user.env["PYTHONPATH"] = str(user.folder / "site")
    assert user.error("export", study.output, "--output", "second")["code"] == "plugin_broken"
    del user.env["PYTHONPATH"]
    (study.output / "sightings.jsonl").unlink()
    assert user.error("export", study.output, "--output", "second")["code"] == "record_damaged"
    assert not (user.folder / "second").exists()
