"""The admit policy of a sequential design."""

from evx.core.plan import Plan, Slot
from evx.core.record import Run
from evx.core.trial import Ending, Status, Trial
from evx.plugins.statistics.paired import Evidence, Rule


class Stopping:
    """Reads rounds in their planned order, whichever trials ended first, so speed and resumes bias nothing."""

    def __init__(self, plan: Plan, rule: Rule) -> None:
        self._evidence = Evidence(rule)
        self._tasks = [task.id for task in plan.tasks]
        self._slots, self._size = plan.slots, 2 * len(plan.tasks)
        self._stopped = False

    def __call__(self, slot: Slot, run: Run) -> Trial | None:
        while not self._stopped:
            start = self._evidence.rounds * self._size
            trials = {(each.task, each.arm): run.trial(each.id) for each in self._slots[start : start + self._size]}
            if stuck := [
                each.id for each in trials.values() if each.status is Status.ERRORED and not run.will_retry(each)
            ]:
                return Trial.skipped(slot.id, f"It could not count while {stuck[0]} is errored.")
            if not trials or any(each.status not in (Status.PASSED, Status.FAILED) for each in trials.values()):
                return None
            passed = {key: each.status is Status.PASSED for key, each in trials.items()}
            self._evidence.add([(passed[task, "baseline"], passed[task, "candidate"]) for task in self._tasks])
            self._stopped = self._evidence.stop() is not None
        return Trial.skipped(slot.id, f"The answer came after {self._evidence.counts.pairs:,} pairs.", Ending.UNNEEDED)
