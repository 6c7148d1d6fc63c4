"""An audit's result for a person: as Markdown, which reads well in a terminal too, or in the report model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import attrs

from evx.core.kit.findings import Finding, listed

if TYPE_CHECKING:
    from evx.core.kit.report import Report
    from evx.plugins.audits.quality import Quality
    from evx.plugins.audits.readiness import Readiness

_CAVEAT = "These are facts about the interface. Only trials show whether a change helps an agent."


@attrs.frozen(kw_only=True)
class Sheet:
    kind: str
    name: str
    score: int | None
    headline: str
    table: Sequence[Sequence[str]]  # Its first row is the heading.
    notes: Sequence[str]
    findings: Sequence[Finding]

    @classmethod
    def of(cls, found: Quality | Readiness) -> Sheet:
        if found.schema == "evx.smells/v1":
            from evx.plugins.audits import quality

            kind, name = "smells", found.title or found.source
            headline, table, notes = quality.headline(found), quality.table(found), quality.notes(found)
        else:
            from evx.plugins.audits import readiness

            kind, name = found.mode, "The bundled example site" if found.example else found.site
            headline, table, notes = readiness.headline(found), readiness.table(found), list(found.limits)
        return cls(
            kind=kind,
            name=name,
            score=found.score,
            headline=headline,
            table=table,
            notes=notes,
            findings=found.findings,
        )

    def markdown(self, limit: int = 10) -> str:
        widths = [max(map(len, column)) for column in zip(*self.table, strict=True)][:-1]
        widths.append(len(self.table[0][-1]))
        rows = [self.table[0], ["-" * width for width in widths], *self.table[1:]]
        lines = [
            " | ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in rows
        ]
        parts = [[self.headline], lines, listed(self.findings, limit), [*self.notes, _CAVEAT]]
        return "\n\n".join("\n".join(part) for part in parts if part)


def report_of(found: Quality | Readiness) -> Report:
    from evx.core.kit.report import Phrase, Report, Table, phrase

    sheet, whole = Sheet.of(found), getattr(found, "complete", True)
    score, values = sheet.score, {"name": sheet.name, "score": sheet.score, "n": len(sheet.findings)}
    if score is None:
        headline = phrase("{name} has no score: no check could be made.", **values)
    elif whole:
        headline = phrase("{name} scores {score} of 100, with {n} finding{s}.", **values)
    else:
        headline = phrase("{name} scores {score} of 100 on the checks that could be made.", **values)
    return Report(
        name=sheet.name,
        kind=sheet.kind,
        headline=headline,
        tone="unsure" if score is None or not whole or 50 <= score < 80 else "good" if score >= 80 else "bad",
        details=(Phrase(_CAVEAT),),
        method=tuple(map(Phrase, sheet.notes)),
        tables=(Table(title=Phrase("Checks"), rows=tuple(map(tuple, sheet.table))),),
        findings=tuple(sheet.findings),
    )


def page(found: Quality | Readiness) -> str:
    """One self-contained file."""
    from evx.core.kit.redaction import Redaction
    from evx.plugins.reports.site import Site

    return Site(Redaction().document(report_of(found))).single_file()
