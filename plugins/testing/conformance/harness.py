"""What every harness must do. A real agent runs twice, on a scripted model, and its stream is then damaged."""

import json
import random
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import attrs
import pytest

from evx.core import registry
from evx.core.capture import Capture
from evx.core.codec import to_line
from evx.core.errors import EvxError
from evx.core.launch import Provision
from evx.core.plan import Arm
from evx.core.process import Command, Exit, Runner
from evx.core.trace import Trace
from evx.core.trial import Ending
from evx.core.turns import Outcome, take_turn
from evx.plugins.testing.conformance.base import Conformance
from evx.plugins.testing.conformance.sandbox import Bench
from evx.plugins.testing.script import Refuse, Say, Shell, Step
from evx.plugins.testing.server import ScriptedModel

PROMPT = '--help is not a flag here: it\'s "$HOME", `id`, é and \\n.'
ANSWER = "ANSWER"
_KEY, _KEY_ENV = "sk-conformance-not-a-real-key", "CONFORMANCE_KEY"
_JUNK = b"a warning\n\xff\xfe\n{broken\n[]\n{}\n" + b'{"a":' * 100_000 + b"\n"


@attrs.frozen
class Recording:
    outcome: Outcome
    stdout: bytes
    command: Command
    arm: Arm
    model: ScriptedModel
    workspace: Path


class HarnessConformance(Conformance):
    """Enough only for an agent that asks no model, and answers by itself."""

    kind = "harness"
    arm: ClassVar[Mapping[str, Any]] = {}  # Fields of the Arm, such as `model`.
    asks_model: ClassVar[bool] = False

    @classmethod
    def record(cls, folder: Path, *script: Step, **changes: Any) -> Recording:
        """One turn in the `local` sandbox. `changes` are fields of the Arm."""
        harness, bench = registry.get("harness", cls.name), Bench(folder.resolve(), "local", {}, "conformance")
        with ScriptedModel(script) as model, pytest.MonkeyPatch.context() as patch:
            patch.setenv(_KEY_ENV, _KEY)
            own = {"base_url": model.url, "api_key_env": _KEY_ENV} if cls.asks_model else {}
            fields: dict[str, Any] = {"id": "arm", "harness": cls.name, "scripted": True, **own, **cls.arm, **changes}
            harness.validate(arm := Arm(**fields))
            stage = bench.stage(arm=arm, provider=harness.provider(arm), provision=Provision(prompt=PROMPT))
            kept: dict[str, Any] = {}

            def keep(name: str, content: Any) -> Any:
                return kept.setdefault(name, stage.keep(name, content))

            outcome = take_turn(attrs.evolve(stage, keep=keep, runner=Runner(folder=bench.folder)), 300)
            stdout = stage.store.read(kept["agent.stdout"].sha256)
            return Recording(outcome, stdout, harness.command(stage.setting()), arm, model, bench.workspace)

    @pytest.fixture(scope="class")
    @classmethod
    def recording(cls, tmp_path_factory: pytest.TempPathFactory) -> Recording:
        """With `write`, the model runs one command and answers."""
        return cls.record(tmp_path_factory.mktemp("turn"), Shell("echo ran | tee made"), Say(ANSWER), write=True)

    def decode(self, data: bytes, arm: Arm) -> Trace:
        stdout, stderr = Capture(Path.home(), 1 << 30), Capture(Path.home(), 1)
        stdout.add(data)
        exit = Exit(ending=Ending.FINISHED, code=0, seconds=0, stdout=stdout, stderr=stderr)
        trace: Trace = registry.get("harness", self.name).decode(stdout.lines(), exit, arm)
        return trace

    def test_a_turn_ends_with_an_answer(self, plugin: Any, recording: Recording) -> None:
        assert recording.outcome.ending is Ending.FINISHED, recording.outcome.reason
        assert recording.outcome.trace.answer and recording.outcome.trace.events
        assert isinstance(plugin.attaches_mcp, bool) and isinstance(plugin.can_be_read_only, bool)
        assert not isinstance(plugin.inherited, str) and all("/" not in name[:1] for name in plugin.inherited)

    def test_neither_prompt_nor_key_shows_in_a_process_list(self, recording: Recording) -> None:
        assert not [word for word in recording.command.argv if PROMPT in word or _KEY in word]

    def test_any_stream_can_be_read_and_stored(self, recording: Recording) -> None:
        for data in (b"", _JUNK, recording.stdout[: len(recording.stdout) // 2], recording.stdout + _JUNK):
            json.loads(to_line(self.decode(data, recording.arm)))


class AgentConformance(HarnessConformance):
    """For a harness that takes a `baseUrl`."""

    asks_model = True
    closing: ClassVar[bytes] = ANSWER.encode()  # Its last occurrence in a stream is in the closing event, or before it.

    def test_the_trace_says_what_the_model_saw(self, recording: Recording) -> None:
        trace, model = recording.outcome.trace, recording.model
        assert PROMPT in model.requests[-1].text and _KEY in str(model.requests[-1].headers)
        assert trace.answer == ANSWER and (recording.workspace / "made").exists()
        [call] = [event for event in trace.events if event.kind == "command"]
        assert "tee made" in call.text and "ran" in (call.output or "") and not call.failed
        assert trace.usage.input_tokens in (None, model.usage.input_tokens)
        assert trace.usage.output_tokens in (None, model.usage.output_tokens)

    def test_a_damaged_stream_keeps_its_events_and_is_never_taken_for_whole(self, recording: Recording) -> None:
        raw, arm = recording.stdout, recording.arm
        whole = self.decode(raw, arm)
        for cut in random.Random(1).choices(range(raw.rindex(self.closing)), k=200):
            assert not self.decode(raw[:cut], arm).complete
        assert self.decode(raw[:-20], arm).events == whole.events
        assert self.decode(_JUNK + raw.replace(b"\n", b"\r\n" + _JUNK[:30] + b"\n"), arm) == whole
        odd = self.decode(raw.replace(ANSWER.encode(), b"\\ud800\xff\xe2\x80\xa8" + b"x" * 3_000_000), arm)
        assert odd.complete and odd.answer == "\ufffd\ufffd\u2028" + "x" * 3_000_000
        assert max(len(event.text) for event in odd.events) < 1_000_000

    def test_it_writes_only_with_leave_and_a_refusal_is_not_its_fault(self, plugin: Any, tmp_path: Path) -> None:
        refused = self.record(tmp_path, Shell("touch made"), Refuse(400, "The account has no credit."))
        assert refused.outcome.ending is Ending.OUTAGE and "no credit" in refused.outcome.reason
        assert not (plugin.can_be_read_only and any(refused.workspace.iterdir()))

    def test_a_missing_program_or_key_is_refused_before_any_spend(
        self, plugin: Any, recording: Recording, monkeypatch: pytest.MonkeyPatch
    ) -> None:
        with pytest.raises(EvxError, match=_KEY_ENV):
            plugin.provider(recording.arm)
        monkeypatch.setenv("PATH", str(Path.home()))
        with pytest.raises(EvxError):
            plugin.check(recording.arm, str(Path.home()))
