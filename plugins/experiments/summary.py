"""A result in plain words."""

import collections
import textwrap

from evx.core.kit.output import dollars
from evx.core.text import clip
from evx.core.trial import Status
from evx.plugins.experiments.result import Result, Totals

_HEADLINES = {
    "improved": "IMPROVED: the candidate passes more often than the baseline.",
    "regressed": "REGRESSED: the candidate passes less often than the baseline.",
    "inconclusive": "INCONCLUSIVE: these trials neither show a difference nor rule one out.",
    "incomplete": "INCOMPLETE: some trials were not measured, so nothing is concluded.",
}
_BAR = 20


def summarize(result: Result) -> str:
    manifest = result.manifest
    agent = " ".join(filter(None, (manifest.agent.harness, manifest.agent.model, manifest.agent.effort)))
    lines = [
        f"{clip(manifest.name, 100)}: {clip(manifest.hypothesis, 300)}",
        f"Agent: {agent}" + (" (SCRIPTED: no real model took part)" if result.scripted else ""),
        "",
        *(_row(name, totals, manifest.repetitions, result.scripted) for name, totals in result.variants.items()),
        "",
        _HEADLINES[result.comparison.status],
        *_inference(result),
        *_reasons(result),
        *(
            f"Note: {part} changed during the run: {', '.join(seen)}."
            for part, seen in result.versions.items()
            if seen[1:]
        ),
    ]
    return "\n".join(lines)


def _row(name: str, totals: Totals, planned: int, scripted: bool) -> str:
    filled = round(_BAR * totals.passed / planned)
    extras = [
        f"{count:,} {word}" for word, count in (("errored", totals.errored), ("skipped", totals.skipped)) if count
    ]
    if totals.usage.input_tokens is not None and totals.usage.output_tokens is not None:
        extras.append(f"{totals.usage.input_tokens + totals.usage.output_tokens:,} tokens")
    if totals.usage.cost_usd is not None and not scripted:
        extras.append(dollars(totals.usage.cost_usd))
    passed = f"{totals.passed:>{len(f'{planned:,}')},} of {planned:,} passed ({totals.passed / planned:.0%})"
    return f"  {name:9}  [{'#' * filled:.<{_BAR}}]  {', '.join([passed, *extras])}"


def _inference(result: Result) -> list[str]:
    comparison = result.comparison
    if comparison.effect is None or comparison.interval is None:
        return [f"{comparison.pairs:,} of {result.manifest.repetitions:,} pairs have both outcomes."]
    low, high = comparison.interval
    text = (
        f"The pass rate changed by {_points(comparison.effect)} points over {comparison.pairs:,} pairs of trials. "
        f"Allowing for chance, the true change is between {_points(low)} and {_points(high)} points "
        f"(95% Hoeffding interval; exact test p = {comparison.discordant_p:.2g})."
    )
    if comparison.status == "inconclusive":
        text += " That range includes zero. A new run with more pairs would narrow it."
    return textwrap.wrap(text, 78)


def _points(share: float) -> str:
    return f"{share * 100:+.1f}".removesuffix(".0")


def _reasons(result: Result) -> list[str]:
    """The commonest reasons not to have passed, the unmeasured first."""
    counts = collections.Counter(
        (row.verdict, row.variant, clip(" ".join(row.reason.split()), 200))
        for row in result.trials
        if row.verdict is not Status.PASSED
    )
    commonest = sorted(counts.most_common(), key=lambda item: item[0][0] is Status.FAILED)[:4]
    lines = [f"  {count:,} {variant} {verdict}: {reason}" for (verdict, variant, reason), count in commonest]
    return ["", "Why trials did not pass:", *lines] if lines else []
