"""A report in other tools' formats. What these modules are given has passed the redactors."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from evx.core.documents import refuse_existing
from evx.core.kit.files import save
from evx.core.kit.folders import refuse_inside
from evx.plugins.reports.selection import Sample

Format = Literal["junit", "markdown", "csv", "atif", "otel"]


def export(samples: Sequence[Sample], format: Format, output: Path | None, endpoint: str | None = None) -> int:
    """Returns the number of trials exported."""
    from evx.plugins.reports.exports import atif, junit, markdown, table

    if output:
        refuse_existing(output)
        refuse_inside(output, [opened.folder for sample in samples for opened, _ in sample.parts])
    if format == "otel":
        from evx.plugins.reports.exports import spans

        return spans.export(samples, output, endpoint)
    assert output
    if format == "atif":
        return atif.export(samples, output)
    if format == "markdown":
        overviews = [sample.overview() for sample in samples]
        save(output, "\n".join(map(markdown.text, overviews)).encode(errors="replace"))
        return sum(each.trials_total for each in overviews)
    reports = [sample.report() for sample in samples]
    save(output, (junit.text if format == "junit" else table.text)(reports).encode(errors="replace"))
    return sum(len(report.rows) for report in reports)
