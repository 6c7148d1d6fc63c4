"""What a check that runs no agent has to say: where, what was seen, and what to change."""

from collections.abc import Iterable
from typing import Literal, get_args

import attrs

from evx.core.text import one_line

Priority = Literal["high", "med", "low"]


@attrs.frozen(kw_only=True)
class Finding:
    """The priority is editorial: no finding shows that its fix would help an agent. Only an experiment does."""

    rule: str
    priority: Priority
    place: str
    evidence: str
    fix: str
    basis: Literal["fact", "hypothesis"] = "fact"  # Whether the evidence was seen or inferred.
    operation: str | None = None  # The id of the operation that it is about.


def ranked(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    order = {priority: rank for rank, priority in enumerate(get_args(Priority))}
    return tuple(sorted(findings, key=lambda finding: order[finding.priority]))


def listed(findings: Iterable[Finding], limit: int = 20) -> list[str]:
    """The most pressing findings, as lines of a Markdown list."""
    every = ranked(findings)
    lines = [
        f"- [{each.priority}] {one_line(each.place)} ({each.rule})\n"
        f"  {one_line(each.evidence)}\n  Fix: {one_line(each.fix)}"
        for each in every[:limit]
    ]
    return lines + [f"- And {len(every) - limit:,} more, which --json lists."] * (len(every) > limit)
