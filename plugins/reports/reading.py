"""One run, opened for reporting. All that it gives out has passed the redactors."""

import contextlib
import functools
import hashlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import attrs

from evx.core import __version__, registry
from evx.core.codec import STORED, to_line
from evx.core.errors import EvxError
from evx.core.kit.redaction import Redaction
from evx.core.kit.report import Report, Row, phrase, plain_report
from evx.core.plan import Plan
from evx.core.record import Header, Record, Run, parse, parsed, run_folder
from evx.core.store import Store, replacing, sha256_of
from evx.plugins.reports import INDEXED_ABOVE
from evx.plugins.reports.detail import Detail, Evidence
from evx.plugins.reports.overview import Overview, overview_of

INDEX = "report-index.jsonl"


@attrs.frozen(kw_only=True)
class Index:
    """The first line of a large run's index. A line for each row follows. It can be deleted at any time."""

    schema: Literal["evx.report-index/v1"] = "evx.report-index/v1"
    of: str  # A digest of what it was made from.
    overview: Overview


class Opened:
    """Each part is read when it is first needed. Pass `run` if it is in memory already."""

    def __init__(self, folder: Path, run: Run | None = None) -> None:
        self.folder, self._run = run_folder(folder), run
        self.header = parse(self.folder / "run.json", Header)
        try:
            data = json.loads((self.folder / "plan.json").read_bytes())
            self.slots = {slot["id"]: (slot["task"], slot["arm"]) for slot in data["slots"]}
            self.plan = parsed(json.dumps(data | {"slots": []}).encode(), Plan, str(self.folder / "plan.json"))
        except (ValueError, LookupError, TypeError, FileNotFoundError):
            self.plan = parse(self.folder / "plan.json", Plan)  # It says what is wrong.

    @functools.cached_property
    def report(self) -> Report:
        record = Record(self.folder, self._run) if self._run else Record.open(self.folder)
        if self.plan.job in registry.names("job"):
            make = getattr(registry.get("job", self.plan.job), "report", None)
            report = make(record) if make else plain_report(record.run)
        else:
            caveat = phrase("The job {job} is not installed, so only its trials are shown.", job=self.plan.job)
            report = attrs.evolve(plain_report(record.run), caveats=(caveat,))
        vars(self).pop("redaction", None)  # One that is older than the journal may not know its secrets.
        vars(self).pop("evidence", None)
        return self.redaction.document(report)

    @functools.cached_property
    def redaction(self) -> Redaction:
        return Redaction.of(self.folder)

    @functools.cached_property
    def evidence(self) -> Evidence:
        return Evidence(self.plan, Store(self.folder), self.redaction)

    def detail(self, row: Row) -> Detail:
        return self.evidence.detail(row.artifacts, *self.slots[row.slot_id])

    def overview(self) -> Overview:
        if index := self._index:
            return self.redaction.document(index.overview)
        overview = overview_of(self.report, self.evidence.trace).trimmed()
        if len(self.slots) > INDEXED_ABOVE:
            with contextlib.suppress(OSError), replacing(self.folder / INDEX) as file:
                file.write(to_line(Index(of=self._digest, overview=overview)))
                file.writelines(map(to_line, self.report.rows))
        return overview

    def row(self, locator: str) -> Row | None:
        if not self._index:
            return next((row for row in self.report.rows if row.id == locator), None)
        start = to_line({"id": locator})[:-2]
        line = next((line for line in self._lines() if line.startswith(start)), None)
        return self.redaction.document(parsed(line, Row, str(self.folder / INDEX))) if line else None

    @functools.cached_property
    def _digest(self) -> str:
        files = [sha256_of(self.folder / name) for name in ("run.json", "plan.json", "journal.jsonl")]
        return hashlib.sha256(repr([__version__, registry.packages("job", self.plan.job), files]).encode()).hexdigest()

    @functools.cached_property
    def _index(self) -> Index | None:
        if len(self.slots) > INDEXED_ABOVE:
            with contextlib.suppress(OSError, ValueError, StopIteration, EvxError):
                digest = self._digest  # Before the journal is read, which may grow meanwhile.
                index = STORED.typed(json.loads(next(self._lines())), Index)
                return index if index.of == digest else None
        return None

    def _lines(self) -> Iterator[bytes]:
        with (self.folder / INDEX).open("rb") as file:
            yield from file
