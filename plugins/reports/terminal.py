"""What `evx show` prints, as panels."""

import collections
from collections.abc import Iterable, Iterator, Sequence

from evx.core.kit.findings import listed
from evx.core.kit.replies import gist
from evx.core.kit.report import Gap, Row
from evx.core.kit.terminal import aligned
from evx.core.text import clip, one_line
from evx.core.trial import Status
from evx.plugins.reports import figures
from evx.plugins.reports.advice import Advice
from evx.plugins.reports.cells import Cell
from evx.plugins.reports.detail import Detail, about, subject, went_wrong
from evx.plugins.reports.overview import SCRIPTED, Line, Overview
from evx.plugins.reports.panels import Panel

_ADVICE_SHOWN, _TRIALS_SHOWN = 5, 8


def overview(found: Overview, record: str, flags: str) -> Iterator[Panel]:
    """In the commands that it suggests, `record` names the same record and `flags` select the same results."""
    said = [str(found.headline), found.about, " ".join(map(str, found.details)), *map(str, found.caveats[:10])]
    run = f", run {found.facts['Run']}" if "Run" in found.facts else ""
    yield found.name + f" ({found.kind}{run})" * bool(found.kind), "\n".join(filter(None, said))
    blocked = [f"{gap.agent} on {gap.column} is blocked: {one_line(gap.reason)}" for gap in found.blocked]
    yield "Pass rate, with its 95% interval", "\n".join([aligned(matrix(found)), *blocked]) if found.agents else ""
    yield "What to change", "\n\n".join(_advice(n, each) for n, each in enumerate(found.advice[:_ADVICE_SHOWN], 1))
    yield "Static findings", "\n".join(listed(found.findings[:3]))
    missed = [line for line in found.trials if line.verdict is not Status.PASSED][:_TRIALS_SHOWN]
    shown = missed or found.trials[:_TRIALS_SHOWN]
    yield trials(shown, f"Trials{' that did not pass' * bool(missed)} ({len(shown):,} of {found.trials_total:,})")
    hints = [
        (f"evx show {shown[0].locator if shown else ''}{record}", "one trial; add --execution for its transcript"),
        *[(f"evx show{flags} --page advice", "all advice, with briefs and test commands")] * bool(found.advice),
        (f"evx show{flags} --page trials", "every trial"),
        (f"evx view{flags}", "the same in a browser"),
    ]
    yield "Next", "\n".join(f"{command}  # {meaning}" for command, meaning in hints) if shown else ""


def matrix(found: Overview) -> list[list[str]]:
    def score(cell: Cell | Gap | None) -> str:
        if not isinstance(cell, Cell):
            return "blocked" if cell else "-"
        sure = figures.between(cell.interval) if cell.interval else f"{cell.errored + cell.skipped:,} unmeasured"
        return f"{cell.passed} ({sure})" + f" score {figures.number(cell.score)}" * (cell.score is not None)

    columns = found.columns
    lines = [[agent, *(score(found.at(agent, column)) for column in columns)] for agent in found.agents]
    return [["Agent" if any(columns) else "Configuration", *(column or "Passed" for column in columns)], *lines]


def briefs(found: Overview) -> Iterator[Panel]:
    for number, each in enumerate(found.advice, 1):
        yield (
            f"Advice {number}",
            "\n\nBrief for a coding agent:\n".join(filter(None, (_advice(number, each), each.brief))),
        )
    if not found.advice:
        yield found.name, "There is no advice."


def trials(lines: Sequence[Line], title: str) -> Panel:
    rows = [(each.locator, each.verdict, each.task, f"{each.agent} {each.column}", f"#{each.repeat}") for each in lines]
    reasons = [f"\n  {one_line(each.reason)}" * (each.verdict is not Status.PASSED) for each in lines]
    return title, "\n".join(map(str.__add__, aligned(rows).split("\n"), reasons))


