"""Makes a namespace ready for an agent, and compiles the checks that judge its work."""

from collections.abc import Sequence

import attrs

from evx.core.errors import EvxError
from evx.core.judging import Subject, judge
from evx.core.kit import anchors
from evx.core.kit.driver import on_driver
from evx.core.kit.pack import PackTask, TargetPack, to_data
from evx.core.kit.templates import Values
from evx.core.plan import Check
from evx.core.trace import Trace
from evx.core.trial import Status, Verdict
from evx.plugins.packs.ledger import Entry, Ledger
from evx.plugins.packs.results import TASK_CHECK
from evx.plugins.packs.steps import run_step


def readback(pack: TargetPack, task: PackTask) -> Check:
    judged = attrs.evolve(task, reference=(), cleanup=(), trace=())
    options = {"connection": to_data(pack.connection), "task": to_data(judged)}
    return Check(name=TASK_CHECK + task.id, verifier="readback", options=options)


def set_up(pack: TargetPack, tasks: Sequence[PackTask], ns: str, ledger: Ledger) -> Entry:
    """Where tasks share a prompt, one with setup gets a namespace of its own, so that two setups cannot clash."""
    width = len(str(len(tasks)))
    own = {task.id: f"{ns}-{n:0{width}}" if task.setup and len(tasks) > 1 else ns for n, task in enumerate(tasks, 1)}
    entry = ledger.write(attrs.evolve(ledger.begin(pack, ns), scopes={id: {"ns": name} for id, name in own.items()}))
    for task in tasks:
        for index, step in enumerate(task.setup):
            scope = entry.scopes[task.id]
            if captured := run_step(step, Values(scope, {}, pack.connection), f"setup[{index}] of {task.id}"):
                scope.update(captured)
                ledger.write(entry)
    return entry


def untouched(pack: TargetPack, task: PackTask, entry: Entry, ledger: Ledger) -> Verdict:
    """The task's verdict when nothing was done."""
    return judge(Subject(trace=Trace(), facts=ledger.facts(entry) | {"once": True}), [readback(pack, task)])[0]


@on_driver
def prepare(pack: TargetPack, tasks: Sequence[PackTask], ns: str, ledger: Ledger) -> Entry:
    """Set up, and make sure that no task is solved already."""
    entry = set_up(pack, tasks, ns, ledger)
    for task in tasks:
        needs_work = any(anchors.anchored(oracle, task) and not anchors.denies(oracle) for oracle in task.oracles)
        if (task.setup or not needs_work) and untouched(pack, task, entry, ledger).status is Status.PASSED:
            message = f"The oracles of {task.id} pass before the agent has done anything."
            raise EvxError(
                "task_already_solved", message, fix="Put {ns} in its prompt and oracles, or reset the sandbox."
            )
    return entry
