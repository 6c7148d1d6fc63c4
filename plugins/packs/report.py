"""Writes the page, its snapshot and the normalised records. All three are redacted."""

import json
import os
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import attrs

from evx.core import registry
from evx.core.codec import STORED, to_document
from evx.core.documents import require_schema
from evx.core.errors import EvxError
from evx.core.kit.files import fitted, read_data
from evx.core.kit.operations import Source
from evx.core.kit.pack import TargetPack
from evx.core.kit.redaction import Redaction
from evx.core.kit.report import Report, provenance
from evx.core.kit.templates import Values
from evx.core.kit.urls import origin
from evx.core.record import Record, Run
from evx.core.store import replacing
from evx.plugins.packs import job, planning
from evx.plugins.packs.records import counted, file_name
from evx.plugins.packs.reporting import report_of
from evx.plugins.packs.results import Attempt, Snapshot
from evx.plugins.packs.scoring import Result, conclude
from evx.plugins.reports import statics
from evx.plugins.reports.detail import Detail, Evidence, carried

PAGE = "generated-eval.html"


def publish(
    snapshot: Snapshot, redaction: Redaction, page: Path, kept: Path | None = None
) -> tuple[Result, dict[str, Any]]:
    """The result, and where each file is. The page is made from the snapshot as stored, so it can be made again."""
    snapshot = _within_bounds(redaction.document(snapshot))
    save(kept := kept or page.with_suffix(".snapshot.json"), "".join(to_document(snapshot)))
    result = render(snapshot, page)
    names = (
        {page.with_suffix(".normalized.json"): max(result.cells, key=lambda cell: cell["pass_at_1"])}
        if result.cells
        else {}
    )
    if len(result.cells) > 1:
        names |= {page.with_suffix(f".{file_name(cell)}.normalized.json"): cell for cell in result.cells}
    for path, cell in names.items():
        save(path, json.dumps(cell, indent=2) + "\n")
    return result, {"html": str(page), "snapshot": str(kept), "records": list(map(str, names))}


def read_snapshot(path: Path) -> Snapshot:
    data = read_data(path, "snapshot_invalid", max_bytes=512 << 20, max_values=50_000_000)
    require_schema(data, Snapshot, str(path))
    return fitted(data, Snapshot, path, "snapshot_invalid", STORED)


def render(snapshot: Snapshot, page: Path) -> Result:
    from evx.plugins.reports.site import Site

    report = report_of(snapshot)
    attempts = (attempt for attempt in snapshot.runs for _ in counted([attempt]))
    details = {row.id: attempt.detail or Detail() for row, attempt in zip(report.rows, attempts, strict=True)}
    save(page, Site(report, lambda row: details[row.id]).single_file())
    return conclude(snapshot)


def report_of_record(record: Record) -> Report:
    found = statics.kept(record.folder)
    return report_of(attrs.evolve(_with_provenance(job.snapshot_of(record.run), record.run), statics=found))


def with_record(snapshot: Snapshot, record: Record, findings: Sequence[statics.Static] = ()) -> Snapshot:
    """With what a page needs beyond the verdicts. The static findings are kept beside the run, for `evx show`."""
    snapshot = audited(_with_provenance(snapshot, record.run), planning.source_of(record.run.plan)[1], findings)
    if snapshot.statics:
        statics.keep(record.folder, snapshot.statics)
    return attrs.evolve(snapshot, runs=with_transcripts(snapshot.runs, record))


def with_transcripts(attempts: Sequence[Attempt], record: Record) -> tuple[Attempt, ...]:
    evidence = Evidence(record.run.plan, record.store, Redaction.of(record.folder))
    slots = {slot.id: slot for slot in record.run.plan.slots}
    known = [_from_journal(attempt, record.run) for attempt in attempts]

    def read(attempt: Attempt) -> Detail:
        return evidence.detail(attempt.artifacts, slots[attempt.id].task, slots[attempt.id].arm)

    details = carried(known, read, _is_plain_pass)
    return tuple(attrs.evolve(attempt, detail=detail) for attempt, detail in zip(known, details, strict=True))