def trial(row: Row, detail: Detail, flags: str) -> Iterator[Panel]:
    figured = {"Score": figures.number(row.score), "Time": figures.elapsed(row.seconds)}
    figured |= {"Tokens": figures.number(row.usage.tokens), "Cost": figures.money(row.usage.cost_usd)}
    facts = about(row) | {key: value for key, value in figured.items() if value != figures.UNKNOWN}
    verdict = [f"{row.verdict.upper()}{f': {row.reason}' * bool(row.reason)}", *[str(SCRIPTED)] * row.scripted]
    yield f"Trial {row.id}", "\n".join([*verdict, "", aligned(list(facts.items()))])
    yield "Checks", "\n".join(checks(row))
    wrong = [(n, step) for n, step in enumerate(detail.steps, 1) if went_wrong(step)][:5]
    calls = [
        f"Step {n}: {step.tool} {one_line(subject(step))}\n  {one_line(gist(step.output or ''))}" for n, step in wrong
    ]
    yield "Failed calls", "\n".join(calls)
    yield "Answer", clip(detail.trace.answer.strip()) if detail.trace else ""
    yield problems(detail)
    yield "Next", f"evx show {row.id}{flags} --execution  # or --diff, --source, --timing"


def checks(row: Row) -> Iterator[str]:
    for check in row.checks:
        notes = [check.place, "soft" * check.soft, f"score {figures.number(check.score)}" * (check.score is not None)]
        named = check.name + "".join(f" ({note})" for note in notes if note)
        yield f"{check.verdict:7}  {named}" + f": {check.detail}" * bool(check.detail)


def execution(detail: Detail, numbers: Iterable[int], *, whole: bool) -> Iterator[Panel]:
    yield "Prompt", detail.prompt.strip() if whole else ""
    steps = detail.steps
    for number in numbers:
        step = steps[number - 1]
        status = ", FAILED" * went_wrong(step) + f", exit status {step.exit_code}" * bool(step.exit_code)
        output = "" if not step.tool else "\nOutput:\n" + ("(none came)" if step.output is None else step.output)
        yield f"Step {number}: {step.kind}{f' {step.tool}' * bool(step.tool)}{status}", (subject(step) + output).strip()
    if whole:
        yield "Seen from outside the agent", "\n".join(f"{each.kind} {each.text}" for each in detail.observed)
        yield "Standard error", detail.stderr.strip()
    yield problems(detail)


def timing(row: Row, *, full: bool) -> Panel:
    phases = row.phases or ({} if row.seconds is None else {"agent": (0, row.seconds)})
    below = collections.defaultdict(list)
    for name in sorted(phases, key=lambda name: phases[name][0]):
        below[parent if (parent := name.rpartition("/")[0]) in phases else ""].append(name)

    def lines(parent: str) -> Iterator[list[str]]:
        for name in below[parent] if parent or "" not in phases else ():
            more = [name, parent or "-", f"+{figures.elapsed(phases[name][0])}"] * full
            yield ["· " * name.count("/") + name.rpartition("/")[2], figures.elapsed(phases[name][1]), *more]
            yield from lines(name)

    heading = ["Phase", "Time", *["Interval", "Parent", "Offset"] * full]
    return f"Timing of {row.id}", aligned([heading, *lines("")]) if phases else "No timing was recorded."


def changes(row: Row, detail: Detail) -> Iterator[Panel]:
    for change in detail.changes:
        yield f"{change.path} ({change.kind})", change.diff or change.note or "No line differs."
    if not detail.changes and not detail.problems:
        yield f"File changes of {row.id}", "None is on record."
    yield problems(detail)


def source(row: Row, files: dict[str, str]) -> Iterator[Panel]:
    """Each line that declares a check is followed by what the check found."""
    notes = collections.defaultdict(list)
    for check, said in zip(row.checks, checks(row), strict=True):
        notes[check.place].append(f"      ^  {said}")
    for name, text in files.items():
        lines = enumerate(text.splitlines(), 1)
        yield name, "\n".join(part for n, line in lines for part in (f"{n:4}  {line}", *notes.get(f"{name}:{n}", ())))


def problems(detail: Detail) -> Panel:
    return "Evidence that is not shown", "\n".join(detail.problems)


def _advice(number: int, advice: Advice) -> str:
    where = f" ({', '.join(advice.where)})" * bool(advice.where)
    lines = [f"{number}. {one_line(str(advice.target))}{where}", f"Evidence: {one_line(str(advice.evidence))}"]
    lines += [f"What worked: {one_line(str(advice.worked))}"] * bool(advice.worked)
    lines += [f"Static finding ({each.rule}): {one_line(each.evidence)}" for each in advice.findings[:3]]
    lines += [f"Fix: {advice.fix}"]
    if advice.affected:
        some = " ".join(advice.trials[:3]) + " ..." * (advice.affected > 3)
        lines += [f"Trials: {advice.affected:,}, of which {advice.failed:,} did not pass: {some}"]
    return "\n   ".join(lines)
