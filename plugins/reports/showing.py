"""`evx show`: each screen as panels, and the same as JSON."""

import json
import shlex
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

import attrs

from evx.core.codec import STORED
from evx.core.errors import EvxError
from evx.core.kit.report import Phrase, Row
from evx.core.store import sha256_of
from evx.plugins.reports import terminal
from evx.plugins.reports.detail import MAX_FILE_BYTES, subject
from evx.plugins.reports.overview import Line, Overview, gravest_first
from evx.plugins.reports.panels import Panel
from evx.plugins.reports.reading import Opened
from evx.plugins.reports.selection import Query, Sample

SCHEMA = "evx.report-show/v1"
Screen = tuple[dict[str, Any], Iterable[Panel]]
Page = Literal["overview", "advice", "trials"]
Surface = Literal["overview", "source", "execution", "timing", "diff"]


def results(samples: list[Sample], query: Query, page: Page) -> Screen:
    overviews = [sample.overview() for sample in samples]
    panels: list[Panel] = []
    for index, (sample, found) in enumerate(zip(samples, overviews, strict=True)):
        if page == "trials":
            lines = tuple(map(Line.of, gravest_first(sample.report().rows)))
            overviews[index] = attrs.evolve(found, trials=lines)
            panels.append(terminal.trials(lines, f"{found.name}: {found.headline}{' SCRIPTED' * found.scripted}"))
        else:
            panels += (
                terminal.briefs(found) if page == "advice" else terminal.overview(found, _record(query), _flags(query))
            )
    return document(overviews), panels


def document(overviews: Iterable[Overview]) -> dict[str, Any]:
    return {"schema": SCHEMA, "reports": [_worded(STORED.plain(each)) for each in overviews]}


def one(opened: Opened, row: Row, query: Query, surface: Surface, *, full: bool = False, grep: str = "") -> Screen:
    """Only the evidence that the surface shows is read."""
    found: dict[str, Any] = {"schema": SCHEMA, "locator": row.id, "kind": opened.plan.job, "trial": row}
    if surface == "timing":
        return found, [terminal.timing(row, full=full)]
    if surface == "source":
        files = _sources(opened, row)
        return found | {"sources": files}, terminal.source(row, files)
    detail = opened.detail(row)
    found["problems"] = detail.problems
    if surface == "diff":
        return found | {"changes": detail.changes}, terminal.changes(row, detail)
    if surface == "overview":
        kind = attrs.evolve(row, facts={"Kind": opened.plan.job} | row.facts)
        return found | {"answer": detail.trace and detail.trace.answer}, terminal.trial(kind, detail, _record(query))
    steps = dict(enumerate(detail.steps, 1))
    steps = {n: e for n, e in steps.items() if grep.lower() in f"{e.tool or ''} {subject(e)} {e.output or ''}".lower()}
    found |= {"prompt": detail.prompt, "steps": [{"step": n, **STORED.plain(step)} for n, step in steps.items()]}
    nothing = [("Transcript", "No step matches." if grep else "It has no step.")] * (not steps)
    panels = [*terminal.execution(detail, steps, whole=not grep), *nothing]
    return found | {"observed": detail.observed, "stderr": detail.stderr}, panels


def _flags(query: Query) -> str:
    given = {"--run": query.runs, "--experiment": query.experiments, "--findings": query.findings}
    return _record(query) + "".join(f" {flag} {shlex.quote(str(each))}" for flag in given for each in given[flag])


def _record(query: Query) -> str:
    return f" --record {shlex.quote(str(query.record))}" if query.record else ""


def _worded(value: Any) -> Any:
    """A program gets each phrase as its English sentence."""
    if isinstance(value, dict):
        is_phrase = value.keys() == {"text", "values"} and isinstance(value["values"], dict)
        return str(Phrase(**value)) if is_phrase else {key: _worded(each) for key, each in value.items()}
    return [_worded(each) for each in value] if isinstance(value, list) else value


def _sources(opened: Opened, row: Row) -> dict[str, str]:
    """What the job kept, or else the task as planned and those scripts of its checks that are still as they were."""
    files = {}
    for artifact in row.sources:
        try:
            files[artifact.name] = opened.evidence.text(artifact.sha256)
        except EvxError as error:
            files[artifact.name] = f"It is not shown: {error.message}"
    if not files:
        task = next(task for task in opened.plan.tasks if task.id == opened.slots[row.slot_id][0])
        task = opened.redaction.document(task)
        files = {"Prompt": task.prompt, "Checks": json.dumps(STORED.plain(task.checks), indent=2, ensure_ascii=False)}
        for pin in (pin for pin in opened.plan.pins if pin.role == "check"):
            path = Path(opened.plan.root, pin.path)
            same = path.is_file() and path.stat().st_size <= MAX_FILE_BYTES and sha256_of(path) == pin.sha256
            text = path.read_text(errors="replace") if same else "It is gone, too large, or has changed since the run."
            files[pin.path] = opened.redaction.text(text)
    return {opened.redaction.text(name): text for name, text in files.items()}
