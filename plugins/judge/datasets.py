"""Evals on many samples, in order and in flat memory."""

from __future__ import annotations

import collections
import itertools
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from evx.core.asking import Backend, Bill
from evx.core.errors import EvxError
from evx.core.kit.terminal import aligned
from evx.plugins.backends.choosing import chosen
from evx.plugins.judge.evaluating import Report, in_thread, judged, spent, unreadable
from evx.plugins.judge.rows import Dataset, Row, Source
from evx.verifiers.decisions import secrets
from evx.verifiers.decisions.base import Eval, Result
from evx.verifiers.decisions.catalog import resolved
from evx.verifiers.decisions.sample import Sample

if TYPE_CHECKING:
    from concurrent.futures import Future

CONCURRENCY = 16
MAX_OUTAGE = 200  # Rows in a row that the backend may fail before the run stops.
_BATCH_ROWS, _BATCH_BYTES = 256, 1 << 20
Item = tuple[Row, Report | None]  # With its report if that is known already.


class Tally:
    __slots__ = ("answers", "errors", "n", "passes", "skipped", "total")

    def __init__(self) -> None:
        self.n = self.passes = self.errors = self.skipped = 0
        self.total = 0.0
        self.answers: collections.Counter[str] = collections.Counter()

    def to_dict(self) -> dict[str, Any]:
        """`n` and `mean` are of the rows that were judged. The pass rate is of all: no other row has passed."""
        rows = self.n + self.errors + self.skipped
        return {
            "n": self.n,
            "mean": self.total / self.n if self.n else None,
            "pass_rate": self.passes / rows if rows else None,
            "answers": dict(self.answers),
            "passed": self.passes,
            "failed": self.n - self.passes,
            "errors": self.errors,
            "skipped": self.skipped,
        }


class Summary:
    """Counts for each eval. A row passes if all its evals do."""

    def __init__(self, evals: Sequence[Eval]) -> None:
        self.tallies = {each.name: Tally() for each in evals}
        self.usage = Bill()
        self.n = self.passed = self.errored = 0
        self.wall_ms = 0.0
        self._started = time.perf_counter()

    def add(self, report: Report) -> None:
        passed, errored = True, False
        for tally, result in zip(self.tallies.values(), report.results, strict=True):
            if result.passed:
                tally.passes += 1
            else:
                passed = False
            if result.error:
                tally.errors += 1
                errored = True
            elif result.skipped:
                tally.skipped += 1
            else:
                tally.n += 1
                tally.total += result.score or 0
                if result.answer is not None:
                    tally.answers[result.answer] += 1
        self.n, self.passed, self.errored = self.n + 1, self.passed + passed, self.errored + errored
        if (own := report.usage).backend:
            self.usage.add(own, own.requests)
            self.usage.backend = own.backend
            self.usage.latency_ms += own.latency_ms
        self.wall_ms = (time.perf_counter() - self._started) * 1000

    def summary(self) -> dict[str, dict[str, Any]]:
        return {name: tally.to_dict() for name, tally in self.tallies.items()}

    def to_dict(self) -> dict[str, Any]:
        rows = {"n": self.n, "passed": self.passed, "errored": self.errored}
        return {"summary": self.summary(), "rows": rows, "usage": self.usage.to_dict(), "wall_ms": self.wall_ms}

    def __str__(self) -> str:
        rows = [["eval", "passed", "failed", "errored", "skipped", "pass rate", "mean"]]
        for name, each in self.summary().items():
            counts = (f"{each[key]:,}" for key in ("passed", "failed", "errors", "skipped"))
            mean = "-" if each["mean"] is None else f"{each['mean']:.2f}"
            rows.append([name, *counts, f"{each['pass_rate'] or 0:.1%}", mean])
        whole = f"{self.passed:,} of {self.n:,} rows passed every eval, in {self.wall_ms / 1000:.1f} s."
        return "\n".join([aligned(rows, figures=True), "", whole, spent(self.usage)])


class DatasetReport(Summary):
    """A summary that also keeps each row's report."""

    def __init__(self, evals: Sequence[Eval]) -> None:
        super().__init__(evals)
        self.reports: list[Report] = []

    def add(self, report: Report) -> None:
        super().add(report)
        self.reports.append(report)

    def failures(self, name: str) -> list[tuple[int, Result]]:
        return [(index, report[name]) for index, report in enumerate(self.reports) if not report[name]]


