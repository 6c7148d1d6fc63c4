"""What an invocation's attempts add up to, as events while they end."""

import collections
from collections.abc import Callable, Iterable, Sequence

import attrs

from evx.core.kit.report import locator
from evx.core.trial import Ending, Status, Trial, Verdict
from evx.plugins.suites import notices
from evx.plugins.suites.history import History
from evx.plugins.suites.pairs import Pair
from evx.plugins.suites.planning import Seat

_BEST_FIRST = (Status.PASSED, Status.FAILED, Status.ERRORED, Status.SKIPPED)


@attrs.frozen
class Ended:
    seat: Seat
    trial: Trial
    locator: str  # For a carried attempt, that of the original.


def across(statuses: Iterable[Status]) -> Status:
    """An eval has passed if any of its attempts has."""
    return min(statuses, key=_BEST_FIRST.index, default=Status.SKIPPED)


class Tally:
    def __init__(self, seats: Sequence[Seat], history: History, strict: bool) -> None:
        self._history, self._strict = history, strict
        self.ended: dict[Pair, dict[int, Ended]] = {seat.pair: {} for seat in seats}
        self.counts: collections.Counter[str] = collections.Counter()

    def add(self, seat: Seat, trial: Trial, run_id: str) -> None:
        pair, own = seat.pair, self.ended[seat.pair]
        own[seat.slot.repeat] = ended = Ended(seat, trial, locator(trial.origin or run_id, trial.id))
        self.counts["reused" if trial.origin else trial.status] += 1
        if trial.status in (Status.FAILED, Status.ERRORED):
            notices.tell(self._trouble(ended))
        if len(own) == pair.setup.attempts:
            notices.tell(self._concluded(pair))

    def verdict(self, pair: Pair) -> Status:
        return across(each.trial.status for each in self.ended[pair].values())

    def telling(self, pair: Pair) -> Ended | None:
        """The first attempt that has the eval's verdict."""
        status = self.verdict(pair)
        return next((each for _, each in sorted(self.ended[pair].items()) if each.trial.status is status), None)

    def _concluded(self, pair: Pair) -> notices.Event:
        trials, telling = [each.trial for each in self.ended[pair].values()], self.telling(pair)
        assert telling
        spared = sum(trial.ending is Ending.UNNEEDED for trial in trials)
        made = sum(trial.ending.started or trial.status is Status.ERRORED for trial in trials)
        event = {"event": "eval", **_about(telling), "verdict": str(telling.trial.status), "attempts": made}
        if spared:
            event |= {"planned": len(trials), "unstarted": spared, "reason": "early_exit"}
        else:
            event["passed"] = sum(trial.status is Status.PASSED for trial in trials)
        if scores := [trial.score for trial in trials if trial.score is not None]:
            event["score"] = round(sum(scores) / len(scores), 6)
        return event | {"reused": sum(bool(trial.origin) for trial in trials)}

    def _trouble(self, ended: Ended) -> notices.Event:
        from evx.plugins.suites.assertions import decides

        trial, past = ended.trial, ended.seat.decision.past
        if trial.status is Status.ERRORED:
            phase = "assertion" if trial.ending is Ending.FINISHED else "test" if "test" in trial.phases else "setup"
            return {"event": "error", **_about(ended), "phase": phase, "reason": trial.reason}
        carried = past if trial.origin else None
        clean: Callable[[str], str] = self._history.redaction(carried.folder).text if carried else str
        verdicts: Sequence[Verdict] = carried.checks() if carried else trial.verdicts
        missed = [each for each in verdicts if each.status is Status.FAILED and decides(each, self._strict)]
        event = {
            "event": "failure",
            **_about(ended),
            "verdict": "failed",
            "fact": trial.reason,
            "reused": bool(carried),
        }
        if missed and trial.ending is Ending.FINISHED:
            details = {"matcher": missed[0].check} | {
                key: missed[0].metrics.get(key) for key in ("expected", "received")
            }
            event |= {key: clean(value) for key, value in details.items() if value}
        return event


def _about(ended: Ended) -> notices.Event:
    pair = ended.seat.pair
    found = {"locator": ended.locator, "evalId": pair.eval.id, "experimentId": pair.experiment_id}
    return {**found, "scripted": True} if pair.setup.agent.scripted else {**found}
