"""New runs that start from an old one's evidence. The old run is never changed."""

import itertools
import os
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Literal

import attrs

from evx.core import registry
from evx.core.documents import parse
from evx.core.errors import EvxError
from evx.core.execution import preflight
from evx.core.kit.budget import require_prices
from evx.core.plan import Plan
from evx.core.record import Citation, Header, Line, Record
from evx.core.store import Store
from evx.core.trial import Ending, Status, Trial


def for_regrade(old: Record, output: Path | None, source: Path | None) -> Record:
    """Every trial whose agent finished waits for a new verdict. The others keep theirs."""

    def reopened(tries: list[Trial]) -> list[Trial]:
        if tries[-1].ending is not Ending.FINISHED:
            return tries
        return [*tries[:-1], attrs.evolve(tries[-1], status=Status.SKIPPED, reason="It awaits regrading.", verdicts=())]

    def revised(store: Store) -> Plan:
        plan: Plan = registry.get("job", old.run.plan.job).revise(old.run.plan, store, source)
        return plan

    return _derive(old, output, "regrade", revised, reopened)


def for_retry(old: Record, output: Path | None, *, errored: bool, budget: float | None) -> Record:
    """What was skipped may start, and with `errored` what could not be measured. What was measured never does."""
    lasts = [old.run.trial(slot.id) for slot in old.run.plan.slots]
    if not any(last.status is Status.SKIPPED or (errored and last.ending is Ending.OUTAGE) for last in lasts):
        message = f"No trial in {old.folder} was skipped, or errored because its agent could not be measured."
        raise EvxError("nothing_to_retry", message, fix=f"After mending a verifier, use: evx regrade {old.folder}")
    plan = old.run.plan
    if budget is not None:
        plan = attrs.evolve(plan, limits=attrs.evolve(plan.limits, budget_usd=budget))
        require_prices(plan)

    def reopened(tries: list[Trial]) -> list[Trial]:
        last = tries[-1]
        if last.ending is Ending.UNNEEDED or (errored and last.ending is Ending.OUTAGE):
            return [*tries, attrs.evolve(Trial.skipped(last.id, "It awaits another try."), attempt=last.attempt)]
        return tries

    return _derive(old, output, "retry", lambda store: plan, reopened)


def _derive(
    old: Record,
    output: Path | None,
    purpose: Literal["regrade", "retry"],
    make_plan: Callable[[Store], Plan],
    reopened: Callable[[list[Trial]], list[Trial]],
) -> Record:
    if output and output.resolve().is_relative_to(old.folder.resolve()):
        raise EvxError("output_invalid", f"{output} is inside the run that it cites.", fix="Name a folder outside it.")
    cites = Citation(run_id=old.run.header.id, plan_digest=old.run.header.plan_digest, purpose=purpose)
    with Record.drafting(output or _beside(old, purpose), make_plan, cites) as new, new.writing():
        preflight(new.run.plan, agents=purpose == "retry")
        new.store.adopt(old.store)
        new.watch.adopt(old.folder)
        lines = [Line(versions={part: version}) for part, seen in old.run.versions.items() for version in seen]
        lines += [Line(trial=trial) for tries in old.run.tries.values() for trial in reopened(tries)]
        for line in lines:
            new.append(line, sync=line is lines[-1])
    return new


def _beside(old: Record, purpose: str) -> Path:
    """A second retry of one run would pay for the same slots again, and roll the first one's failures again."""
    folder = old.folder if old.folder.name not in ("", "..") else old.folder.resolve()
    for number in itertools.count(1):
        path = folder.with_name(f"{folder.name}-{purpose}" + (f"-{number}" if number > 1 else ""))
        if not os.path.lexists(path):
            break
        cites = parse(path / "run.json", Header).cites if (path / "run.json").is_file() else None
        if purpose == "retry" and cites and cites.run_id == old.run.header.id:
            message = f"{old.folder} already goes on in {path}."
            raise EvxError("already_retried", message, fix=f"Use that run: evx resume {shlex.quote(str(path))}")
    return path
