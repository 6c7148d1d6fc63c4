"""`evx diff`."""

from pathlib import Path
from typing import Annotated

import typer

from evx.core.kit.output import JsonFlag, share
from evx.core.kit.redaction import Redaction
from evx.core.record import Record
from evx.plugins.diffs.report import deliver
from evx.plugins.diffs.runs import diff_runs
from evx.plugins.suites.layout import root_above

Margin = Annotated[
    float | None,
    typer.Option(parser=share, metavar="SHARE", help="Exit 2 unless a drop this large, such as 0.1, is ruled out."),
]
AllowChanges = Annotated[bool, typer.Option("--allow-changes", help="Compare although tasks or verifiers differ.")]


def diff(
    base: Annotated[Path, typer.Argument(help="The output folder of the earlier run, or an experiment of a suite.")],
    head: Annotated[Path, typer.Argument(help="The output folder of the later run, or another experiment.")],
    record: Annotated[Path | None, typer.Option(help="For experiments: the record root.")] = None,
    margin: Margin = None,
    markdown: Annotated[
        Path | None, typer.Option("--markdown", "--out", help="Also write it for a pull request.")
    ] = None,
    allow_changes: AllowChanges = False,
    as_json: JsonFlag = False,
) -> int:
    """Compare two runs. Exits 0 for no regression, 2 if inconclusive, 3 if regressed, 4 if HEAD lacks a measurement."""
    if root_above(Path.cwd()) and not any(path.is_file() or (path / "run.json").exists() for path in (base, head)):
        from evx.plugins.diffs.suites import diff_experiments
        from evx.plugins.suites.current import Current

        found = diff_experiments(Current(record), str(base), str(head), margin)
        return deliver(found, [Redaction()], markdown, as_json)
    records = [Record.open(path) for path in (base, head)]
    found = diff_runs(records[0].run, records[1].run, margin, allow_changes=allow_changes)
    return deliver(found, [Redaction.of(record.folder) for record in records], markdown, as_json)
