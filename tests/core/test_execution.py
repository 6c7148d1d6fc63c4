"""The loop's limits and lost workers, with workers that only take notes."""

import contextlib
import itertools
import threading
import time
from concurrent.futures import Future

import attrs
import pytest

from evx.core import (
    Arm,
    Ending,
    EvxError,
    Limits,
    Plan,
    Record,
    Slot,
    Status,
    Task,
    Trial,
    Usage,
    Wait,
    WorkerLost,
    execute,
    registry,
    workers,
)
from evx.core.kit.budget import within_budget


@attrs.define
class Stub:
    """A job and an executor. Each trial takes a moment, and costs a dollar."""

    policy: object = within_budget
    losses: int = 0  # Of the first slot.
    started: list = attrs.Factory(list)
    running: set = attrs.Factory(set)
    left: list = attrs.Factory(list)

    def policies(self, plan):
        return [self.policy]

    def result(self, run):
        return {}

    def start(self, sitting):
        return contextlib.nullcontext(self)

    def have_room(self, slot):
        return True

    def leave(self, lane):
        self.left.append(lane)

    def submit(self, order):
        id, future = order.slot.id, Future()
        self.started.append((id, time.monotonic(), set(self.running)))
        self.running.add(id)
        passed = {"status": Status.PASSED, "reason": "", "ending": Ending.FINISHED, "usage": Usage(cost_usd=1)}

        def end():
            self.running.remove(id)
            if id == "0" and order.attempt <= self.losses:
                return future.set_exception(WorkerLost("one"))
            return future.set_result(Trial(id=id, attempt=order.attempt, **passed))

        threading.Timer(0.02, end).start()
        return future


@pytest.fixture
def run(tmp_path, monkeypatch):
    def run(stub, lanes, **limits):
        monkeypatch.setitem(registry._loaded, ("job", "stub"), stub)
        monkeypatch.setitem(registry._loaded, ("executor", "stub"), stub)
        monkeypatch.setenv("EVX_EXECUTOR", "stub")
        slots = tuple(Slot(id=str(n), task="t", arm="a", repeat=n, lane=lane) for n, lane in enumerate(lanes))
        parts = {"tasks": (Task(id="t", prompt="", checks=()),), "arms": (Arm(id="a", harness="command"),)}
        plan = Plan(name="", job="stub", root=str(tmp_path), seed=0, limits=Limits(**limits), slots=slots, **parts)
        with Record.drafting(tmp_path / "run", lambda store: plan) as record:
            pass
        execute(record, versions={"evx": "any"})
        return record.run

    return run


def test_a_budget_holds_however_many_trials_could_run_at_once(run):
    stub = Stub()

    assert run(stub, [None] * 300, concurrency=200, budget_usd=30).spend.known == 30
    assert max(len(running) for _, _, running in stub.started) > 4


def test_starts_are_spaced_and_concurrency_is_kept(run):
    run(stub := Stub(), [None] * 12, concurrency=2, trials_per_minute=12_000)

    assert min(later[1] - earlier[1] for earlier, later in itertools.pairwise(stub.started)) >= 0.005
    assert max(len(running) for _, _, running in stub.started) <= 1


@pytest.mark.parametrize(("losses", "statuses"), [(1, ["errored", "passed"]), (99, ["errored"] * 4)])
def test_a_lost_try_is_on_record_and_is_run_again_a_few_times(run, losses, statuses):
    assert [trial.status for trial in run(Stub(losses=losses), [None] * 2).tries["0"]] == statuses


def test_a_lane_runs_in_order_and_a_slot_that_waits_holds_up_no_other(run):
    def last(slot, run):
        return Wait("all") if slot.id == "1" and len(run.tries) < 4 else None

    run(stub := Stub(last, losses=1), ["a", None, "a", "b", "a"], concurrency=9)

    assert [id for id, _, _ in stub.started] == ["0", "3", "0", "2", "4", "1"] and stub.left == ["b", "a"]
    assert not any(id in "024" and running & set("024") for id, _, running in stub.started)


@pytest.mark.parametrize("setting", [" TCP://host:8786/ ", "host:8786"])
def test_an_address_alone_chooses_dask(setting, monkeypatch):
    monkeypatch.setenv("EVX_EXECUTOR", setting)

    assert workers.chosen() == ("dask", "tcp://host:8786")


@pytest.mark.parametrize("setting", ["http://host:8787", "tcp://host", "tcp://:"])
def test_any_other_address_is_refused(setting, monkeypatch):
    monkeypatch.setenv("EVX_EXECUTOR", setting)

    with pytest.raises(EvxError, match="neither the name"):
        workers.chosen()
