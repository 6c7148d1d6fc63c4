"""Tells the kernel how to drive, conclude and report a suite's run."""

from __future__ import annotations

import functools
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import attrs

from evx.core.codec import STORED
from evx.core.errors import EvxError
from evx.core.plan import Plan
from evx.core.record import Record, Run
from evx.plugins.suites.result import Result, make_report, make_result, summarize

if TYPE_CHECKING:
    from evx.core.kit.report import Report, Selection
    from evx.core.launch import Stage
    from evx.core.protocols import Policy
    from evx.core.store import Store
    from evx.core.turns import Outcome, Stopwatch
    from evx.plugins.suites.pairs import Options, Pair

_AGAIN = "Run `evx suite run` again. Each attempt that has finished and still holds is carried."
_loading = threading.Lock()


@attrs.frozen
class Live:
    """What the process that plans a run knows beyond the plan."""

    policy: Policy
    pairs: dict[str, Pair]  # By the id of a slot.
    options: Options


LIVE: dict[str, Live] = {}  # By the id of the invocation.


class SuiteJob:
    def policies(self, plan: Plan) -> list[Policy]:
        live = LIVE.get(plan.source["invocation"])
        return [live.policy if live else _not_resumed]

    def examine(self, plan: Plan) -> None:
        for arm in (arm for arm in plan.arms if arm.options["mcp"]):
            from evx.plugins.sandboxes.equipment import servers

            servers(arm, plan.root)

    def drive(self, stage: Stage, clock: Stopwatch) -> Outcome:
        from evx.plugins.suites.driving import drive

        with _loading:
            if (id := stage.plan.source["invocation"]) not in LIVE:
                LIVE[id] = _on_worker(stage.plan)
        return drive(stage, clock, LIVE[id].pairs[stage.slot.id], LIVE[id].options)

    def revise(self, plan: Plan, store: Store, source: Path | None) -> Plan:
        message = "An eval's assertions run between its turns, so a suite's run cannot be graded again."
        raise EvxError("suite_not_regraded", message, fix=_AGAIN)

    def result(self, run: Run) -> Result:
        return make_result(run)

    def summary(self, found: Result) -> str:
        return summarize(found)

    def report(self, record: Record) -> Report:
        return make_report(record.run)

    def current(self, root: Path, experiments: Sequence[str]) -> Selection:
        from evx.plugins.suites.current import selection

        return selection(root, experiments)


def _not_resumed(*_: object) -> NoReturn:
    raise EvxError("suite_not_resumed", "A suite's run is not resumed.", fix=_AGAIN)


def _on_worker(plan: Plan) -> Live:
    from evx.plugins.suites.pairs import Options, pair_up
    from evx.plugins.suites.project import Project

    project, options = Project(Path(plan.root)), STORED.typed(plan.source["options"], Options)
    experiments = {arm.id: arm.options["experiment"] for arm in plan.arms}

    @functools.cache
    def paired(id: str) -> dict[str, Pair]:
        evals = [project.evals[task] for task in {slot.task for slot in plan.slots if experiments[slot.arm] == id}]
        return {pair.eval.id: pair for pair in pair_up(project, project.variants[id], evals, options)}

    return Live(_not_resumed, {slot.id: paired(experiments[slot.arm])[slot.task] for slot in plan.slots}, options)