def audited(snapshot: Snapshot, pack: TargetPack, findings: Sequence[statics.Static] = ()) -> Snapshot:
    """With the smells of the product's description, where the product itself serves it. No other host is contacted."""
    from evx.plugins.audits.quality import assess

    found = list(findings)
    try:
        url, base = (Values().words(text) for text in (pack.openapi_url, pack.base_url))
        if origin(url) and origin(url) == origin(base) and not any(each.operations for each in found):
            interface = registry.get("surface", "api").describe(Source(kind="openapi", location=url, timeout=20))
            found.append(statics.of(STORED.plain(assess(interface)), Path("openapi_url")))
    except EvxError as error:
        snapshot = attrs.evolve(snapshot, facts=snapshot.facts | {"Description not audited": error.message})
    return attrs.evolve(snapshot, statics=tuple(found))


def site_audits(pack: TargetPack, max_pages: int, max_depth: int, offline: bool) -> list[statics.Static]:
    """`evx audit` and `evx discover` on the pack's docs site."""
    from evx.plugins.audits import readiness
    from evx.plugins.audits.site import visiting

    if not (url := (pack.static and pack.static.site_url) or pack.site_url):
        raise EvxError("usage", "--max-pages and --max-depth crawl the pack's site_url, and it has none.")
    with visiting(Values().words(url), offline=offline) as site:
        found = readiness.audit(site), readiness.discover(site, max_pages, max_depth)
    return [statics.of(STORED.plain(each), Path("site_url")) for each in found]


def save(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        file.write(text.encode(errors="replace"))


def _with_provenance(snapshot: Snapshot, run: Run) -> Snapshot:
    runs = tuple(_from_journal(attempt, run) for attempt in snapshot.runs)
    return attrs.evolve(snapshot, runs=runs, facts=provenance(run), command=retest(run))


def _from_journal(attempt: Attempt, run: Run) -> Attempt:
    trial = run.trial(attempt.id)
    own = {name: getattr(trial, name) for name in ("started_at", "phases", "artifacts")}
    return attrs.evolve(attempt, run_id=run.header.id, **own)


def retest(run: Run) -> tuple[str, ...]:
    """The same agents again, often enough to tell a fix from luck."""
    source = planning.source_of(run.plan)[0]
    chosen, agent = source.matrix, source.matrix["agent"]
    flags = {
        "--pack": [os.path.relpath(source.file, source.folder) if os.path.isabs(source.file) else source.file],
        "--output": ["retest"],
        "--attempts": [str(max(3, chosen["attempts"]))],
        "--harness": chosen["harnesses"],
        "--model": chosen["models"],
        "--profile": chosen["profiles"] * (chosen["profiles"] != ["medium"]),
        "--effort": [chosen["effort"]],
        "--sandbox": [agent["sandbox"]] * (agent["sandbox"] != "confined"),
        "--allow-host": agent["sandboxOptions"].get("hosts", ()),
        "--show-path": agent["sandboxOptions"].get("paths", ()),
        "--model-url": [agent["baseUrl"]],
        "--api-key-env": [agent["apiKeyEnv"]],
        "--agent-command": [shlex.join(agent["argv"])],
        "--agent-env": agent["env"],
    }
    words = [word for flag, values in flags.items() for value in values if value for word in (flag, value)]
    return "evx", "pack", "run", *words, *["--scripted"] * agent["scripted"]


def _within_bounds(snapshot: Snapshot) -> Snapshot:
    """A transcript is cut only once it is redacted, so that no cut hides a secret."""
    details = carried(snapshot.runs, lambda attempt: attempt.detail or Detail(), _is_plain_pass)
    runs = zip(snapshot.runs, details, strict=True)
    return attrs.evolve(snapshot, runs=tuple(attrs.evolve(each, detail=each.detail and kept) for each, kept in runs))


def _is_plain_pass(attempt: Attempt) -> bool:
    return all(outcome.success for outcome in attempt.outcomes) and not any(call.failed for call in attempt.calls)
