"""An audit's result for a person: as Markdown, which reads well in a terminal too, or as one HTML file."""

import html
from collections.abc import Sequence

import attrs

from evx.core.findings import Finding, listed

_CAVEAT = "These are facts about the interface. Only trials show whether a change helps an agent."
_STYLE = """
:root { color-scheme: light dark; font: 16px/1.5 system-ui, sans-serif }
body { max-width: 70rem; margin: 2rem auto; padding: 0 1rem }
h1 { font-size: 1.5rem; overflow-wrap: anywhere }
table { border-collapse: collapse; margin: 1rem 0 }
th, td { padding: .3rem .8rem .3rem 0; border-bottom: 1px solid #8885; text-align: left; vertical-align: top }
td { overflow-wrap: break-word; max-width: 26rem }
"""


@attrs.frozen
class Sheet:
    headline: str
    table: Sequence[Sequence[str]]  # Its first row is the heading.
    notes: Sequence[str]
    findings: Sequence[Finding]

    def markdown(self, limit: int = 10) -> str:
        widths = [max(map(len, column)) for column in zip(*self.table, strict=True)][:-1]
        widths.append(len(self.table[0][-1]))
        rows = [self.table[0], ["-" * width for width in widths], *self.table[1:]]
        lines = [
            " | ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in rows
        ]
        parts = [[self.headline], lines, listed(self.findings, limit), [*self.notes, _CAVEAT]]
        return "\n\n".join("\n".join(part) for part in parts if part)

    def html(self) -> str:
        findings = [(each.priority, each.rule, each.place, each.evidence, each.fix) for each in self.findings]
        return "\n".join(
            [
                '<!doctype html><html lang="en"><meta charset="utf-8">',
                '<meta name="viewport" content="width=device-width, initial-scale=1">',
                f"<title>{html.escape(self.headline)}</title><style>{_STYLE}</style>",
                f"<main><h1>{html.escape(self.headline)}</h1>",
                *(f"<p>{html.escape(note)}</p>" for note in (*self.notes, _CAVEAT)),
                _table(self.table),
                f"<h2>Findings</h2>{_table([('Priority', 'Rule', 'Place', 'Evidence', 'Fix'), *findings])}"
                * bool(findings),
                "</main></html>\n",
            ]
        )


def _table(rows: Sequence[Sequence[str]]) -> str:
    def row(cells: Sequence[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells) + "</tr>\n"

    return f"<table>{row(rows[0], 'th')}{''.join(row(cells, 'td') for cells in rows[1:])}</table>"
