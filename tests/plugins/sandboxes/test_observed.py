import json
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evx.plugins.sandboxes.confined import syscalls
from evx.plugins.testing import Say, Shell
from tests.support.study import verdicts

OBSERVED = {"kind": "linux-observed"}


def commands(trace, source):
    return [event["text"] for event in trace["events"] if (event["kind"], event["source"]) == ("command", source)]


def test_a_command_that_codex_drops_from_its_stream_is_observed(study, user, model, vendor, bubblewrap):
    dropped = 'echo "403 permission denied"; exit 1'
    model.script = [Shell(dropped), Say("")]
    study.use("codex", model)
    for number in range(5):  # Codex drops it only when it ends at once, which it may not on a busy machine.
        study.output = user.folder / f"plain-{number}"
        if not (reported := commands(study.trace(study.one_trial()), "agent")):
            break
    assert reported == []
    study.output = user.folder / "observed"

    trace = study.trace(study.one_trial(execution=OBSERVED))

    assert [
        event["exitCode"] for event in trace["events"] if (event["text"], event["source"]) == (dropped, "observed")
    ] == [1]


def test_programs_and_connections_join_the_trace(study, server, bubblewrap):
    words = ["true", 'a "quoted", \\ word', "界\n", "x" * 5000]
    study.agent(f"/usr/bin/env {shlex.join(words)}; /no/such/program; curl -s --noproxy '*' {server.url}; true")

    trace = study.trace(study.one_trial(execution=OBSERVED))

    assert commands(trace, "observed")[:3] == [
        f"sh {study.folder}/agent.sh",
        shlex.join(["/usr/bin/env", *words]),
        shlex.join(words),
    ]
    assert [(e["text"], e["source"]) for e in trace["events"] if e["kind"] == "connection"] == [
        (server.address, "observed")
    ]


def test_one_changed_byte_in_an_observer_artifact_fails_validation(study, user, bubblewrap):
    trial = study.run(execution=OBSERVED)["trials"][0]
    assert user.json("experiment", "validate", user.json("regrade", study.output)["output"])["valid"]
    artifacts = [each for each in trial["artifacts"] if each["name"].startswith("observer/")]
    assert len(artifacts) == 2
    for artifact in artifacts:
        file = study.output / artifact["path"]
        original = file.read_bytes()
        file.write_bytes(b"#" + original[1:])
        assert artifact["name"] in user.error("experiment", "validate", study.output)["message"]
        file.write_bytes(original)


@pytest.mark.parametrize("name", ["observer/syscalls.log", "observer/receipt.json"])
def test_another_trials_intact_artifact_fails_the_receipt(study, user, bubblewrap, name):
    trials = study.run(execution=OBSERVED)["trials"][:2]
    own, other = (next(each for each in trial["artifacts"] if each["name"] == name) for trial in trials)
    journal = study.output / "journal.jsonl"
    journal.write_text(journal.read_text().replace(*(json.dumps(each, separators=(",", ":")) for each in (own, other))))
    user.json("resume", study.output)

    assert user.error("experiment", "validate", study.output)["code"] == "receipt_invalid"


def test_without_strace_it_does_not_fall_back(study, user, bubblewrap):
    (user.folder / "bin").mkdir()
    for name in ("bwrap", "sh", "cp", "cat"):
        (user.folder / "bin" / name).symlink_to(f"/usr/bin/{name}")
    user.env["PATH"] = str(user.folder / "bin")
    study.agent("/usr/bin/cp hint.txt answer.txt")

    assert "strace" in study.refused(execution=OBSERVED)["fix"]
    assert verdicts(study.run(execution={"kind": "confined"})) == {"passed", "failed"}


def escaped(word):
    return (
        b'"'
        + b"".join(
            b"\\%03o" % byte if byte < 32 or byte > 126 else b"\\" * (byte in b'"\\') + bytes([byte])
            for byte in word.encode()
        )
        + b'"'
    )


@given(st.lists(st.text(st.sampled_from('a "\\,]=0)\n界<.>')), max_size=4), st.booleans())
def test_any_arguments_are_read_back_from_a_whole_or_an_interrupted_call(arguments, interrupted):
    call = b'7 execve("/bin/x", [%s], 0x1 /* 2 vars */' % b", ".join(map(escaped, ["x", *arguments]))
    log = (
        [call + b" <unfinished ...>", b"8 +++ exited with 0 +++", b"7 <... execve resumed>) = 0"]
        if interrupted
        else [call + b") = 0"]
    )

    [event] = syscalls.events([*log, b"7 +++ exited with 3 +++"], skip=0, served=())

    assert (event.input["argv"], event.exit_code) == (["x", *arguments], 3)
