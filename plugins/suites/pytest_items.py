"""One item for each eval in each experiment. They run as one invocation, so carry, groups and concurrency all apply."""

import collections
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pytest

from evx.core.errors import Cancelled, EvxError
from evx.core.kit.redaction import Redaction
from evx.core.text import printable
from evx.core.trial import Status
from evx.plugins.suites import notices
from evx.plugins.suites.pairs import Options, Pair
from evx.plugins.suites.project import Project
from evx.plugins.suites.running import Invocation, record_root
from evx.plugins.suites.selection import select

_SUITES = pytest.StashKey[dict[Path, "Suite"]]()


class Suite:
    def __init__(self, root: Path, config: pytest.Config) -> None:
        self.options = _options(config)
        self.problem: str | None = None
        self.by_file: dict[Path, list[Pair]] = collections.defaultdict(list)
        self.outcomes: dict[Pair, Invocation | str] = {}
        self.troubles: list[str] = []
        try:
            self.project = Project.here(root)
            words = config.getoption("evx_experiment") or self.project.config.pytest or [None]
            pairs = [pair for word in words for pair in select(self.project, word, (), (), self.options)]
        except EvxError as error:
            self.problem = _said(error)
            return
        for pair in {pair.slot_id(1): pair for pair in pairs}.values():
            self.by_file[Path(pair.setup.definition.file)].append(pair)

    def run(self, pairs: Sequence[Pair]) -> None:
        def hear(event: notices.Event) -> None:
            self.troubles += [Redaction().prose(event["message"])] if event.get("code") == "teardown_failed" else []

        notices.listeners.append(hear)
        try:
            outcome: Invocation | str = Invocation(self.project, pairs, self.options, record_root(self.project, None))
            assert isinstance(outcome, Invocation)
            outcome.run()
        except Cancelled:
            raise KeyboardInterrupt from None
        except EvxError as error:
            outcome = _said(error)
        finally:
            notices.listeners.remove(hear)
        self.outcomes |= dict.fromkeys(pairs, outcome)


class EvalFile(pytest.File):
    def __init__(self, *, root: Path, **more: Any) -> None:
        super().__init__(**more)
        self._root = root

    def collect(self) -> Iterator["EvalItem"]:
        suites = self.config.stash.setdefault(_SUITES, {})
        if first := self._root not in suites:
            suites[self._root] = Suite(self._root, self.config)
        suite = suites[self._root]
        if suite.problem and first:
            raise self.CollectError(suite.problem)
        for pair in suite.by_file[self.path.resolve()]:
            yield EvalItem.from_parent(self, name=f"{pair.eval.id}[{pair.experiment_id}]", suite=suite, pair=pair)


class EvalItem(pytest.Item):
    """An errored eval is an error in pytest's words too, and a failed one a failure."""

    def __init__(self, *, suite: Suite, pair: Pair, **more: Any) -> None:
        super().__init__(**more)
        self.suite, self.pair = suite, pair
        for tag in ("evx", *(re.sub(r"\W", "_", tag).lstrip("_") for tag in pair.eval.tags)):
            if (line := f"{tag}: a tag of evx evals") not in self.config.getini("markers"):
                self.config.addinivalue_line("markers", line)
            self.add_marker(tag)
        self.own_markers += getattr(pair.setup.definition.function, "pytestmark", [])

    def setup(self) -> None:
        if self.pair not in self.suite.outcomes:
            self.suite.run(self._company())
        if isinstance(invocation := self.suite.outcomes[self.pair], str):
            pytest.fail(invocation, pytrace=False)
        ended = invocation.tally.ended[self.pair].values()
        self.user_properties += [("locator", each.locator) for each in ended]
        self.user_properties += [("carried", sum(bool(each.trial.origin) for each in ended))]
        self.user_properties += [("scripted", self.pair.setup.agent.scripted)]
        if invocation.tally.verdict(self.pair) is Status.ERRORED or not all(each.trial.settled for each in ended):
            pytest.fail(self._account(invocation), pytrace=False)

    def runtest(self) -> None:
        invocation = self.suite.outcomes[self.pair]
        assert isinstance(invocation, Invocation)
        if (verdict := invocation.tally.verdict(self.pair)) is Status.SKIPPED:
            pytest.skip(self._account(invocation).partition("\n")[0])
        if verdict is Status.FAILED:
            pytest.fail(self._account(invocation), pytrace=False)

    def teardown(self) -> None:
        troubles, self.suite.troubles = self.suite.troubles, []
        if troubles:
            pytest.fail("\n".join(troubles), pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        line = self.pair.setup.definition.function.__code__.co_firstlineno - 1
        return self.path, line, self.name + " (SCRIPTED)" * self.pair.setup.agent.scripted

    def _company(self) -> list[Pair]:
        """All the selected evals, unless this process may not get to them: under -x, or as one of xdist's workers."""
        if self.config.getoption("maxfail") or hasattr(self.config, "workerinput"):
            return [self.pair]
        items = (each for each in self.session.items if isinstance(each, EvalItem) and each.suite is self.suite)
        sure = (
            each for each in items if not any(mark.name in ("skip", "skipif", "xfail") for mark in each.iter_markers())
        )
        pairs = [each.pair for each in sure if each.pair not in self.suite.outcomes]
        return sorted({self.pair, *pairs}, key=lambda pair: (pair.experiment_id, pair.eval.id))

    def _account(self, invocation: Invocation) -> str:
        redaction, lines = invocation.redaction, []
        for _, each in sorted(invocation.tally.ended[self.pair].items()):
            lines.append(f"{each.trial.status}: {redaction.prose(each.trial.reason)}")
            lines.append(f"    evx show {each.locator}" + " (carried)" * bool(each.trial.origin))
        return printable("\n".join(lines))


def _options(config: pytest.Config) -> Options:
    attempts, budget = config.getoption("evx_attempts"), config.getoption("evx_budget")
    if not (attempts is None or 1 <= attempts <= 10_000) or not (budget is None or 0 <= budget <= 1e6):
        raise pytest.UsageError("--evx-attempts is from 1 to 10,000, and --evx-budget from 0 to 1,000,000.")
    return Options(
        attempts=attempts, budget=budget, rerun=config.getoption("evx_rerun"), strict=config.getoption("evx_strict")
    )


def _said(error: EvxError) -> str:
    fix = error.next_step
    return printable(Redaction().prose(f"{error.message} [{error.code}]" + (f"\nNext: {fix}" if fix else "")))
