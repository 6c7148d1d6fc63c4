"""`run`: a dataset's summary, its rows in a file, and progress on stderr."""

import contextlib
import itertools
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

from evx.core.asking import Backend
from evx.core.errors import EvxError
from evx.core.kit.terminal import print_text
from evx.plugins.backends.specs import setting
from evx.plugins.judge import outfile
from evx.plugins.judge.datasets import CONCURRENCY, Summary, needed, streamed
from evx.plugins.judge.evaluating import Report
from evx.plugins.judge.printing import respond
from evx.plugins.judge.rows import Dataset, Row
from evx.verifiers.decisions.base import Eval
from evx.verifiers.decisions.catalog import resolved

_ERRORS_SHOWN = 20


class Scored(Summary):
    """Also keeps the first rows that did not pass each eval."""

    def __init__(self, evals: Sequence[Eval], shown: int) -> None:
        super().__init__(evals)
        self.shown, self.reused = shown, 0
        self.examples: dict[str, list[dict[str, Any]]] = {each.name: [] for each in evals}

    def note(self, index: int, row: Row, report: Report) -> None:
        for result in report.failures:
            if len(own := self.examples[result.name]) < self.shown:
                own.append(
                    {"index": index, "id": row.id, "line": row.line, "status": result.status, "detail": result.words}
                )

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"reused": self.reused} | ({"failures": self.examples} if self.shown else {})

    def __str__(self) -> str:
        lines = [super().__str__(), *[f"{self.reused:,} rows were kept from the earlier run."] * bool(self.reused)]
        for name, examples in self.examples.items():
            lines += ["", f"{name}:"] if examples else []
            for each in examples:
                id = "" if each["id"] is None else f" {each['id']}"
                lines.append(f"  [{each['index']}]{id} {each['status']}: {each['detail']}")
        return "\n".join(lines)


def scored(
    path: str,
    evals: Any,
    backend: str | None = None,
    *,
    out: str | None = None,
    limit: int | None = None,
    concurrency: int = CONCURRENCY,
    show_failures: int = 0,
    resume: bool = False,
    watch: Callable[[Dataset, Summary, Report], None] | None = None,
) -> Scored:
    found, dataset = resolved(evals), Dataset(path)
    judge, summary = needed(found, backend), Scored(found, show_failures)
    rows = itertools.islice(dataset, limit)
    if (first := next(rows, None)) is None:
        raise EvxError("dataset_invalid", f"{path} has no rows.")
    with contextlib.ExitStack() as stack:
        file = stack.enter_context(outfile.writing(out, found, _spec(backend, judge), path, resume)) if out else None
        every = itertools.chain([first], rows)
        items = file.known(every) if file else ((row, None) for row in every)
        for index, (row, report) in enumerate(streamed(items, found, judge, concurrency)):
            if file:
                file.write(index, row, report)
            summary.add(report)
            if show_failures:
                summary.note(index, row, report)
            if watch:
                watch(dataset, summary, report)
        summary.reused = file.reused if file else 0
    return summary


def _spec(given: str | None, judge: Backend | None) -> str:
    return f"{given or setting('BACKEND') or ''} {judge.name} {getattr(judge, 'url', '')}".strip() if judge else "mock"


def run(
    path: str,
    evals: str,
    as_json: bool = False,
    quiet: bool = False,
    min_pass_rate: float | None = None,
    **options: Any,
) -> int:
    if options.get("resume") and not options.get("out"):
        raise EvxError("usage", "--resume needs the --out of the earlier run.")
    with contextlib.closing(Progress(quiet, options.get("limit"))) as progress:
        summary = scored(path, evals, watch=progress.update, **options)
    respond(summary.to_dict(), summary, as_json)
    enough = summary.passed > 0 if min_pass_rate is None else summary.passed / summary.n >= min_pass_rate
    return int(bool(summary.errored) or not enough)


class Progress:
    """One line that is rewritten in a terminal, and a line now and then anywhere else. Errors show even when quiet."""

    def __init__(self, quiet: bool, limit: int | None = None) -> None:
        self._live, self._quiet, self._limit = sys.stderr.isatty() and not quiet, quiet, limit
        self._started = time.monotonic()
        self._due, self._errored = self._started + (0 if self._live else 10), 0
        self._said: set[str] = set()

    def update(self, dataset: Dataset, summary: Summary, report: Report) -> None:
        if summary.errored > self._errored:
            self._errored = summary.errored
            error = next(result.error for result in report.results if result.error)
            if error not in self._said and len(self._said) < _ERRORS_SHOWN:
                self._said.add(error)
                self.close()
                print_text(error if error.startswith("Line ") else f"Row {summary.n - 1}: {error}", err=True)
        if not self._quiet and (now := time.monotonic()) >= self._due:
            self._due = now + (0.2 if self._live else 10)
            share = max(dataset.share, summary.n / self._limit if self._limit else 0)
            left = (now - self._started) * (1 - share) / share if summary.n > 50 and 0 < share < 1 else 0
            line = f"Rows: {summary.n:,} judged, {summary.passed:,} passed, {summary.errored:,} errored"
            line += f" | {share:.0%}, about {left // 60:.0f} min {left % 60:.0f} s left" if left else ""
            print(
                f"\r\x1b[K{line}" if self._live else line, end="" if self._live else "\n", file=sys.stderr, flush=True
            )

    def close(self) -> None:
        if self._live:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
