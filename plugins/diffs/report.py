"""A diff in words, for a terminal and for a pull request."""

import re
from pathlib import Path

from evx.core.errors import EvxError
from evx.core.kit.output import points, print_json, print_text
from evx.core.kit.redaction import Redaction
from evx.core.kit.terminal import aligned
from evx.core.text import printable
from evx.plugins.diffs.judgement import Diff, Row, Share

_HEADLINES = {
    "regressed": "REGRESSED: a pass rate fell by more than chance explains.",
    "unmeasured": "NOT MEASURED: trials are missing, so a drop cannot be ruled out.",
    "inconclusive": "INCONCLUSIVE: no drop is shown, but one as large as the margin is not ruled out.",
    "ok": "NO REGRESSION is shown.",
}
_COLUMNS = ("Cell", "Base", "Head", "Change, points", "95% range", "p", "Status")
_METHOD = "p is an exact one-sided test, task by task, corrected for the number of cells."


def deliver(diff: Diff, redactions: list[Redaction], markdown: Path | None, as_json: bool) -> int:
    """Returns the exit status."""
    for redaction in redactions:
        diff = redaction.document(diff)
    if markdown:
        if markdown.suffix != ".md" and any((folder / "run.json").is_file() for folder in markdown.resolve().parents):
            raise EvxError("output_invalid", f"{markdown} is inside a run.", fix="End its name in .md.")
        markdown.parent.mkdir(parents=True, exist_ok=True)
        markdown.write_text(as_markdown(diff), "utf-8")
    print_json(diff) if as_json else print_text(as_text(diff))
    return diff.exit_code


def as_text(diff: Diff) -> str:
    table = aligned([_COLUMNS, *map(_cells, diff.cells)])
    return "\n".join([_headline(diff), "", table, "", *_remarks(diff), _METHOD])


def as_markdown(diff: Diff) -> str:
    rows = [f"| {' | '.join(row)} |" for row in (_COLUMNS, ["---"] * len(_COLUMNS))]
    rows += [f"| {_code(name)} | {' | '.join(rest)} |" for name, *rest in map(_cells, diff.cells)]
    remarks = [f"- {_code(remark)}" for remark in _remarks(diff)]
    return (
        "\n\n".join(filter(None, [f"### evx: {_headline(diff)}", "\n".join(rows), "\n".join(remarks), _METHOD])) + "\n"
    )


def _headline(diff: Diff) -> str:
    headline = _HEADLINES[diff.status] if diff.cells else "NOT MEASURED: BASE has nothing to compare with."
    return headline + " (SCRIPTED: no real model took part)" * diff.scripted


def _cells(row: Row) -> tuple[str, ...]:
    if row.head is None or row.change is None or row.interval is None:
        return row.cell, _share(row.base), "-", "-", "-", "-", row.status
    span = " to ".join(map(points, row.interval))
    return row.cell, _share(row.base), _share(row.head), points(row.change), span, f"{row.p:.2g}", row.status


def _share(share: Share) -> str:
    return f"{share.passed:,}/{share.trials:,} ({share.passed / share.trials:.0%})" if share.trials else "-"


def _remarks(diff: Diff) -> list[str]:
    return [*(f"{row.cell}: {row.detail}" for row in diff.cells if row.detail), *diff.notes]


def _code(text: str) -> str:
    """In a code span, others' text makes no link, image or mention."""
    return f"`{re.sub('[`|]', ' ', printable(' '.join(text.split())))}`"
