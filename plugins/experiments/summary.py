"""A result in plain words."""

import collections
import textwrap
from collections.abc import Callable, Iterator

import attrs

from evx.core.kit.output import dollars, points
from evx.core.kit.report import Phrase, phrase
from evx.core.text import clip, one_line
from evx.core.trial import Ending, Status
from evx.plugins.experiments.manifest import VARIANTS
from evx.plugins.experiments.result import Result

_HEADLINES = {
    "improved": "IMPROVED: the candidate passes more often than the baseline.",
    "regressed": "REGRESSED: the candidate passes less often than the baseline.",
    "inconclusive": "INCONCLUSIVE: these trials neither show a difference nor rule one out.",
    "incomplete": "INCOMPLETE: some trials were not measured, so nothing is concluded.",
}
_RULES = {"hoeffding": "Hoeffding", "betting": "betting", "sequential": "sequential"}
_UNITS: dict[str, Callable[[float], str]] = {
    "costUsd": lambda value: "+-"[value < 0] + dollars(abs(value)),
    "tokens": "{:+,.0f} tokens".format,
    "seconds": "{:+,.1f} s".format,
}
_BAR = 20
_TASKS_SHOWN = 12


def summarize(result: Result) -> str:
    manifest = result.manifest
    agents = [manifest.agent_of(name) for name in VARIANTS]
    names = dict.fromkeys(" ".join(filter(None, (agent.harness, agent.model, agent.effort))) for agent in agents)
    heading = [
        f"{clip(manifest.name, 100)}: {clip(manifest.hypothesis, 300)}",
        f"Agent: {' against '.join(names)}" + " (SCRIPTED: no real model took part)" * result.scripted,
    ]
    said = (_headline(result), *inference(result), *cautions(result))
    verdict = [line for text in said for line in textwrap.wrap(str(text), 78)]
    sections = (
        heading,
        [_row(name, result) for name in VARIANTS],
        verdict,
        _details(result),
        _tasks(result),
        _reasons(result),
    )
    return "\n\n".join(filter(None, map("\n".join, sections)))


def _row(name: str, result: Result) -> str:
    totals, whole = result.variants[name], result.comparison.status != "incomplete"
    trials = result.comparison.pairs if whole else len(result.trials) // 2
    passed = sum(getattr(task, name) for task in result.tasks) if whole else totals.passed
    notes = [f"{passed:>{len(f'{trials:,}')},} of {trials:,} passed ({passed / trials:.0%})"]
    notes += [
        f"{n:,} {word}" for word, n in (("errored", totals.errored), ("skipped", totals.skipped)) if n and not whole
    ]
    if totals.usage.tokens is not None:
        notes.append(f"{totals.usage.tokens:,} tokens")
    if totals.usage.cost_usd is not None and not result.scripted:
        notes.append(dollars(totals.usage.cost_usd))
    return f"  {name:9}  [{'#' * round(_BAR * passed / trials):.<{_BAR}}]  {', '.join(notes)}"


def alike(result: Result) -> bool:
    return result.comparison.status == "inconclusive" and bool(result.comparison.within_margin)


def _headline(result: Result) -> str:
    if alike(result):
        return f"NO DIFFERENCE beyond the margin of {points(result.manifest.margin or 0)[1:]} points."
    return _HEADLINES[result.comparison.status]


def inference(result: Result) -> Iterator[Phrase]:
    comparison, manifest, planned = result.comparison, result.manifest, len(result.trials) // 2
    if comparison.effect is None or comparison.interval is None:
        yield phrase("{pairs} of {planned} pairs have both outcomes.", pairs=comparison.pairs, planned=planned)
        return
    yield phrase(
        "The pass rate changed by {effect} points over {pairs} pairs of trials. "
        "Allowing for chance, the true change{scope} is between {low} and {high} points "
        "(95% {rule} interval{test}{p}).",
        effect=points(comparison.effect),
        pairs=comparison.pairs,
        scope=f" on {manifest.scope.replace('-', ' ')}" if len(result.tasks) > 1 else "",
        low=points(comparison.interval[0]),
        high=points(comparison.interval[1]),
        rule=_RULES[comparison.rule],
        test="" if comparison.descriptive else "; exact test p = ",
        p="" if comparison.descriptive else f"{comparison.discordant_p:.2g}",
    )
    if comparison.stopped_early:
        yield phrase(
            "It stopped early, of up to {planned} pairs. That tends to overstate the change: rely on the range.",
            planned=planned,
        )
    if comparison.status != "inconclusive" or alike(result):
        return
    if result.tasks[1:] and manifest.rule.similar_tasks:
        yield Phrase("That range includes zero. If the tasks disagree, only more tasks will narrow it.")
    else:
        yield Phrase("That range includes zero. `evx experiment plan` says how many pairs a new run would need.")


def cautions(result: Result) -> Iterator[Phrase]:
    if seen := result.treatment:
        reach = attrs.asdict(seen.candidate)
        yield phrase("The candidate's new text reached the model in {reached} of {watched} of its trials.", **reach)
        if seen.control_saw_it:
            count = seen.baseline.reached
            yield phrase("WARNING: the baseline saw it too, in {n} trials, so it is no clean control.", n=count)
    for part, versions in result.versions.items():
        if versions[1:]:
            yield phrase("Note: {part} changed during the run: {versions}.", part=part, versions=", ".join(versions))


def _details(result: Result) -> list[str]:
    """Left out for a scripted agent, whose time and tokens mean nothing."""
    lines = []
    for name, estimate in () if result.scripted else result.differences.items():
        low, high = (_UNITS[name](end) for end in estimate.interval or (estimate.value,) * 2)
        lines.append(f"  {_UNITS[name](estimate.value)} for each candidate trial ({low} to {high})")
    for name, totals in result.variants.items() if len(result.tasks) > 1 else ():
        for each in totals.repeats[1:3][-1:]:
            lines.append(
                f"  {name}: pass@{each.k} {each.pass_at_k.value:.0%}, pass^{each.k} {each.pass_hat_k.value:.0%}"
            )
    return lines


def _tasks(result: Result) -> list[str]:
    moved = sorted(
        (task for task in result.tasks if task.candidate != task.baseline), key=lambda t: t.candidate - t.baseline
    )
    lines = [f"  {task.id}: {task.baseline:,} -> {task.candidate:,} of {task.pairs:,}" for task in moved[:_TASKS_SHOWN]]
    heading = f"Passes changed in {len(moved):,} of {len(result.tasks):,} tasks, the worst first:"
    return [heading, *lines] if lines and len(result.tasks) > 1 else []


def _reasons(result: Result) -> list[str]:
    """The commonest reasons not to have passed, the unmeasured first."""
    counts = collections.Counter(
        (row.verdict, row.variant, one_line(row.reason, 200))
        for row in result.trials
        if row.verdict is not Status.PASSED and row.ending is not Ending.UNNEEDED
    )
    commonest = sorted(counts.most_common(), key=lambda item: item[0][0] is Status.FAILED)[:4]
    lines = [f"  {count:,} {variant} {verdict}: {reason}" for (verdict, variant, reason), count in commonest]
    return ["Why trials did not pass:", *lines] if lines else []
