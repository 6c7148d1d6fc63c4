"""Markdown, short enough for a pull request."""

import re
from collections.abc import Iterator, Sequence

from evx.core.text import one_line, printable
from evx.core.trial import Status
from evx.plugins.reports.overview import Overview
from evx.plugins.reports.terminal import matrix

_ADVICE_SHOWN, _TRIALS_SHOWN = 10, 25


def text(overview: Overview) -> str:
    return "\n\n".join(_blocks(overview)) + "\n"


def _blocks(found: Overview) -> Iterator[str]:
    yield f"# {_code(found.name)}"
    yield f"**{_plain(found.headline)}** {' '.join(map(_plain, found.details))}".strip()
    yield from (f"> {_plain(caveat)}" for caveat in found.caveats[:20])
    if found.agents:
        yield "## Pass rate, with its 95% interval"
        yield _table([[_plain(cell) for cell in row] for row in matrix(found)])
    yield from (_plain(f"Blocked: {gap.agent} on {gap.column}. {gap.reason}") for gap in found.blocked)
    if found.advice:
        yield "## What to change\n\nRanked by trials affected. No fix has been measured yet."
    for number, advice in enumerate(found.advice[:_ADVICE_SHOWN], 1):
        yield f"### {number}. {_plain(advice.target)}{''.join(f' ({_plain(each)})' for each in advice.where)}"
        lines = [f"Evidence: {_code(str(advice.evidence))}", f"Fix: {_plain(advice.fix)}"]
        lines += [f"What worked: {_plain(advice.worked)}"] * bool(advice.worked)
        lines += [f"Static finding: {_code(each.evidence)}" for each in advice.findings]
        if advice.affected:
            some = ", ".join(map(_code, advice.trials[:5]))
            lines += [f"Trials: {advice.affected:,}, of which {advice.failed:,} did not pass: {some}"]
        yield "\n".join(f"- {line}" for line in lines + [f"Test: {_code(advice.command)}"] * bool(advice.command))
    if missed := [line for line in found.trials if line.verdict is not Status.PASSED][:_TRIALS_SHOWN]:
        total = sum(found.counts.values()) - found.counts[Status.PASSED]
        yield f"## Trials that did not pass{f' ({len(missed)} of {total:,})' * (total > len(missed))}"
        rows = [(each.locator, each.verdict, each.task, f"{each.agent} {each.column}", each.reason) for each in missed]
        cells = [[_code(cell.replace("|", "¦")) for cell in row] for row in rows]
        yield _table([["Trial", "Verdict", "Task", "Configuration", "Reason"], *cells])


def _table(rows: Sequence[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (rows[0], ["---"] * len(rows[0]), *rows[1:]))


def _flat(text: object) -> str:
    return printable(one_line(str(text), 600))


def _plain(text: object) -> str:
    """Markup is escaped. A word that a host would turn into a link or a mention becomes code."""

    def inert(found: re.Match[str]) -> str:
        return _code(found[1].replace("|", "¦")) if found[1] else f"\\{found[0]}"

    return re.sub(r"(?<!\S)(\S*(?:@|://|www\.|#\d)\S*)|[\\`*_\[\]<>|~&$!#]", inert, _flat(text))


def _code(text: str) -> str:
    fence = "`" * (1 + max(map(len, re.findall("`+", text := _flat(text))), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`" if text else ""
