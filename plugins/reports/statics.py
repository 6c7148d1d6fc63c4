"""Findings that no agent took part in, as `evx smells`, `audit`, `discover` and `inspect` write them."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import attrs
import typer

from evx.core.codec import STORED
from evx.core.documents import parse, write
from evx.core.errors import EvxError
from evx.core.kit.files import fitted, read_data
from evx.core.kit.findings import Finding
from evx.core.kit.report import Lead, Phrase, Report, Table, phrase
from evx.core.trial import Status

_INVALID = "findings_invalid"
Findings = Annotated[
    list[Path] | None, typer.Option("--findings", help="The JSON of smells, audit, discover or inspect. Repeatable.")
]
KEPT = "statics.json"
_READY = 80  # A score from which a product looks ready on paper.


@attrs.frozen(kw_only=True)
class Static:
    """What one audit found."""

    kind: str
    source: str = ""
    score: int | None = None
    findings: tuple[Finding, ...] = ()
    checks: dict[str, str] = attrs.Factory(dict)  # A site's, with their results.
    operations: tuple[str, ...] = ()  # All of an OpenAPI description's.


@attrs.frozen(kw_only=True)
class _Kept:
    schema: Literal["evx.statics/v1"] = "evx.statics/v1"
    statics: tuple[Static, ...]


def read(paths: Sequence[Path]) -> tuple[Static, ...]:
    return tuple(of(read_data(path, _INVALID, max_bytes=128 << 20, max_values=20_000_000), path) for path in paths)


def keep(run: Path, statics: tuple[Static, ...]) -> None:
    write(run / KEPT, _Kept(statics=statics))


def kept(run: Path) -> tuple[Static, ...]:
    """They are no evidence about a trial, so a file that cannot be read hides only itself."""
    try:
        return parse(run / KEPT, _Kept).statics if (run / KEPT).exists() else ()
    except EvxError:
        return (Static(kind="unreadable", source=KEPT),)


def of(data: Any, path: Path) -> Static:
    try:
        whole = data.get("kind") == "openapi" and not data.get("gaps")
        plain = {
            "kind": data.get("mode") or data["schema"].removeprefix("evx.").partition("/")[0],
            "source": data.get("site") or data.get("title") or data.get("source") or "",
            "score": data.get("score"),
            "findings": data["findings"],
            "checks": {each["id"]: each["status"] for each in data["checks"]} if "site" in data else {},
            "operations": [f"{each['method']} {each['path']}" for each in data["endpoints"]] if whole else [],
        }
    except (LookupError, TypeError, AttributeError):
        fix = "Name the JSON that `evx smells`, `audit`, `discover` or `inspect` wrote."
        raise EvxError(_INVALID, f"{path} holds no findings.", fix=fix) from None
    if not data["schema"].endswith("/v1"):
        raise EvxError("schema_unsupported", f'{path} has the schema "{data["schema"]}".', fix="Upgrade evx.")
    return fitted(plain, Static, path, _INVALID, STORED)


def joined(report: Report, statics: Sequence[Static]) -> Report:
    if not statics:
        return report
    scores = [(each.kind, each.source, "-" if each.score is None else f"{each.score}/100") for each in statics]
    tables = [Table(title=Phrase("Static audits"), rows=(("Audit", "Of", "Score"), *scores))]
    tables += [
        Table(title=Phrase(f"{each.kind}: {each.source}"), rows=(("Check", "Result"), *each.checks.items()))
        for each in statics
        if each.checks
    ]
    return attrs.evolve(
        report,
        tables=(*report.tables, *tables),
        findings=tuple(dict.fromkeys([*report.findings, *(found for each in statics for found in each.findings)])),
        operations=(*report.operations, *(id for each in statics for id in each.operations)),
        leads=(*report.leads, *_leads(report, statics)),
    )


def _leads(report: Report, statics: Sequence[Static]) -> Iterable[Lead]:
    """No trial is behind these, so they rank last."""
    measured = [row.verdict is Status.PASSED for row in report.rows if row.verdict in (Status.PASSED, Status.FAILED)]
    for static in statics:
        for finding in static.findings if static.checks else ():
            if finding.priority == "high":
                target = phrase("The docs site fails the check {rule}", rule=finding.rule)
                yield Lead(rule="site", target=target, evidence=Phrase(finding.evidence), fix=Phrase(finding.fix))
        if (static.score or 0) >= _READY and 2 * sum(measured) < len(measured):
            yield Lead(
                rule="unusable",
                target=Phrase("It looks ready on paper, and agents still fail"),
                evidence=phrase(
                    "{kind} scores {score} of 100, yet most trials failed.", kind=static.kind, score=static.score
                ),
                fix=Phrase("Work from the failed transcripts, not from the audit."),
            )
