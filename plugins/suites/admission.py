"""Whether a slot may start: early exit, budget, concurrency, and other runs of the project."""

import collections
import time
from collections.abc import Callable, Mapping, Sequence

import attrs

from evx.core.execution import Update
from evx.core.kit.budget import within_budget
from evx.core.plan import Slot
from evx.core.record import Run, Spend
from evx.core.trial import Ending, Status, Trial, Wait
from evx.plugins.suites import notices
from evx.plugins.suites.claims import Claims
from evx.plugins.suites.history import History
from evx.plugins.suites.pairs import Options, Pair
from evx.plugins.suites.planning import Seat, concurrency

UNNEEDED = "Another attempt has passed, and early exit is on."


class Admission:
    """A policy, and the listener that keeps it informed. `barred` has the reason why some slots cannot run at all."""

    def __init__(
        self,
        seats: Sequence[Seat],
        history: History,
        claims: Claims,
        options: Options,
        barred: Callable[[Seat], str | None],
    ) -> None:
        self._seats: Mapping[str, Seat] = {seat.slot.id: seat for seat in seats}
        self._history, self._claims, self._options, self._barred = history, claims, options, barred
        self._limits = concurrency(seats)[1]
        self.running: dict[str, set[str]] = collections.defaultdict(set)  # By experiment.
        self.elsewhere: dict[str, float] = {}  # Since when each slot has waited for another run.
        self.spend: dict[str, Spend] = collections.defaultdict(Spend)
        self.unaffordable: dict[str, list[str]] = collections.defaultdict(list)  # The reasons, by experiment.
        self._passed: set[Pair] = set()
        self._next: dict[Pair, collections.deque[str]] = collections.defaultdict(collections.deque)
        for seat in seats:
            if seat.runs and seat.pair.setup.early_exit:
                self._next[seat.pair].append(seat.slot.id)

    def __call__(self, slot: Slot, run: Run) -> Trial | Wait | None:
        seat = self._seats[slot.id]
        pair, experiment = seat.pair, seat.pair.experiment_id
        if reason := self._barred(seat):
            return Trial(id=slot.id, status=Status.ERRORED, reason=reason, ending=Ending.NOT_STARTED)
        if pair.setup.early_exit and pair in self._passed:
            return Trial.skipped(slot.id, UNNEEDED, Ending.UNNEEDED)
        if pair.setup.early_exit and self._next[pair] and self._next[pair][0] != slot.id:
            return Wait(f"attempt {slot.id}")
        running = len(self.running[experiment])
        if running >= self._limits[experiment] or not self.spend[experiment].leaves_room(pair.setup.budget, running):
            return Wait(f"experiment {experiment}")
        return self._claimed(seat, run)

    def hear(self, update: Update) -> None:
        """The trial is in the journal by now, so another run that gets the claim will find it."""
        if update.kind != "trial_ended" or not update.slot:
            return
        seat, trial = self._seats[update.slot.id], update.run.trial(update.slot.id)
        experiment = seat.pair.experiment_id
        if trial.status is Status.PASSED:
            self._passed.add(seat.pair)
        if trial.id in self._next.get(seat.pair, ()):
            self._next[seat.pair].remove(trial.id)
        if trial.id in self.running[experiment]:
            self.running[experiment].remove(trial.id)
            self.spend[experiment].add(trial)
            self._claims.drop(_claim(seat), news=True)

    def _claimed(self, seat: Seat, run: Run) -> Trial | Wait | None:
        slot, about = seat.slot, {"experimentId": seat.pair.experiment_id, "evalId": seat.pair.eval.id}
        if not self._claims.take(_claim(seat)):
            if slot.id not in self.elsewhere:
                self.elsewhere[slot.id] = time.monotonic()
                notices.tell({"event": "lock_wait", **about, "status": "started"})
            return Wait(f"elsewhere {slot.id}")
        since = self.elsewhere.pop(slot.id, None)
        if self._claims.have_news() or since:
            self._history.refresh(leaving_out=run.header.id)
        seat.decision = self._history.decide(seat.pair, slot.repeat, self._options)
        if since:
            waited = {
                "resolution": "dispatched" if seat.runs else "carried",
                "waitedMs": round((time.monotonic() - since) * 1000),
            }
            notices.tell({"event": "lock_wait", **about, "status": "resolved", **waited})
        if stand_in := self._unaffordable(seat, run) if seat.runs else self._history.stand_in(seat.decision):
            self._claims.drop(_claim(seat))
            return stand_in
        self.running[seat.pair.experiment_id].add(slot.id)
        return None

    def _unaffordable(self, seat: Seat, run: Run) -> Trial | None:
        if (budget := seat.pair.setup.budget) is None:
            return None
        experiment = seat.pair.experiment_id
        plan = attrs.evolve(run.plan, limits=attrs.evolve(run.plan.limits, budget_usd=budget))
        if skipped := within_budget(seat.slot, Run(header=run.header, plan=plan, spend=self.spend[experiment])):
            self.unaffordable[experiment].append(skipped.reason)
        return skipped


def _claim(seat: Seat) -> str:
    return f"{seat.slot.id} {seat.slot.identity}"
