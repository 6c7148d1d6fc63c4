"""Two experiments of a suite as cells: the results of each that still match the project."""

import attrs

from evx.core.text import clip
from evx.plugins.diffs.judgement import Cell, Diff, decide
from evx.plugins.statistics.drops import Rate
from evx.plugins.suites.current import Current
from evx.plugins.suites.history import MEASURED
from evx.plugins.suites.identity import differences
from evx.plugins.suites.pairs import Pair


def diff_experiments(current: Current, base: str, head: str, margin: float | None) -> Diff:
    before, after = current.pairs(base), current.pairs(head)
    name, known = f"{base} -> {head}", {pair.eval.id for pair in before}
    notes = []
    if added := [pair.eval.id for pair in after if pair.eval.id not in known]:
        notes.append(f"Evals that only {head} has are not compared: {', '.join(added[:10])}.")
    if before and after:
        old, new = (
            current.identities.parts[current.identities.of(own[0]).partition("-")[0]] for own in (before, after)
        )
        notes.append(
            f"The experiments differ in: {', '.join(differences(new, old)[:10]) or 'nothing that evx can see'}."
        )
    cells = [_cell(current, [pair for pair in own if pair.eval.id in known]) for own in (before, after)]
    found = decide({name: cells[0]}, {name: cells[1]}, margin, notes)
    return attrs.evolve(found, scripted=any(pair.setup.agent.scripted for pair in (*before, *after)))


def _cell(current: Current, pairs: list[Pair]) -> Cell:
    """A slot counts once, by its first result: to rerun only what failed would otherwise raise the rate."""
    tasks, gaps = dict[str, Rate](), list[str]()
    for pair in pairs:
        passed = trials = 0
        for ordinal in range(1, 1 + (1 if pair.setup.early_exit else current.reached(pair))):
            attempts = current.attempts(pair, ordinal)
            if attempts and attempts[0].status in MEASURED:
                passed, trials = passed + (attempts[0].status == "passed"), trials + 1
            elif not attempts or attempts[0].ending != "declined":
                gaps.append(f"{pair.eval.id} {'errored' if attempts else 'has no current result'}")
        tasks |= {pair.eval.id: Rate(passed, trials)} if trials else {}
    return Cell(tasks=tasks, missing=f"{len(gaps):,} not measured: {clip(gaps[0], 200)}." if gaps else None)
