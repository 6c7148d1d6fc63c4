"""One trial from start to finish: lay out the workspace, run the agent, keep the evidence, judge."""

import collections
import contextlib
import functools
import json
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import attrs

from evx.core import pins, registry, trees
from evx.core.codec import STORED, to_line
from evx.core.errors import EvxError, describe, out_of_space
from evx.core.judging import Site, Subject, blame, judge, overall
from evx.core.launch import Provision, Stage
from evx.core.place import Place
from evx.core.plan import Arm, Control, Plan, Slot, Task
from evx.core.process import Runner, Stop
from evx.core.protocols import Harness
from evx.core.record import free_bytes, now
from evx.core.scratch import remove, trial_folder
from evx.core.store import Store
from evx.core.text import clip
from evx.core.trace import Trace, Usage
from evx.core.trial import Artifact, Ending, Status, Trial, Verdict
from evx.core.turns import Outcome, Stopwatch, take_turn

DISK_FULL = "The disk was full, so the outcome says nothing about the agent."
_CHECK = "check/"  # Starts the names of what the checks keep, which a regrade replaces.


@attrs.frozen(kw_only=True)
class Order:
    """One try of a slot. With `kept`, the agent has already run and only the checks remain."""

    slot: Slot
    attempt: int
    kept: Trial | None = None


