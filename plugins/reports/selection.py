"""Which results a command is about: named runs, a run's folder, or what is current in a record root."""

import collections
import os
import re
from collections.abc import Collection, Sequence
from pathlib import Path

import attrs

from evx.core import registry
from evx.core.errors import EvxError, suggestion
from evx.core.kit.report import ROOT, Phrase, Report, Row, Selection, locator, phrase
from evx.core.trace import Trace
from evx.plugins.reports import statics
from evx.plugins.reports.detail import Detail
from evx.plugins.reports.overview import Overview, overview_of
from evx.plugins.reports.reading import Opened

_CONFIG = "evx.config.py"
_LOCATOR = re.compile("@1[0-9A-HJKMNP-TV-Z]{12}")


@attrs.frozen(kw_only=True)
class Query:
    record: Path | None = None
    runs: Sequence[str] = ()
    experiments: Sequence[str] = ()
    findings: Sequence[Path] = ()

    @property
    def root(self) -> Path:
        """As for `evx suite`, the default is that of the project above the working folder."""
        here = Path.cwd()
        projects = (each for each in (here, *here.parents) if (each / ROOT).is_dir() or (each / _CONFIG).is_file())
        return self.record or Path(os.path.relpath(next(projects, here) / ROOT))


@attrs.frozen(kw_only=True)
class Sample:
    """What one report is made of: a whole run, or slots of several runs of one job."""

    name: str
    parts: Sequence[tuple[Opened, Collection[str] | None]] = ()
    caveats: tuple[Phrase, ...] = ()
    findings: Sequence[Path] = ()

    def report(self) -> Report:
        reports = [opened.report for opened, _ in self.parts] or [Report(name=self.name, kind="")]
        report = reports[0] if self._is_whole else self._merged(reports)
        if self.findings and self.parts:
            report = statics.joined(report, self.parts[0][0].redaction.document(statics.read(self.findings)))
        return attrs.evolve(report, caveats=report.caveats + self.caveats)

    def overview(self) -> Overview:
        if self._is_whole and not self.findings:
            overview = self.parts[0][0].overview()
            return attrs.evolve(overview, caveats=overview.caveats + self.caveats)
        return overview_of(self.report(), self.trace).trimmed()

    def trace(self, row: Row) -> Trace | None:
        return self._holder(row).evidence.trace(row)

    def detail(self, row: Row) -> Detail:
        return self._holder(row).detail(row)

    def agent(self, row: Row) -> tuple[str, str]:
        """The harness, and its version if that is known."""
        opened = self._holder(row)
        harness = next(arm.harness for arm in opened.plan.arms if arm.id == opened.slots[row.slot_id][1])
        return harness, opened.report.facts.get(f"agent {harness}", "")

    @property
    def _is_whole(self) -> bool:
        return len(self.parts) == 1 and len(self.parts[0][1] or self.parts[0][0].slots) == len(self.parts[0][0].slots)

    def _holder(self, row: Row) -> Opened:
        return next(opened for opened, _ in self.parts if opened.header.id == row.run_id)

    def _merged(self, reports: list[Report]) -> Report:
        rows = [
            row
            for (_, slots), report in zip(self.parts, reports, strict=False)
            for row in report.rows
            if slots is None or row.slot_id in slots
        ]
        return Report(
            name=self.name,
            kind=reports[0].kind,
            rows=tuple(rows),
            caveats=tuple({str(each): each for report in reports for each in report.caveats}.values()),
            method=reports[0].method,
            facts={"Runs": ", ".join(opened.header.id for opened, _ in self.parts)} if self.parts else {},
            command=reports[0].command,
            flags=reports[0].flags,
        )


def select(query: Query) -> list[Sample]:
    """Never empty: where nothing matches, there is one empty sample."""
    if query.runs and query.experiments:
        message = "--experiment narrows current results and --run reads history, so they do not combine."
        raise EvxError("usage", message, fix="Leave one of them out.")
    runs, faults = _runs(query, checked=not query.runs)
    if query.runs:
        samples = [_whole(_named(id, runs, faults, query)) for id in dict.fromkeys(query.runs)]
    elif newer := [error for error in faults.values() if error.code == "schema_unsupported" or not runs]:
        raise newer[0]
    else:
        samples = _current(query, runs)
    unread = tuple(phrase("A run is left out: {cause}", cause=error.message) for error in faults.values())
    hint = Phrase("To read an experiment or a pack, give its output folder with --record.")
    samples = samples or [Sample(name=str(query.root), caveats=(hint,))]
    extra = () if query.runs else unread
    return [attrs.evolve(each, findings=query.findings, caveats=each.caveats + extra) for each in samples]


