"""Streams recorded from the real CLIs, then damaged."""

import json
import random
from pathlib import Path

from evx.core import Arm, Ending, Exit, registry
from evx.core.capture import Capture
from evx.core.codec import to_line
from evx.plugins.testing import Say, Shell


def decode(harness, data):
    stdout, stderr = Capture(Path(), 1 << 30), Capture(Path(), 1)
    stdout.add(data)
    exit = Exit(ending=Ending.FINISHED, code=0, seconds=0, stdout=stdout, stderr=stderr)
    return registry.get("harness", harness).decode(stdout.lines(), exit, Arm(id="", harness=harness))


def test_a_damaged_stream_keeps_its_events_and_is_never_taken_for_whole(harness, study, model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.script = [Shell("echo first"), Say("ANSWER")]
    study.use(harness, model, write=True)
    raw = study.evidence(study.one_trial(execution={"kind": "local"}), "agent.stdout")
    whole = decode(harness, raw)
    assert (whole.complete, whole.answer) == (True, "ANSWER")

    for cut in random.Random(1).sample(
        range(raw.rindex(b"ANSWER") if harness != "pi" else raw.rindex(b"agent_end")), 200
    ):
        assert not decode(harness, raw[:cut]).complete
    assert decode(harness, raw[:-20]).events == whole.events

    junk = b"a warning\n\xff\xfe\n{broken\n[]\n{}\n" + b'{"a":' * 100_000 + b"\n"
    assert decode(harness, junk + raw.replace(b"\n", b"\r\n" + junk[:30] + b"\n")) == whole

    odd = decode(harness, raw.replace(b"ANSWER", b"\\ud800\xff\xe2\x80\xa8" + b"x" * 3_000_000))
    assert odd.complete and odd.answer == "\ufffd\ufffd\u2028" + "x" * 3_000_000
    assert json.loads(to_line(odd))["events"][-1]["text"].endswith("characters]")