class Workshop:
    """Carries out the orders of one run. Any number of threads may use it at once, but only one for each lane."""

    def __init__(self, run_id: str, plan: Plan, store: Store, scratch: Path, stop: Stop) -> None:
        self.run_id, self.plan, self.store, self.scratch, self.stop = run_id, plan, store, scratch, stop
        self._tasks = {task.id: task for task in plan.tasks}
        self._arms = {arm.id: arm for arm in plan.arms}
        self._layouts = functools.lru_cache(8)(lambda *layers: trees.Layout(store, layers))
        self._laying = threading.Lock()
        self._lane_sizes = collections.Counter(slot.lane for slot in plan.slots)
        self._lanes: dict[str, tuple[Place, contextlib.ExitStack]] = {}

    def work(self, order: Order) -> Trial:
        task, arm = self._tasks[order.slot.task], self._arms[order.slot.arm]
        with self._place(order) as place:
            kept = order.kept
            trial = self._rejudge(kept, task, arm, place.folder) if kept else self._try(order, task, arm, place)
            if trial.status in (Status.FAILED, Status.ERRORED) and free_bytes(self.scratch) < 1 << 16:
                return attrs.evolve(trial, status=Status.SKIPPED, reason=DISK_FULL, ending=Ending.INTERRUPTED)
            return _storable(trial)

    def control(self, control: Control) -> Trial:
        """Judge a known outcome exactly as an agent's would be."""
        task = self._tasks[control.task]
        blank = Trial(id=control.id, status=Status.SKIPPED, reason="", ending=Ending.FINISHED, started_at=now())
        with trial_folder(self.scratch) as folder:
            trees.Layout(self.store, (task.files, control.overlay)).write(folder / "workspace")
            return self._judged(blank, task, Subject(trace=Trace(answer=control.answer)), folder)

    def leave(self, lane: str) -> None:
        """The lane has no slot left. Tear down what its trials shared."""
        if lane in self._lanes:
            self._lanes.pop(lane)[1].close()

    def close(self) -> None:
        """After the last order."""
        with contextlib.ExitStack() as stack:
            for lane in self._lanes:
                stack.callback(self.leave, lane)

    @contextlib.contextmanager
    def _place(self, order: Order) -> Iterator[Place]:
        lane, former = order.slot.lane, order.kept.folder if order.kept else None
        if lane is None or order.kept:
            with trial_folder(self.scratch, former) as folder, Place(folder) as place:
                yield place
            return
        if lane not in self._lanes:
            stack = contextlib.ExitStack()
            place = Place(stack.enter_context(trial_folder(self.scratch)), self._lane_sizes[lane])
            self._lanes[lane] = stack.enter_context(place), stack
        place = self._lanes[lane][0]
        remove(_restored(place.folder / "workspace"))
        yield place

    def _try(self, order: Order, task: Task, arm: Arm, place: Place) -> Trial:
        folder, job, clock = place.folder, registry.get("job", self.plan.job), Stopwatch()
        with self._laying:
            layout = self._layouts(task.files, arm.overlay)
        stamps = layout.write(folder / "workspace")
        evidence = _Evidence(self.store)
        begun = functools.partial(
            Trial, id=order.slot.id, attempt=order.attempt, started_at=now(), identity=order.slot.identity
        )
        with contextlib.ExitStack() as provided:
            try:
                stage = self._stage(order, task, arm, folder, evidence)
                if provision := getattr(job, "provision", None):
                    stage = attrs.evolve(stage, provision=provided.enter_context(provision(stage)))
                clock.lap("setup")
                if drive := getattr(job, "drive", None):
                    outcome: Outcome = drive(attrs.evolve(stage, place=place), clock)
                else:
                    with clock.phase("agent"):
                        outcome = take_turn(stage, self.plan.limits.timeout_seconds)
            except Exception as error:  # A job, harness or sandbox that breaks says nothing about the agent.
                if out_of_space(error):
                    raise
                ending = Ending.INTERRUPTED if self.stop.requested else Ending.OUTAGE
                reason = clip(f"The agent could not be run: {describe(error)}")
                return begun(status=blame(ending), reason=reason, ending=ending, artifacts=evidence.artifacts)
            evidence.keep("trace.json", to_line(outcome.trace))
            evidence.keep("changes.json", to_line(layout.changes(_restored(folder / "workspace"), stamps)))
            if stage.provision.facts:
                evidence.keep("facts.json", to_line(stage.provision.facts))
            verdict = outcome.verdict or Verdict(blame(outcome.ending), reason=outcome.reason)
            trial: Trial = begun(
                status=verdict.status,
                reason=verdict.reason,
                score=verdict.score,
                ending=outcome.ending,
                exit_code=outcome.exit_code,
                folder=str(folder),
                seconds=round(outcome.seconds, 4),
                phases=clock.phases,
                model=outcome.trace.model,
                usage=outcome.trace.usage,
                treated=outcome.trace.treated,
                verdicts=outcome.verdicts,
                artifacts=evidence.artifacts,
            )
            if outcome.verdict or outcome.ending is not Ending.FINISHED:
                return trial
            with clock.phase("judge"):
                trial = self._judged(trial, task, Subject(trace=outcome.trace, facts=stage.provision.facts), folder)
            return attrs.evolve(trial, phases=clock.phases)

    def _stage(self, order: Order, task: Task, arm: Arm, folder: Path, evidence: "_Evidence") -> Stage:
        harness: Harness = registry.get("harness", arm.harness)
        (folder / "home").mkdir(exist_ok=True)
        (folder / "tmp").mkdir(exist_ok=True)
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
        verdicts = judge(attrs.evolve(subject, site=site), task.checks, self.plan.backend, self.plan)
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


def _storable(trial: Trial) -> Trial:
    """A value of a plugin's that the journal could not hold, or read again, costs one verdict and not the run."""
    if not (problem := _unfit(trial)):
        return trial
    usage = Usage() if _unfit(trial.usage) else trial.usage
    reason = clip(f"The outcome could not be recorded: {problem}")
    return attrs.evolve(trial, status=Status.ERRORED, reason=reason, score=None, usage=usage, verdicts=())


def _unfit(value: Trial | Usage) -> str | None:
    try:
        STORED.typed(json.loads(to_line(value)), type(value))
    except (TypeError, ValueError, RecursionError) as error:
        return describe(error)
    return None


def _restored(workspace: Path) -> Path:
    """An agent may have removed its workspace, or put a link in its place."""
    if workspace.is_symlink() or not workspace.is_dir():
        remove(workspace)
        workspace.mkdir(parents=True)
    return workspace
