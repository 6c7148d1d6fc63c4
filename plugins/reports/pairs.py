"""Where the two transcripts of a pair part."""

from typing import NamedTuple

from evx.core.kit.report import Row
from evx.core.trace import Event
from evx.plugins.reports.detail import Detail, subject
from evx.plugins.reports.symptoms import general


class Side(NamedTuple):
    row: Row
    detail: Detail


def shared_steps(left: Side, right: Side) -> int:
    """How many first steps are the same in both, in what was done and in what came back."""

    def essence(event: Event, row: Row) -> tuple[object, ...]:
        given, got = (general(text, row.namespace) for text in (subject(event), event.output or ""))
        return event.kind, event.tool, given, got, event.failed

    steps = list(zip(left.detail.steps, right.detail.steps, strict=False))
    return next((n for n, (a, b) in enumerate(steps) if essence(a, left.row) != essence(b, right.row)), len(steps))