def evaluate_each(
    samples: Source, evals: Any, backend: Backend | str | None = None, concurrency: int = CONCURRENCY
) -> Iterator[Report]:
    """A report for each sample as it is ready, in order. `samples` is an iterable, a JSONL file or a run's folder."""
    found = resolved(evals)
    stream = streamed(((row, None) for row in Dataset(samples)), found, needed(found, backend), concurrency)
    return (report for _, report in stream)


def evaluate_dataset(
    samples: Source,
    evals: Any,
    backend: Backend | str | None = None,
    concurrency: int = CONCURRENCY,
    on_result: Callable[[int, Report], object] | None = None,
) -> DatasetReport:
    found = resolved(evals)
    whole = DatasetReport(found)
    for index, report in enumerate(evaluate_each(samples, found, backend, concurrency)):
        whole.add(report)
        if on_result:
            on_result(index, report)
    return whole


async def aevaluate_dataset(
    samples: Source,
    evals: Any,
    backend: Backend | str | None = None,
    concurrency: int = CONCURRENCY,
    on_result: Callable[[int, Report], object] | None = None,
) -> DatasetReport:
    """`on_result` is called in another thread. Once this is cancelled, no further row is started."""
    ended = threading.Event()
    rows = itertools.takewhile(lambda _: not ended.is_set(), Dataset(samples))
    try:
        return await in_thread(lambda: evaluate_dataset(rows, evals, backend, concurrency, on_result))
    finally:
        ended.set()


def needed(evals: Sequence[Eval], backend: Backend | str | None) -> Backend | None:
    """Opened before the first row, so that a wrong spec or a missing key is one error and not one for each row."""
    return chosen(backend) if backend or any(each.asks for each in evals) else None


def streamed(
    items: Iterable[Item], evals: Sequence[Eval], backend: Backend | None, concurrency: int
) -> Iterator[tuple[Row, Report]]:
    if concurrency < 1:
        raise EvxError("usage", "The concurrency must be at least 1.")
    asked = backend or (lambda: chosen(None))

    def report(sample: Sample | str) -> Report:
        return unreadable(evals, sample) if isinstance(sample, str) else judged(sample, evals, asked)

    if backend and backend.remote:
        return _overlapped(items, lambda row: report(_sample(row)), concurrency)
    if backend and backend.name != "mock":  # A model in this process is slow, and each row is worth saving at once.
        return ((row, report(_sample(row)) if known is None else known) for row, known in items)
    return _batched(items, report)


def _sample(row: Row) -> Sample | str:
    try:
        return row.problem or Sample(row.data)
    except EvxError as error:
        return f"Line {row.line}: {error.message}" if row.line else error.message


def _batched(items: Iterable[Item], report: Callable[[Sample | str], Report]) -> Iterator[tuple[Row, Report]]:
    rest = iter(items)
    while True:
        batch, size = [], 0
        for row, known in itertools.islice(rest, _BATCH_ROWS):
            batch.append((row, known, _sample(row) if known is None else ""))
            if (size := size + len(row.content)) > _BATCH_BYTES:
                break
        if not batch:
            return
        secrets.survey([sample.output for _, _, sample in batch if isinstance(sample, Sample)])
        for row, known, sample in batch:
            yield row, report(sample) if known is None else known


def _overlapped(items: Iterable[Item], work: Callable[[Row], Report], concurrency: int) -> Iterator[tuple[Row, Report]]:
    """A few more rows are begun than can run, so that one slow reply does not idle the others."""
    from concurrent.futures import ThreadPoolExecutor

    pool, failures = ThreadPoolExecutor(concurrency), 0
    begun: collections.deque[tuple[Row, Report | Future[Report]]] = collections.deque()
    try:
        for item in itertools.chain(items, [None]):
            if item:
                begun.append((item[0], pool.submit(work, item[0]) if item[1] is None else item[1]))
            while begun and (not item or len(begun) >= 3 * concurrency or _ready(begun[0][1])):
                row, found = begun.popleft()
                report = found if isinstance(found, Report) else found.result()
                yield row, report
                if report.usage.requests:
                    failures = failures + 1 if _unanswered(report) else 0
                if failures >= MAX_OUTAGE:
                    cause = next(result.error for result in report.results if result.error)
                    message = f"The run stopped after {MAX_OUTAGE} rows in a row got no answer. {cause}"
                    raise EvxError("backend_down", message, fix="Run the same command again to go on.")
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _unanswered(report: Report) -> bool:
    return report.usage.input_tokens == 0 and any(result.error for result in report.results)


def _ready(found: Report | Future[Report]) -> bool:
    return isinstance(found, Report) or found.done()
