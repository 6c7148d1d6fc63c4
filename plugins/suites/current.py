"""The results that still match the project, for `evx show`, `evx view` and `evx diff`."""

import collections
from collections.abc import Sequence
from pathlib import Path

from evx.core.errors import EvxError
from evx.core.kit.redaction import Redaction
from evx.core.kit.report import Phrase, Selection, phrase
from evx.plugins.suites.history import MEASURED, History, Past
from evx.plugins.suites.identity import Identities
from evx.plugins.suites.pairs import Options, Pair, covered, pair_up
from evx.plugins.suites.project import Project
from evx.plugins.suites.selection import exactly
from evx.plugins.suites.terminal import stdout_aside


class Current:
    def __init__(self, root: Path | None) -> None:
        """Without a root, the project's own is read."""
        from evx.plugins.suites.running import record_root

        with stdout_aside():
            self.project = Project.here()
        self.identities = Identities(self.project, lenient=True)
        self._history = History(record_root(self.project, root), self.project, self.identities)

    def pairs(self, experiment: str) -> list[Pair]:
        variant = exactly(self.project, experiment)
        with stdout_aside():
            pairs = list(pair_up(self.project, variant, covered(self.project, variant), Options()))
        for pair in {pair.setup: pair for pair in pairs}.values():
            self.identities.of(pair)  # It raises now if a file is missing.
        return pairs

    def attempts(self, pair: Pair, ordinal: int) -> list[Past]:
        """Every one that was measured, and the last one that was not, unless a later one was."""
        found = [each for each in self._history.current(pair, ordinal) if each.ending != "interrupted"]
        return [each for each in found if each.status in MEASURED or each is found[-1]]

    def reached(self, pair: Pair) -> int:
        """The experiment's number of attempts, or more where --attempts has made them."""
        count = pair.setup.attempts
        while self.attempts(pair, count + 1):
            count += 1
        return count


def selection(root: Path, experiments: Sequence[str]) -> Selection:
    try:
        current = Current(root)
    except EvxError as error:
        step = "Run this in the suite's project" if error.code == "suite_not_found" else "Correct the file"
        error.fix = f"{step}, or read history with --run ID or a locator."
        raise
    slots: dict[Path, set[str]] = collections.defaultdict(set)
    total = missing = extra = 0
    pairs, caveats = list[Pair](), list[Phrase]()
    for id in dict.fromkeys(experiments or current.project.variants):
        try:
            pairs += current.pairs(id)
        except EvxError as error:
            if experiments:
                raise
            caveats.append(phrase("{id} is left out: {cause}", id=id, cause=Redaction().prose(error.message)))
    for pair in pairs:
        found = [current.attempts(pair, ordinal) for ordinal in range(1, pair.setup.attempts + 1)]
        for past in (past for own in found for past in own):
            slots[root / (past.folder or "")].add(past.id)
        if not (pair.setup.early_exit and any(past.status == "passed" for own in found for past in own)):
            missing += found.count([])
        total, extra = total + len(found), extra + current.reached(pair) - len(found)
    if missing:
        text = "{missing} of {total} slots have no result that matches the project. `evx suite run --dry` says why."
        caveats.append(phrase(text, missing=missing, total=total))
    if extra:
        caveats.append(
            phrase("{extra} attempts beyond the configured number are left out. --run shows them.", extra=extra)
        )
    if current.identities.blind:
        caveats.append(Phrase("An agent, an image or a variable is missing here, so it was not compared."))
    return Selection(name=current.project.root.name, slots=dict(slots), caveats=tuple(caveats))
