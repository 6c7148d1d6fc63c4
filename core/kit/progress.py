"""Live progress of a run, on stderr: a bar in a terminal, and a line now and then anywhere else."""

import collections
import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from evx.core.errors import EvxError
from evx.core.execution import Listener, Update
from evx.core.kit.output import dollars, duration, print_text
from evx.core.kit.redaction import Redaction
from evx.core.record import Run
from evx.core.text import clip
from evx.core.trial import Status, Trial

_SECONDS_BETWEEN_LINES = 10
_ERRORS_SHOWN = 5


class Tally:
    """Counts, money and time left, kept up in constant time for each trial."""

    def __init__(self, run: Run, clock: Callable[[], float] = time.monotonic) -> None:
        self.total = len(run.plan.slots)
        self.counts: collections.Counter[Status] = collections.Counter()
        self._scripted = any(arm.scripted for arm in run.plan.arms)
        self._spend = run.spend
        self._status: dict[str, Status] = {}
        for tries in run.tries.values():
            if tries[-1].settled:
                self.add(tries[-1])
        self._clock, self._started, self._done_before = clock, clock(), self.done

    @property
    def done(self) -> int:
        return len(self._status)

    def add(self, trial: Trial) -> None:
        if trial.id in self._status:
            self.counts[self._status[trial.id]] -= 1
        self._status[trial.id] = trial.status
        self.counts[trial.status] += 1

    def line(self) -> str:
        counts = ", ".join(f"{self.counts[status]:,} {status}" for status in Status if self.counts[status])
        parts = [f"{self.done:,}/{self.total:,} trials", counts, self._time_left(), self._money()]
        return " | ".join(filter(None, parts))

    def _time_left(self) -> str:
        elapsed, done = self._clock() - self._started, self.done - self._done_before
        if self.done == self.total:
            return f"took {duration(elapsed)}"
        return f"{duration(elapsed / done * (self.total - self.done))} left" if done else "time left unknown"

    def _money(self) -> str:
        if self._scripted:
            return "scripted, $0 spent"
        if self._spend.unpriced and not self._spend.known:
            return "cost unknown"
        return f"{'at least ' if self._spend.unpriced else ''}{dollars(self._spend.known)} spent"


@contextlib.contextmanager
def progress() -> Iterator[Listener]:
    """An error that ends the run may quote a verifier, so it is redacted on its way out."""
    try:
        with contextlib.ExitStack() as stack:
            yield _Display(stack).update
    except EvxError as error:
        output = error.details.get("output")
        error.message = Redaction.of(Path(str(output)) if output else None).prose(error.message)
        raise


class _Display:
    def __init__(self, stack: contextlib.ExitStack) -> None:
        self._stack = stack
        self._errors = 0

    def update(self, update: Update) -> None:
        if update.kind == "run_started":
            self._tally = Tally(update.run)
            self._show = self._bar() if sys.stderr.isatty() else self._lines()
        elif update.kind == "trial_ended" and update.slot:
            trial = update.run.trial(update.slot.id)
            self._tally.add(trial)
            self._errors += trial.status is Status.ERRORED
            if trial.status is Status.ERRORED and self._errors <= _ERRORS_SHOWN:
                reason = Redaction.of(update.folder).text(trial.reason)
                print_text(f"{trial.id} errored: {clip(reason, 300)}", err=True)
        self._show()

    def _lines(self) -> Callable[[], None]:
        due = 0.0

        def show() -> None:
            nonlocal due
            if time.monotonic() >= due or self._tally.done == self._tally.total:
                due = time.monotonic() + _SECONDS_BETWEEN_LINES
                print_text(self._tally.line(), err=True)

        return show

    def _bar(self) -> Callable[[], None]:
        import rich.console
        import rich.progress

        columns = (
            rich.progress.SpinnerColumn(),
            rich.progress.BarColumn(10),
            rich.progress.TextColumn("{task.description}"),
        )
        console = rich.console.Console(stderr=True)
        bar = rich.progress.Progress(*columns, console=console, redirect_stdout=False, refresh_per_second=5)
        task = bar.add_task("", total=self._tally.total)
        self._stack.enter_context(contextlib.suppress(OSError))
        self._stack.enter_context(bar)
        return lambda: bar.update(task, completed=self._tally.done, description=self._tally.line())
