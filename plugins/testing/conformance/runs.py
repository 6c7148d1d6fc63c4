"""What every command, executor, job and listener must do."""

import datetime
import json
import os
import secrets
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import attrs
import psutil
import pytest

from evx.core import main
from evx.core.codec import to_document
from evx.core.execution import Update, execute
from evx.core.kit.evidence import verify_evidence
from evx.core.record import Record, Run
from evx.core.trial import Status
from evx.plugins.testing.conformance.base import Conformance

_EVX = (sys.executable, "-P", "-c", "import sys; from evx.core.main import main; sys.exit(main())")
_SLOW = {"attrs", "cattrs", "httpx", "jinja2", "numpy", "pandas", "pydantic", "rich", "ruamel", "torch", "typer"}
_VERIFIER = """[ "$(cat "$EVX_ANSWER_FILE")" = "$(cat expected)" ] && passed=true || passed=false
echo "{\\"passed\\": $passed}"
"""


def start_experiment(folder: Path, agent: str, *flags: str, control: str = "41") -> "subprocess.Popen[str]":
    """Three pairs of a shell script, two trials at a time, into `folder/run`. The candidate's hint is the right one."""
    manifest = {
        "schema": "evx.experiment/v1",
        "name": "conformance",
        "hypothesis": "A right hint helps.",
        "task": {"prompt": "Say the hint.", "workspace": "baseline"},
        "variants": {"baseline": {}, "candidate": {"overlay": "candidate"}},
        "agent": {"harness": "command", "argv": ["sh", "{root}/agent.sh"], "scripted": True},
        "verifier": {"argv": ["sh", "verify.sh"], "controls": {"negative": {"answer": control}}},
        "repetitions": 3,
        "seed": 1,
    }
    files = {"manifest.json": json.dumps(manifest), "agent.sh": agent, "verify.sh": _VERIFIER, "expected": "42"}
    for name, text in (files | {"baseline/hint": "41", "candidate/hint": "42"}).items():
        (path := folder / "project" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    argv = [*_EVX, "experiment", "run", "project/manifest.json", "--output", "run", "--local-only", *flags]
    return subprocess.Popen(argv, cwd=folder, text=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE)


def finished(process: "subprocess.Popen[str]", folder: Path, status: int = 0) -> Record:
    complaints = process.communicate(timeout=600)[1]
    assert process.returncode == status, complaints
    return Record.open(folder / "run")


class CommandConformance(Conformance):
    kind = "command"

    def evx(self, *arguments: str) -> int:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(sys, "argv", ["evx", self.name, *arguments])
            patch.chdir(Path.home())
            return main.main()

    def test_it_is_listed_in_one_line_without_a_slow_import(self, plugin: Any) -> None:
        assert 0 < len(plugin.summary) <= 100 and "\n" not in plugin.summary
        script = (
            f"import sys; from evx.core import registry; registry.get('command', {self.name!r}); print(*sys.modules)"
        )
        assert not _SLOW & set(subprocess.check_output([sys.executable, "-P", "-c", script], text=True).split())

    def test_its_help_offers_json_or_further_commands(self, capsys: pytest.CaptureFixture[str]) -> None:
        assert self.evx("--help") == 0
        printed = capsys.readouterr().out
        assert f"evx {self.name}" in printed and ("--json" in printed or "Commands:" in printed)
        assert not any(Path.home().iterdir())

    def test_an_unknown_flag_is_a_usage_error(self, capsys: pytest.CaptureFixture[str]) -> None:
        assert self.evx("--no-such-flag") == 1
        printed = capsys.readouterr()
        assert json.loads(printed.err)["error"]["code"] == "usage" and not printed.out


class ExecutorConformance(Conformance):
    """Its workers must be processes of this machine, though they need see none of its files."""

    kind = "executor"

    @pytest.fixture
    def setting(self) -> str:
        """What follows `--executor`."""
        return self.name

    def test_each_slot_runs_once_within_the_limit_and_its_evidence_is_kept(self, setting: str, tmp_path: Path) -> None:
        record = finished(start_experiment(tmp_path, "sleep 0.1; tee copy <hint", "--executor", setting), tmp_path)
        run, spans = record.run, []
        for slot in run.plan.slots:
            [trial] = run.tries[slot.id]
            assert trial.status is (Status.PASSED if slot.arm == "candidate" else Status.FAILED), trial.reason
            start = datetime.datetime.fromisoformat(trial.started_at or "").timestamp()
            spans.append((start, start + (trial.seconds or 0) - 0.01))
        assert max(sum(start <= moment < end for start, end in spans) for moment, _ in spans) <= 2
        assert verify_evidence(record) and run.controls and f"plugin executor:{self.name}" in run.versions

    def test_no_agent_starts_when_a_control_is_misjudged(self, setting: str, tmp_path: Path) -> None:
        run = finished(start_experiment(tmp_path, "cat hint", "--executor", setting, control="42"), tmp_path, 1).run
        assert run.controls["negative"].status is Status.PASSED and not run.tries

    def test_a_cancellation_ends_the_agents_and_blames_none(self, setting: str, tmp_path: Path) -> None:
        seconds = f"600.{secrets.randbelow(10**9)}"

        def agents() -> list[psutil.Process]:
            return [each for each in psutil.process_iter(["cmdline"]) if each.info["cmdline"] == ["sleep", seconds]]

        driver = start_experiment(tmp_path, f"sleep {seconds}", "--executor", setting)
        while driver.poll() is None and not agents():
            time.sleep(0.1)
        driver.send_signal(signal.SIGINT)
        run = finished(driver, tmp_path, 130).run
        assert not agents() and {run.trial(slot.id).status for slot in run.plan.slots} == {Status.SKIPPED}


class JobConformance(Conformance):
    kind = "job"

    @classmethod
    def run(cls, folder: Path) -> Path:
        """Make a whole run of this job somewhere in the folder, and give its record's path."""
        raise NotImplementedError

    @pytest.fixture(scope="class")
    @classmethod
    def record(cls, tmp_path_factory: pytest.TempPathFactory) -> Record:
        return Record.open(cls.run(tmp_path_factory.mktemp("job")))

    def test_the_result_follows_from_the_plan_and_the_journal(self, plugin: Any, record: Record) -> None:
        result = plugin.result(record.run)
        stored = json.loads((record.folder / "result.json").read_text())
        assert record.run.plan.job == self.name and record.run.settled
        assert json.loads("".join(to_document(result))) == stored and "/v" in stored["schema"]
        assert plugin.summary(result).strip()

    def test_a_run_that_was_cut_short_has_a_result_of_its_own(self, plugin: Any, record: Record) -> None:
        result = plugin.result(Run(header=record.run.header, plan=record.run.plan))
        assert plugin.summary(result).strip() and result != plugin.result(record.run)

    def test_resuming_a_whole_run_changes_nothing(self, record: Record) -> None:
        before = [(record.folder / name).read_bytes() for name in ("journal.jsonl", "result.json")]
        execute(Record.open(record.folder))
        assert [(record.folder / name).read_bytes() for name in ("journal.jsonl", "result.json")] == before


class ListenerConformance(Conformance):
    kind = "listener"

    def test_it_hears_a_whole_run_and_changes_nothing_of_it(self, plugin: Any, tmp_path: Path) -> None:
        """In a run, its errors are passed over. Here they show."""
        record = finished(start_experiment(tmp_path, "cat hint"), tmp_path)
        run, kept = record.run, ("plan.json", "journal.jsonl", "result.json")
        before = attrs.asdict(run), [(record.folder / name).read_bytes() for name in kept], dict(os.environ)
        plugin(Update("run_started", run, None, record.folder))
        for slot in run.plan.slots:
            plugin(Update("trial_started", run, slot, record.folder))
            plugin(Update("trial_ended", run, slot, record.folder))
        plugin(Update("run_ended", run, None, record.folder))
        assert (attrs.asdict(run), [(record.folder / name).read_bytes() for name in kept], dict(os.environ)) == before
        assert verify_evidence(record)
