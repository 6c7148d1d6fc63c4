import decimal

import attrs

from evx.core import Arm, Check, Limits, Plan, Record, Slot, Status, Task, Verdict, execute, registry

ODD = {
    "nan": Verdict(Status.PASSED, score=float("nan")),
    "decimal": Verdict(Status.PASSED, metrics={"cost": decimal.Decimal(1)}),
    "text": Verdict(Status.PASSED, score="high"),
    "plain": Verdict(Status.PASSED),
}


@attrs.frozen
class Plugin:
    """A job and a verifier."""

    def policies(self, plan):
        return []

    def result(self, run):
        return {}

    def verify(self, subject, check):
        return ODD[check.name]


def test_a_verdict_that_the_journal_cannot_hold_costs_no_other_trial_and_no_evidence(tmp_path, monkeypatch):
    for kind in ("job", "verifier"):
        monkeypatch.setitem(registry._loaded, (kind, "odd"), Plugin())
    tasks = tuple(Task(id=name, prompt="", checks=(Check(name=name, verifier="odd"),)) for name in ODD)
    slots = tuple(Slot(id=name, task=name, arm="a", repeat=1) for name in ODD)
    arms = (Arm(id="a", harness="command", argv=("echo", "done"), sandbox="local"),)
    plan = Plan(name="", job="odd", root=str(tmp_path), seed=0, limits=Limits(), tasks=tasks, arms=arms, slots=slots)
    with Record.drafting(tmp_path / "run", lambda store: plan) as record:
        pass

    execute(record, versions={"evx": "any"})

    trials = [Record.open(tmp_path / "run").run.trial(name) for name in ODD]
    assert [trial.status for trial in trials] == ["errored"] * 3 + ["passed"]
    assert all(trial.artifact("trace.json") for trial in trials)
