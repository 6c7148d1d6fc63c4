"""One trial from start to finish: lay out the workspace, run the agent, keep the evidence, judge."""

import contextlib
import functools
import json
import threading
from pathlib import Path
from typing import IO

import attrs

from evx.core import pins, registry, trees
from evx.core.codec import STORED, to_line
from evx.core.errors import EvxError, describe, out_of_space
from evx.core.judging import Site, Subject, blame, judge, overall
from evx.core.launch import Provision, Stage
from evx.core.plan import Arm, Control, Plan, Slot, Task
from evx.core.process import Exit, Runner, Stop
from evx.core.protocols import Harness, Sandbox
from evx.core.record import free_bytes, now
from evx.core.scratch import remove, trial_folder
from evx.core.store import Store
from evx.core.text import clip, well_formed
from evx.core.trace import Trace, Usage
from evx.core.trial import Artifact, Ending, Status, Trial, Verdict

DISK_FULL = "The disk was full, so the outcome says nothing about the agent."
_CHECK = "check/"  # Starts the names of what the checks keep, which a regrade replaces.


@attrs.frozen(kw_only=True)
class Order:
    """One try of a slot. With `kept`, the agent has already run and only the checks remain."""

    slot: Slot
    attempt: int
    kept: Trial | None = None


class Workshop:
    """Carries out the orders of one run. Any number of threads may use it at once."""

    def __init__(self, run_id: str, plan: Plan, store: Store, scratch: Path, stop: Stop) -> None:
        self.run_id, self.plan, self.store, self.scratch, self.stop = run_id, plan, store, scratch, stop
        self._tasks = {task.id: task for task in plan.tasks}
        self._arms = {arm.id: arm for arm in plan.arms}
        self._layouts = functools.lru_cache(8)(lambda *layers: trees.Layout(store, layers))
        self._laying = threading.Lock()

    def work(self, order: Order) -> Trial:
        task, arm = self._tasks[order.slot.task], self._arms[order.slot.arm]
        with trial_folder(self.scratch, former=order.kept.folder if order.kept else None) as folder:
            trial = self._rejudge(order.kept, task, arm, folder) if order.kept else self._try(order, task, arm, folder)
            if trial.status in (Status.FAILED, Status.ERRORED) and free_bytes(self.scratch) < 1 << 16:
                return attrs.evolve(trial, status=Status.SKIPPED, reason=DISK_FULL, ending=Ending.INTERRUPTED)
            return trial

    def control(self, control: Control) -> Trial:
        """Judge a known outcome exactly as an agent's would be."""
        task = self._tasks[control.task]
        blank = Trial(id=control.id, status=Status.SKIPPED, reason="", ending=Ending.FINISHED, started_at=now())
        with trial_folder(self.scratch) as folder:
            trees.Layout(self.store, (task.files, control.overlay)).write(folder / "workspace")
            return self._judged(blank, task, Subject(trace=Trace(answer=control.answer)), folder)

    def _try(self, order: Order, task: Task, arm: Arm, folder: Path) -> Trial:
        with self._laying:
            layout = self._layouts(task.files, arm.overlay)
        stamps = layout.write(folder / "workspace")
        evidence = _Evidence(self.store)
        begun = functools.partial(Trial, id=order.slot.id, attempt=order.attempt, started_at=now())
        with contextlib.ExitStack() as provided:
            try:
                stage = self._stage(order, task, arm, folder, evidence)
                if provision := getattr(registry.get("job", self.plan.job), "provision", None):
                    stage = attrs.evolve(stage, provision=provided.enter_context(provision(stage)))
                exit, trace = _run_agent(stage)
            except Exception as error:  # A job, harness or sandbox that breaks says nothing about the agent.
                if out_of_space(error):
                    raise
                ending = Ending.INTERRUPTED if self.stop.requested else Ending.OUTAGE
                reason = clip(f"The agent could not be run: {describe(error)}")
                return begun(status=blame(ending), reason=reason, ending=ending, artifacts=evidence.artifacts)
            evidence.keep("trace.json", to_line(trace))
            evidence.keep("changes.json", to_line(layout.changes(_restored(folder / "workspace"), stamps)))
            if stage.provision.facts:
                evidence.keep("facts.json", to_line(stage.provision.facts))
            ending, reason = _ending(exit, trace)
            trial: Trial = begun(
                status=blame(ending),
                reason=clip(reason),
                ending=ending,
                exit_code=exit.code,
                folder=str(folder),
                seconds=round(exit.seconds, 4),
                model=trace.model,
                usage=trace.usage,
                treated=trace.treated,
                artifacts=evidence.artifacts,
            )
            subject = Subject(trace=trace, facts=stage.provision.facts)
            return self._judged(trial, task, subject, folder) if ending is Ending.FINISHED else trial

    def _stage(self, order: Order, task: Task, arm: Arm, folder: Path, evidence: "_Evidence") -> Stage:
        harness: Harness = registry.get("harness", arm.harness)
        (folder / "home").mkdir()
        (folder / "tmp").mkdir()
        return Stage(
            run_id=self.run_id,
            plan=self.plan,
            slot=order.slot,
            attempt=order.attempt,
            task=task,
            arm=arm,
            provider=harness.provider(arm),
            provision=Provision(prompt=task.prompt),
            folder=folder,
            store=self.store,
            runner=self._runner(folder),
            keep=evidence.keep,
            kept=lambda: evidence.artifacts,
            writable=arm.write or not harness.can_be_read_only,
        )

    def _rejudge(self, kept: Trial, task: Task, arm: Arm, folder: Path) -> Trial:
        trial = attrs.evolve(kept, artifacts=tuple(each for each in kept.artifacts if not each.name.startswith(_CHECK)))
        digests = {artifact.name: artifact.sha256 for artifact in trial.artifacts}
        try:
            for sha256 in digests.values():
                self.store.checked(sha256)
            trace = STORED.typed(json.loads(self.store.read(digests["trace.json"])), Trace)
            facts = json.loads(self.store.read(digests["facts.json"])) if "facts.json" in digests else {}
            if omitted := trees.load(digests["changes.json"], self.store).omitted:
                raise EvxError("evidence_missing", f"The workspace was not kept: {omitted}.")
            trees.Layout(self.store, (task.files, arm.overlay, digests["changes.json"])).write(folder / "workspace")
        except EvxError as error:
            return attrs.evolve(trial, status=Status.ERRORED, reason=error.message, verdicts=())
        return self._judged(trial, task, Subject(trace=trace, facts=facts), folder)

    def _judged(self, trial: Trial, task: Task, subject: Subject, folder: Path) -> Trial:
        evidence = _Evidence(self.store, _CHECK)
        site = Site(
            workspace=folder / "workspace", root=self.plan.root, runner=self._runner(folder), keep=evidence.keep
        )
        verdicts = judge(attrs.evolve(subject, site=site), task.checks)
        verdict = overall(verdicts)
        if edited := pins.edited(self.plan, "check"):
            verdict, verdicts = Verdict(Status.SKIPPED, reason=f"{edited[0]} changed during the run."), ()
        artifacts = (*trial.artifacts, *evidence.artifacts)
        return attrs.evolve(trial, status=verdict.status, reason=verdict.reason, verdicts=verdicts, artifacts=artifacts)

    def _runner(self, folder: Path) -> Runner:
        return Runner(folder=folder, stop=self.stop, output_bytes=self.plan.limits.output_bytes)


