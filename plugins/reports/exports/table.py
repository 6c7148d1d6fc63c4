"""CSV, with a line for each trial."""

import csv
import io
from collections.abc import Iterable

import attrs

from evx.core.codec import camel
from evx.core.kit.report import Report
from evx.core.text import printable
from evx.core.trace import Usage

_FIELDS = "run_id task agent column repeat pair difficulty verdict reason score spare scripted model started_at seconds"


def text(reports: Iterable[Report]) -> str:
    """It starts with a byte-order mark, without which Excel misreads UTF-8. What is unknown is empty."""
    file, fields = io.StringIO(), _FIELDS.split()
    writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(map(camel, ["report", "locator", *fields, *attrs.fields_dict(Usage)]))
    for report in reports:
        for row in report.rows:
            own = [report.name, row.id.lstrip("@"), *(getattr(row, name) for name in fields), *attrs.astuple(row.usage)]
            writer.writerow(map(_inert, own))
    return "\ufeff" + file.getvalue()


def _inert(value: object) -> object:
    """A spreadsheet runs a cell that starts like a formula."""
    if not isinstance(value, str):
        return str(value).lower() if isinstance(value, bool) else value
    return "'" * printable(value).lstrip().startswith(("=", "+", "-", "@")) + printable(value)
