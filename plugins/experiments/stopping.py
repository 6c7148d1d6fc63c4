"""The admit policy of a sequential design."""

from evx.core.plan import Plan, Slot
from evx.core.record import Run
from evx.core.trial import Ending, Status, Trial
from evx.plugins.statistics.paired import Evidence, Rule


class Stopping:
    """Reads trials in their planned order, whichever ended first, so speed and resumes bias nothing."""

    def __init__(self, plan: Plan, rule: Rule) -> None:
        self._evidence = Evidence(rule)
        self._tasks = [task.id for task in plan.tasks]
        self._read = 0
        self._round: dict[tuple[str, str], bool] = {}
        self._stopped = False

    def __call__(self, slot: Slot, run: Run) -> Trial | None:
        while not self._stopped:
            due = run.plan.slots[min(self._read, len(run.plan.slots) - 1)]
            trial = run.trial(due.id)
            if trial.status is Status.ERRORED and not run.will_retry(trial):
                return Trial.skipped(slot.id, f"It could not count while {trial.id} is errored.")
            if trial.status not in (Status.PASSED, Status.FAILED) or self._read == len(run.plan.slots):
                return None
            self._take(due, trial.status is Status.PASSED)
        return Trial.skipped(slot.id, f"The answer came after {self._evidence.counts.pairs:,} pairs.", Ending.UNNEEDED)

    def _take(self, slot: Slot, passed: bool) -> None:
        self._read += 1
        self._round[slot.task, slot.arm] = passed
        if len(self._round) == 2 * len(self._tasks):
            self._evidence.add([(self._round[id, "baseline"], self._round[id, "candidate"]) for id in self._tasks])
            self._stopped = self._evidence.stop() is not None
            self._round.clear()