@attrs.define
class _Evidence:
    store: Store
    prefix: str = ""
    artifacts: tuple[Artifact, ...] = ()

    def keep(self, name: str, content: bytes | IO[bytes]) -> Artifact:
        self.artifacts += (artifact := self.store.keep(self.prefix + name, content),)
        return artifact


def _run_agent(stage: Stage) -> tuple[Exit, Trace]:
    harness: Harness = registry.get("harness", stage.arm.harness)
    sandbox: Sandbox = registry.get("sandbox", stage.arm.sandbox)
    with sandbox.open(stage) as session:
        exit = session.run(harness.command(session.setting), stage.plan.limits.timeout_seconds)
        stage.keep("agent.stdout", exit.stdout.file)
        stage.keep("agent.stderr", exit.stderr.file)
    seen = session.observation()
    try:
        trace = harness.decode(exit.stdout.lines(), exit, stage.arm)
    except Exception as error:
        trace = Trace(complete=False, outage=f"its stream could not be read: {describe(error)}")
    # An agent that got to its end has outlived whatever outage was seen.
    outage = seen.outage if exit.ending is not Ending.FINISHED or not trace.complete else None
    usage = _reconciled(trace.usage, seen.usage)
    return exit, attrs.evolve(
        trace,
        answer=well_formed(trace.answer),
        events=(*trace.events, *seen.events),
        usage=stage.arm.price.applied(usage) if stage.arm.price else usage,
        treated=seen.treated,
        outage=trace.outage or (None if trace.failure else outage),
    )


def _reconciled(own: Usage, seen: Usage | None) -> Usage:
    """Tokens counted outside win. Where the agent agrees on them, it knows the price better."""
    if seen and own.cost_usd and (own.input_tokens, own.output_tokens) == (seen.input_tokens, seen.output_tokens):
        return attrs.evolve(seen, cost_usd=own.cost_usd)
    return seen or own


def _restored(workspace: Path) -> Path:
    """An agent may have removed its workspace, or put a link in its place."""
    if workspace.is_symlink() or not workspace.is_dir():
        remove(workspace)
        workspace.mkdir(parents=True)
    return workspace


def _ending(exit: Exit, trace: Trace) -> tuple[Ending, str]:
    """Whose fault it was. An outage comes first, since agents report one by any exit status, or by hanging."""
    if trace.outage and exit.ending not in (Ending.INTERRUPTED, Ending.OUTAGE):
        return Ending.OUTAGE, f"The agent could not be measured: {trace.outage}"
    if trace.failure and exit.ending in (Ending.FINISHED, Ending.CRASHED):
        return Ending.CRASHED, f"The agent gave up: {trace.failure}"
    if exit.ending is not Ending.FINISHED:
        return exit.ending, f"The agent {exit.explained()}"
    if not trace.complete:
        return Ending.OUTAGE, "The agent exited normally, but its stream has no closing event."
    return Ending.FINISHED, ""