def find(query: Query, wanted: str) -> tuple[Opened, Row]:
    """The trial with exactly this locator, in any run of the record."""
    if not _LOCATOR.fullmatch(wanted):
        fix = f"To read that folder: --record {wanted}" if Path(wanted[:255]).is_dir() else "Copy one from `evx show`."
        raise EvxError("usage", f'"{wanted}" is no locator, which is @1 and 12 capitals or digits.', fix=fix)
    if query.runs or query.experiments:
        raise EvxError("usage", "A locator names one trial, so it takes no --run or --experiment.")
    runs, faults = _runs(query)
    likely = (run for run in runs if not runs[1:] or any(locator(run.header.id, slot) == wanted for slot in run.slots))
    for candidates in (likely, runs):  # A job that splits a slot into several rows has locators of its own.
        for opened in candidates:
            try:
                if row := opened.row(wanted):
                    return opened, row
            except EvxError as error:
                faults[opened.folder.name] = error
    for fault in faults.values():
        raise fault
    raise EvxError(
        "trial_not_found", f"No trial in {query.root} is {wanted}.", fix="Give its run's folder with --record."
    )


def folders(query: Query) -> list[Path]:
    root = query.root.parent if query.root.name == "result.json" else query.root
    if (root / "run.json").is_file():
        return [root]
    if query.record and not root.is_dir():
        raise EvxError("run_not_found", f"{root} is no folder.", fix="Name a run's output folder, or a record root.")
    return sorted(path.parent for path in root.glob("[!.]*/run.json"))


def _runs(query: Query, *, checked: bool = False) -> tuple[list[Opened], dict[str, EvxError]]:
    """Newest first, and why each of the others cannot be read."""
    runs, faults = [], {}
    for folder in folders(query):
        try:
            opened = Opened(folder)
            if checked and not _selects(opened):
                opened.check()
            runs.append(opened)
        except EvxError as error:
            faults[folder.name] = error
    return sorted(runs, key=lambda opened: opened.header.created_at, reverse=True), faults


def _named(id: str, runs: list[Opened], faults: dict[str, EvxError], query: Query) -> Opened:
    for opened in runs:
        if opened.header.id == id:
            return opened
    near = suggestion(id, [opened.header.id for opened in runs[:20]])
    raise faults.get(id) or EvxError("run_not_found", f'No run in {query.root} has the complete id "{id}". {near}')


def _whole(opened: Opened) -> Sample:
    return Sample(name=opened.plan.name, parts=[(opened, None)])


def _selects(opened: Opened) -> bool:
    return opened.plan.job in registry.names("job") and hasattr(registry.get("job", opened.plan.job), "current")


def _current(query: Query, runs: list[Opened]) -> list[Sample]:
    """A job that knows which of its results still hold selects them. Any other run stands for itself."""
    is_root = not any(opened.folder in (query.root, query.root.parent) for opened in runs)
    by_job = collections.defaultdict(list)
    for opened in runs:
        by_job[opened.plan.job if _selects(opened) and is_root else ""].append(opened)
    alone, wanted = by_job.pop("", []), list(query.experiments)
    samples = [_whole(opened) for opened in alone if not wanted or opened.plan.name in wanted]
    left = [name for name in wanted if all(name != opened.plan.name for opened in alone)]
    if left and not by_job and runs:
        near = suggestion(left[0], [opened.plan.name for opened in alone])
        raise EvxError("unknown_experiment", f'No result in {query.root} is of "{left[0]}". {near}')
    for job, own in by_job.items() if left or not wanted else ():
        chosen: Selection = registry.get("job", job).current(query.root, left)
        slots = {folder.resolve(): ids for folder, ids in chosen.slots.items()}
        parts = [(opened, ids) for opened in own if (ids := slots.get(opened.folder.resolve()))]
        samples.insert(0, Sample(name=chosen.name, parts=parts, caveats=chosen.caveats))
    return samples
