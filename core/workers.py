"""Where trials run: the choice of an executor, what the loop asks of it, and what a machine does before its first."""

from __future__ import annotations

import contextlib
import datetime
import os
import re
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager
from typing import Protocol

import attrs

from evx.core import __version__, registry
from evx.core.errors import EvxError
from evx.core.launch import environment
from evx.core.plan import Plan, Slot
from evx.core.process import Stop
from evx.core.record import Header, Line, Record, Run
from evx.core.scratch import clear_remnants, scratch
from evx.core.store import Store
from evx.core.trial import Status, Trial
from evx.core.workshop import Order, Workshop

SETTING = "EVX_EXECUTOR"  # It is no part of a plan, which is the same wherever it runs.


class WorkerLost(Exception):
    """For the future of an order whose worker went away, with the worker's name. The loop runs the slot again."""


@attrs.frozen(kw_only=True)
class Sitting:
    """One stretch of work on a run, from a start or a resume to its end."""

    record: Record
    stop: Stop
    agents: bool  # False for a regrade.
    size: int  # The most orders that there will be at once.
    address: str | None
    report: Callable[[Line | None], None]  # From any thread: a line for the journal, or None when there is more room.


class Workers(Protocol):
    def have_room(self, slot: Slot) -> bool:
        """Whether the slot could start now. An EvxError ends the run once the running trials are kept."""

    def submit(self, order: Order) -> Future[Trial]:
        """Work the order at most once, and those of one lane in one Workshop. Its evidence is then in the record."""

    def leave(self, lane: str) -> None:
        """The lane has no slot left. Have its Workshop end it, without waiting for that."""


class Executor(Protocol):
    """An executor may also have `schemes`, such as `("tcp",)`, so that an address alone chooses it.

    One that has `reach(address)` works on other machines. That is then asked before any spend, in place of the checks
    of this machine, and each worker reports its own versions.
    """

    def start(self, sitting: Sitting) -> AbstractContextManager[Workers]:
        """Entered once a worker has passed the controls. When the block ends, no process of a trial is alive."""


def chosen(run: Run | None = None) -> tuple[str, str | None]:
    """The executor's name, and the address if the setting is one. A `run` does not leave its cluster unasked."""
    setting = os.environ.get(SETTING, "").strip()
    former = [part.partition(":")[2] for part in (run.versions if run else ()) if part.startswith("plugin executor:")]
    if not setting and former and "local" not in former:
        message = f"The run was on {former[0]}, and its concurrency may be too much for this machine."
        raise EvxError("executor_needed", message, fix="Name the scheduler with --executor, or say --executor local.")
    if ":" not in setting:
        return setting.lower() or "local", None
    scheme, _, place = setting.rpartition("://")
    scheme = scheme.lower() or "tcp"
    for name in registry.names("executor") if re.fullmatch(r"[^\s/@]+:\d{1,5}/?", place) else ():
        with contextlib.suppress(EvxError):
            if scheme in getattr(registry.get("executor", name), "schemes", ()):
                return name, f"{scheme}://{place.rstrip('/')}"
    message = f'"{setting}" is neither the name of an executor nor an address that one takes.'
    raise EvxError("unknown_executor", message, fix="Write local, dask, or a scheduler such as tcp://HOST:8786.")


def examine(plan: Plan, *, agents: bool, here: bool = True) -> dict[str, str]:
    """Refuse a plan whose plugins do not load or, with `here`, that cannot run on this machine. Gives the versions."""
    versions = {"evx": __version__}
    used = {("verifier", check.verifier) for task in plan.tasks for check in task.checks}
    for arm in {repr(attrs.evolve(arm, id="", overlay=None)): arm for arm in plan.arms if agents}.values():
        harness, sandbox = registry.get("harness", arm.harness), registry.get("sandbox", arm.sandbox)
        used |= {("harness", arm.harness), ("sandbox", arm.sandbox)}
        if here:
            environment(arm, "", "")
            if sandbox.uses_host_programs:
                versions[f"agent {arm.harness}"] = harness.check(arm, plan.root)
            harness.provider(arm)
            versions[f"sandbox {arm.sandbox}"] = sandbox.check(arm, plan.root)
    if here and agents and (ask_job := getattr(registry.get("job", plan.job), "examine", None)):
        ask_job(plan)
    for kind, name in sorted(used):
        versions |= plugin_version(kind, name)
    return {part: version for part, version in versions.items() if version}


def plugin_version(kind: str, name: str) -> dict[str, str]:
    registry.get(kind, name)
    return {f"plugin {kind}:{name}": registry.packages(kind, name)[0]}


def clear(header: Header, plan: Plan, *, sandboxes: bool) -> None:
    """Remove what a killed sitting left on this machine. No trial of the run may be under way."""
    clear_remnants(header.id, datetime.datetime.fromisoformat(header.created_at).timestamp())
    for arm in {arm.sandbox: arm for arm in plan.arms if sandboxes}.values():
        registry.get("sandbox", arm.sandbox).clear(arm, header.id)


@contextlib.contextmanager
def open_workshop(
    run_id: str, plan: Plan, store: Store, stop: Stop, report: Callable[[Line], None], *, agents: bool
) -> Iterator[Workshop]:
    """A Workshop on this machine, whose checks have just judged the plan's controls rightly."""
    inherited = {name for arm in plan.arms if agents for name in registry.get("harness", arm.harness).inherited}
    _allow_open_files()
    with scratch(run_id, inherited) as folder, contextlib.closing(Workshop(run_id, plan, store, folder, stop)) as made:
        for control in plan.controls:
            expected = Status.PASSED if control.passes else Status.FAILED
            report(Line(control=(trial := made.control(control))))
            if trial.status is not expected:
                message = f'The control "{control.id}" should have {expected}, but it {trial.status}: {trial.reason}'
                fix = "Correct the verifier or the control, then run again with a new output folder."
                raise EvxError("verifier_unqualified", message, fix=fix)
        yield made


def _allow_open_files() -> None:
    """Each running trial holds several descriptors, and the usual soft limit is as low as 256."""
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 10_240 if hard == resource.RLIM_INFINITY else min(hard, 65_536)
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
