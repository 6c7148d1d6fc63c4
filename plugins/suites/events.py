"""The two outputs of a run: NDJSON events, or words. All text in them passes the redactors."""

import collections
import contextlib
import json
import threading
import time
from collections.abc import Iterator
from typing import TextIO

from evx.core.kit.output import dollars, duration, print_text
from evx.core.kit.terminal import aligned
from evx.core.text import clip, printable
from evx.core.trial import Status
from evx.plugins.suites import notices, planning
from evx.plugins.suites.notices import Event
from evx.plugins.suites.pairs import Pair
from evx.plugins.suites.running import Invocation

HEARTBEAT_SECONDS = 30
_FOREIGN = ("fact", "matcher", "expected", "received", "reason", "message")
_LISTED = 20


class Reporter:
    def __init__(self, invocation: Invocation, out: TextIO, as_json: bool) -> None:
        self._invocation, self._out, self._as_json = invocation, out, as_json
        self._lock = threading.RLock()
        self._started = self._last = time.monotonic()
        judges = {seat.pair.setup.judge for seat in invocation.seats}
        self._mocked = any(judge and (judge.spec or "").lower().startswith("mock") for judge in judges)
        self.troubled = False  # Something went wrong that is no attempt's verdict.

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        seats, done = self._invocation.seats, threading.Event()
        overall, each = planning.concurrency(seats)
        start = {"event": "start", "format": "niceeval.exp", "schemaVersion": 1, "total": len(seats)}
        start |= {"configs": len(each), "concurrency": overall, "experimentConcurrency": each}
        start["reused"] = sum(bool(seat.decision.verdict) for seat in seats)
        start["scripted"] = any(seat.pair.setup.agent.scripted for seat in seats)
        self.tell(start | {"mockJudge": self._mocked})
        notices.listeners.append(self.tell)
        pulse = threading.Thread(target=self._beat, args=(done,), daemon=True)
        pulse.start()
        try:
            yield
        finally:
            done.set()
            pulse.join()
            notices.listeners.remove(self.tell)

    def tell(self, event: Event) -> None:
        with self._lock, contextlib.suppress(OSError):  # A closed pipe must not cost an attempt.
            self.troubled |= event.get("code") == "teardown_failed" or event.get("event") == "reporter_error"
            if event.get("event") != "eval":
                event = event | {key: self.clean(event[key]) for key in _FOREIGN if key in event}
            self._last = time.monotonic()
            if self._as_json:
                self._out.write(json.dumps(event, separators=(",", ":")) + "\n")
                self._out.flush()
            elif words := _words(event):
                print_text(words, err=True)

    def clean(self, text: str) -> str:
        return self._invocation.redaction.prose(text)

    def conclude(self, receipt: Event, note: str) -> None:
        if self._as_json:
            self.tell({"type": "receipt", "receipt": receipt})
        else:
            self._out.write(printable("\n".join([*self._summary(), note]).strip()) + "\n")

    def _beat(self, done: threading.Event) -> None:
        while self._as_json and not done.wait(max(0.01, self._last + HEARTBEAT_SECONDS - time.monotonic())):
            if time.monotonic() - self._last >= HEARTBEAT_SECONDS:
                counts, total = self._invocation.tally.counts.copy(), len(self._invocation.seats)
                admissions = self._invocation.admissions
                state = {"running": sum(len(ids) for each in admissions for ids in each.running.copy().values())}
                state["elsewhere"] = sum(len(each.elsewhere) for each in admissions)
                state["queued"] = total - counts.total() - sum(state.values())
                state |= {str(key): counts[key] for key in ("reused", *Status)}
                elapsed = round((time.monotonic() - self._started) * 1000)
                self.tell({"event": "progress", "elapsedMs": elapsed, "total": total, **state})

    def _summary(self) -> Iterator[str]:
        tally = self._invocation.tally
        by_experiment: dict[str, list[Pair]] = collections.defaultdict(list)
        for pair in tally.ended:
            by_experiment[pair.experiment_id].append(pair)
        rows = [("Experiment", "Evals", "Attempts passed", "Carried", "Score", "Spent")]
        rows += [self._row(id, pairs) for id, pairs in sorted(by_experiment.items())]
        yield from (aligned(rows, sparse=True), "")
        unwell = [
            each for pair in tally.ended if tally.verdict(pair) is not Status.PASSED and (each := tally.telling(pair))
        ]
        for each in sorted(unwell, key=lambda each: each.trial.status is Status.SKIPPED)[:_LISTED]:
            pair = each.seat.pair
            yield f"{each.trial.status}  {pair.experiment_id}  {pair.eval.id}  {each.locator}"
            yield "    " + clip(self.clean(each.trial.reason), 500).replace("\n", "\n    ")
        yield from [f"And {len(unwell) - _LISTED:,} more."] * (len(unwell) > _LISTED) + [""] * bool(unwell)
        if scripted := [id for id, pairs in by_experiment.items() if pairs[0].setup.agent.scripted]:
            yield f"SCRIPTED: no real model took part in {', '.join(scripted)}."
        if self._mocked:
            yield "MOCK JUDGE: its answers are scripted, and judge nothing."
        runs = ", ".join(record.run.header.id for record in self._invocation.records)
        yield f"Run {runs} took {duration(time.monotonic() - self._started)}. Read it with: evx show"

    def _row(self, id: str, pairs: list[Pair]) -> tuple[str, str, str, str, str, str]:
        tally = self._invocation.tally
        verdicts = collections.Counter(map(tally.verdict, pairs))
        trials = [each.trial for pair in pairs for each in tally.ended[pair].values()]
        made = [trial for trial in trials if trial.status is not Status.SKIPPED]
        costs = [trial.usage.cost_usd for trial in trials if trial.ending.started]
        known = sum(cost or 0 for cost in costs)
        scores = [trial.score for trial in trials if trial.score is not None]
        return (
            id,
            ", ".join(f"{verdicts[status]:,} {status}" for status in Status if verdicts[status]),
            f"{sum(trial.status is Status.PASSED for trial in made):,} of {len(made):,}",
            f"{sum(bool(trial.origin) for trial in trials):,}",
            f"{sum(scores) / len(scores):.4g}" if scores else "",
            dollars(known) if None not in costs else f"at least {dollars(known)}" if known else "unknown",
        )


def _words(event: Event) -> str | None:
    match event:
        case {"event": "start", "total": total, "reused": reused}:
            return f"Attempts: {reused:,} carried, and up to {total - reused:,} to run."
        case {"event": "kept"}:
            return f"Kept the sandbox of {event['evalId']} ({event['verdict']}): {event['enter']}"
        case {"event": "warning" | "notice" | "reporter_error", "message": str(message)}:
            return message
        case {"event": "budget_exhausted"}:
            return f"{event['experimentId']}: {event['reason']} {event['unstarted']:,} attempts wait for the next run."
        case {"event": "lock_wait", "status": "started"}:
            return f"Waiting for another run, which has {event.get('evalId') or event['resource']}."
        case {"event": "experiment_setup" | "experiment_teardown" as step, "status": "started"}:
            return f"{'Setting up' if step == 'experiment_setup' else 'Tearing down'} {event['experimentId']}."
    return None
