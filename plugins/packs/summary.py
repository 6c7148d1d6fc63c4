"""A pack's result in plain words."""

import collections

from evx.core.kit.terminal import aligned
from evx.core.text import one_line
from evx.core.trial import Status
from evx.plugins.packs.scoring import Result, Row

_SHOWN = 8


def grid(result: Result) -> list[list[str]]:
    """A header, and a row for each agent with a column for each surface."""
    rows: dict[tuple[str, str], list[Row]] = collections.defaultdict(list)
    for row in result.trials:
        rows[row.agent, row.surface].append(row)
    cells = {(cell.agent, cell.surface): "blocked" for cell in result.blocked} | {
        key: _score(own) for key, own in rows.items()
    }
    usual = ["api", "cli", "sdk", "mcp"]
    surfaces = sorted({surface for _, surface in cells}, key=lambda name: ([*usual, name].index(name), name))
    agents = sorted({agent for agent, _ in cells})
    return [["Agent", *surfaces], *([agent, *(cells.get((agent, name), "-") for name in surfaces)] for agent in agents)]


def summarize(result: Result) -> str:
    parts = [f"{result.name}: {'PASSED' if result.gate.passed else 'NOT PASSED'}. {result.gate.reason}"]
    if result.scripted:
        parts[0] += "\nSCRIPTED: this says nothing about real agents."
    parts.append(aligned(grid(result)))
    problems = sorted((row for row in result.trials if row.verdict is not Status.PASSED), key=lambda row: row.verdict)
    sections = {
        "Blocked": [f"{cell.agent} on {cell.surface} ({cell.blocked}): {cell.reason}" for cell in result.blocked],
        "Gaps": [f"{gap.surface}: {gap.target}. {gap.evidence}" for gap in result.gaps],
        "Not passed": [
            f"{row.verdict} {row.task} on {row.surface}, {row.identity[0]}: {row.reason}" for row in problems
        ],
        "Notes": list(result.warnings),
    }
    for title, lines in sections.items():
        shown = [one_line(line, 300) for line in lines[:_SHOWN]]
        more = [f"and {len(lines) - _SHOWN:,} more"] * (len(lines) > _SHOWN)
        parts += ["\n  ".join([title, *shown, *more])] * bool(lines)
    return "\n\n".join(parts)


def _score(rows: list[Row]) -> str:
    counts = collections.Counter(row.verdict for row in rows)
    unmeasured = "".join(f", {counts[each]} {each}" for each in (Status.ERRORED, Status.SKIPPED) if counts[each])
    return f"{counts[Status.PASSED]}/{len(rows)}{unmeasured}"
