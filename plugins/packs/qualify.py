"""Proves a pack's oracles before any spend: each must fail when nothing was done, and pass after the reference."""

import json
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

import attrs

from evx.core.errors import EvxError
from evx.core.judging import Subject, judge
from evx.core.kit import anchors, credentials
from evx.core.kit.pack import PackTask, TargetPack
from evx.core.kit.templates import Values
from evx.core.trace import Trace
from evx.core.trial import Status
from evx.plugins.packs import scopes
from evx.plugins.packs.ledger import Ledger, new_namespace
from evx.plugins.packs.loading import PackFile
from evx.plugins.packs.reset import Removal, reset
from evx.plugins.packs.steps import run_step

Standing = Literal["qualified", "unqualified", "unproven", "errored"]


@attrs.frozen
class Qualification:
    task: str
    status: Standing
    reason: str = ""


def qualify(
    pack: TargetPack, tasks: Sequence[PackTask], ledger: Ledger | None = None
) -> tuple[list[Qualification], list[Removal]]:
    """What it made is deleted at the end. Its ledger stays only while something is left."""
    book = ledger or Ledger.shared()
    namespaces = [new_namespace(pack, "qualify") for _ in tasks]

    def one(task: PackTask, ns: str) -> Qualification:
        try:
            status, reason = _tried(pack, task, ns, book)
        except EvxError as error:
            status, reason = "unqualified" if error.code == "step_failed" else "errored", error.message
        return Qualification(task.id, status, reason)

    pool = ThreadPoolExecutor(min(4, pack.rate_limit.concurrency))
    try:
        found = list(pool.map(one, tasks, namespaces))
    finally:
        pool.shutdown(cancel_futures=True)
        begun = sorted(set(book.namespaces()) & set(namespaces))
        removals = reset(pack, [(book, ns) for ns in begun])
        for ns in begun:
            book.forget(ns)
    return found, removals


def require_qualified(file: PackFile, tasks: Sequence[PackTask]) -> None:
    for each in qualify(file.pack, tasks)[0]:
        if each.status != "qualified":
            message = credentials.redaction(file.pack).prose(
                f"{each.task} did not qualify, so no agent was started. {each.reason}"
            )
            raise EvxError("pack_unqualified", message, fix=["evx", "pack", "qualify", "--pack", file.argument])


def summarize(found: Sequence[Qualification]) -> str:
    lines = [f"{each.status:11}  {each.task}{f': {each.reason}' if each.reason else ''}" for each in found]
    return "\n".join([*lines, f"{sum(each.status == 'qualified' for each in found)} of {len(found)} tasks qualified."])


def _tried(pack: TargetPack, task: PackTask, ns: str, ledger: Ledger) -> tuple[Standing, str]:
    entry = scopes.set_up(pack, [task], ns, ledger)
    before = scopes.untouched(pack, task, entry, ledger)
    if before.status is Status.PASSED:
        return "unqualified", "Its oracles pass when nothing was done."
    if before.status is not Status.FAILED:
        return "errored", before.reason
    if not task.reference:
        return "unproven", "It has no reference solution."
    values, reported = Values(entry.scopes[task.id], {}, pack.connection), dict[str, str]()
    for index, step in enumerate(task.reference):
        values = values.plus(run_step(step, values, f"reference[{index}]"))
        if reported := {name: str(values.own[name]) for name in anchors.reported_names(task) if name in values.own}:
            ledger.write(attrs.evolve(entry, claims={task.id: (reported,)}))
    trace = Trace(answer=json.dumps({"results": {task.id: reported}}))
    [after] = judge(Subject(trace=trace, facts=ledger.facts(entry)), [scopes.readback(pack, task)])
    if after.status is Status.FAILED:
        return "unqualified", f"Its oracles fail after the reference solution: {after.reason}"
    return ("qualified", "") if after.status is Status.PASSED else ("errored", after.reason)
