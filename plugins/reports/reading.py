"""One run, opened for reporting. All that it gives out has passed the redactors."""

import contextlib
import functools
import hashlib
import json
from collections.abc import Iterable
from pathlib import Path

import attrs

from evx.core import __version__, registry
from evx.core.codec import STORED, to_line
from evx.core.documents import parse, parsed
from evx.core.kit.redaction import Redaction
from evx.core.kit.report import Report, Row, phrase, plain_report
from evx.core.plan import Plan
from evx.core.record import Header, Record, Run, run_folder
from evx.core.store import Store, chunks, replacing, sha256_of
from evx.plugins.reports import INDEXED_ABOVE, statics
from evx.plugins.reports.detail import Detail, Evidence
from evx.plugins.reports.overview import Overview, overview_of

# A large run's overview, its rows, and a line that ties them to the record. It can be deleted at any time.
INDEX = "report-index.jsonl"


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

    def check(self) -> None:
        """Raises an EvxError if the run cannot be read."""
        _ = self._index or self.report

    def overview(self) -> Overview:
        if index := self._index:
            return self.redaction.document(STORED.typed(json.loads(index[: index.index(b"\n")]), Overview))
        overview = overview_of(self.report, self.evidence.trace).trimmed()
        if len(self.slots) > INDEXED_ABOVE:
            with contextlib.suppress(OSError), replacing(self.folder / INDEX) as file:
                file.writelines(map(to_line, (overview, *self.report.rows)))
                file.flush()
                file.write(self._seal(chunks(file)))
        return overview

    def row(self, locator: str) -> Row | None:
        if not (index := self._index):
            return next((row for row in self.report.rows if row.id == locator), None)
        if (start := index.find(b"\n" + to_line({"id": locator})[:-2]) + 1) == 0:
            return None
        return self.redaction.document(STORED.typed(json.loads(index[start : index.index(b"\n", start)]), Row))

    @functools.cached_property
    def _index(self) -> bytes | None:
        if len(self.slots) <= INDEXED_ABOVE:
            return None
        # Taken before the journal is read, which may grow meanwhile.
        self._inputs = [sha256_of(self.folder / name) for name in ("run.json", "plan.json", "journal.jsonl")]
        self._inputs += [__version__, *registry.packages("job", self.plan.job), *registry.names("redactor")]
        self._inputs += [sha256_of(path) for path in self.folder.glob(statics.KEPT)]
        with contextlib.suppress(OSError):
            data = (self.folder / INDEX).read_bytes()
            end = data.rfind(b"\n", 0, -1) + 1
            return data if data[end:] == self._seal([memoryview(data)[:end]]) else None
        return None

    def _seal(self, parts: Iterable[bytes | memoryview]) -> bytes:
        digest = hashlib.sha256(repr(self._inputs).encode())
        for part in parts:
            digest.update(part)
        return to_line({"schema": "evx.report-index/v1", "sha256": digest.hexdigest()})
