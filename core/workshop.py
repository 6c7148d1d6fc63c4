"""One trial from start to finish: lay out the workspace, run the agent, keep the evidence, judge."""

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
from evx.core.launch import Stage
from evx.core.plan import Arm, Control, Plan, Slot, Task
from evx.core.process import Exit, Runner, Stop
from evx.core.protocols import Harness, Sandbox
from evx.core.record import free_bytes, now
from evx.core.scratch import remove, trial_folder
from evx.core.store import Store
from evx.core.text import clip, well_formed
from evx.core.trace import Trace
from evx.core.trial import Artifact, Ending, Status, Trial, Verdict

DISK_FULL = "The disk was full, so the outcome says nothing about the agent."
_AGENT_EVIDENCE = ("agent.", "trace.json", "changes.json")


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
        with trial_folder(self.scratch) as folder:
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
            return self._judged(blank, task, Trace(answer=control.answer), folder)

    def _try(self, order: Order, task: Task, arm: Arm, folder: Path) -> Trial:
        workspace = folder / "workspace"
        with self._laying:
            layout = self._layouts(task.files, arm.overlay)
        stamps = layout.write(workspace)
        started_at = now()
        try:
            exit, trace = self._run_agent(task, arm, folder)
        except Exception as error:  # A harness or sandbox that breaks says nothing about the agent.
            if out_of_space(error):
                raise
            reason = clip(f"The agent could not be run: {describe(error)}")
            return Trial(id=order.slot.id, attempt=order.attempt, status=Status.ERRORED, reason=reason,
                         ending=Ending.OUTAGE, started_at=started_at)  # fmt: skip
        if workspace.is_symlink() or not workspace.is_dir():
            remove(workspace)
            workspace.mkdir(parents=True)
        evidence: dict[str, bytes | IO[bytes]] = {
            "agent.stdout": exit.stdout.file,
            "agent.stderr": exit.stderr.file,
            "trace.json": to_line(trace),
            "changes.json": to_line(layout.changes(workspace, stamps)),
        }
        ending, reason = _ending(exit, trace)
        trial = Trial(
            id=order.slot.id,
            attempt=order.attempt,
            status=blame(ending),
            reason=clip(reason),
            ending=ending,
            exit_code=exit.code,
            started_at=started_at,
            seconds=round(exit.seconds, 4),
            model=trace.model,
            usage=trace.usage,
            artifacts=tuple(self.store.keep(name, content) for name, content in evidence.items()),
        )
        return self._judged(trial, task, trace, folder) if ending is Ending.FINISHED else trial

    def _run_agent(self, task: Task, arm: Arm, folder: Path) -> tuple[Exit, Trace]:
        harness: Harness = registry.get("harness", arm.harness)
        sandbox: Sandbox = registry.get("sandbox", arm.sandbox)
        (folder / "home").mkdir()
        (folder / "tmp").mkdir()
        provider, runner = harness.provider(arm), self._runner(folder)
        stage = Stage(run_id=self.run_id, plan=self.plan, arm=arm, provider=provider, folder=folder, runner=runner)
        with sandbox.open(stage) as session:
            exit = session.run(harness.command(task.prompt, session.setting), self.plan.limits.timeout_seconds)
        try:
            trace = harness.decode(exit.stdout.lines(), exit, arm)
        except Exception as error:  # The raw stream is paid for, and is kept even when it cannot be read.
            trace = Trace(complete=False, outage=f"its stream could not be read: {describe(error)}")
        return exit, attrs.evolve(trace, answer=well_formed(trace.answer))

    def _rejudge(self, kept: Trial, task: Task, arm: Arm, folder: Path) -> Trial:
        artifacts = tuple(artifact for artifact in kept.artifacts if artifact.name.startswith(_AGENT_EVIDENCE))
        trial = attrs.evolve(kept, artifacts=artifacts)
        digests = {artifact.name: artifact.sha256 for artifact in artifacts}
        try:
            for sha256 in digests.values():
                self.store.checked(sha256)
            trace = STORED.typed(json.loads(self.store.read(digests["trace.json"])), Trace)
            if omitted := trees.load(digests["changes.json"], self.store).omitted:
                raise EvxError("evidence_missing", f"The workspace was not kept: {omitted}.")
            trees.Layout(self.store, (task.files, arm.overlay, digests["changes.json"])).write(folder / "workspace")
        except EvxError as error:
            return attrs.evolve(trial, status=Status.ERRORED, reason=error.message, verdicts=())
        return self._judged(trial, task, trace, folder)

    def _judged(self, trial: Trial, task: Task, trace: Trace, folder: Path) -> Trial:
        artifacts: list[Artifact] = []
        site = Site(
            workspace=folder / "workspace",
            root=self.plan.root,
            runner=self._runner(folder),
            keep=lambda name, content: artifacts.append(self.store.keep(name, content)),
        )
        verdicts = judge(Subject(trace=trace, site=site), task.checks)
        verdict = overall(verdicts)
        if edited := pins.edited(self.plan, "check"):
            verdict, verdicts = Verdict(Status.SKIPPED, reason=f"{edited[0]} changed during the run."), ()
        return attrs.evolve(
            trial,
            status=verdict.status,
            reason=verdict.reason,
            verdicts=verdicts,
            artifacts=(*trial.artifacts, *artifacts),
        )

    def _runner(self, folder: Path) -> Runner:
        return Runner(folder=folder, stop=self.stop, output_bytes=self.plan.limits.output_bytes)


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
