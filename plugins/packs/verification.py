"""Verifies the results files of `exec-plan` against the live product, through `judge`."""

import io
import json
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import attrs

from evx.core import documents, record, registry
from evx.core.capture import Capture
from evx.core.errors import EvxError, suggestion
from evx.core.judging import Subject, judge
from evx.core.kit import anchors, foreign
from evx.core.kit.claims import claims
from evx.core.kit.files import MAX_BYTES, read_data
from evx.core.kit.pack import PackTask, digest, to_data
from evx.core.plan import Arm
from evx.core.process import Exit
from evx.core.text import decoded
from evx.core.trace import Trace
from evx.core.trial import Ending, Status, Verdict
from evx.plugins.packs import environment, matrix, planning, report
from evx.plugins.packs.approval import require_approval
from evx.plugins.packs.handoff import BLOCKED, SIBLINGS, Handoff
from evx.plugins.packs.ledger import Entry, Ledger
from evx.plugins.packs.loading import PackFile
from evx.plugins.packs.results import TASK_CHECK, Attempt, Blocked, Snapshot, judged
from evx.plugins.reports.detail import Detail


@attrs.frozen(kw_only=True)
class Selection:
    tasks: Sequence[str] = ()
    surfaces: Sequence[str] = ()  # Empty means all.
    harness: str | None = None  # For attempts whose plan names none.
    effort: str | None = None
    transcripts: dict[str, Path] = attrs.Factory(dict)  # By stem or profile.
    plans: Path | None = None  # Where the plans are, when not beside the results.
    skip_review: bool = False


def verify(file: PackFile, paths: Sequence[Path], chosen: Selection, min_pass_rate: float | None = None) -> Snapshot:
    environment.require(file.pack, verifying=True)
    paths = list({os.path.abspath(path): path for given in paths for path in _files(given)}.values())
    surfaces = matrix.chosen_surfaces(file.pack, chosen.surfaces or ["all"])
    work = _Verification(file, chosen, {task.id: task for task in matrix.chosen_tasks(file.pack, chosen.tasks)})
    blocked = [_blocked(path) for path in paths if path.name.endswith(BLOCKED)]
    plans = {path: work.plan_for(path) for path in paths if _is_results(path)}
    known = {name for plan, _ in plans.values() for each in plan.attempts for name in (each.id, each.profile)}
    for name in chosen.transcripts.keys() - known:
        raise EvxError("usage", f'--observe names "{name}", which is no stem or profile. {suggestion(name, known)}')
    with ThreadPoolExecutor(file.pack.rate_limit.concurrency) as pool:
        try:
            begun = [
                each
                for path, (plan, ledger) in plans.items()
                if plan.attempts[0].surface in surfaces
                for each in work.begin(path, plan, ledger, pool)
            ]
            attempts = [_finished(*each) for each in begun]
        finally:
            pool.shutdown(cancel_futures=True)
    if not attempts and not blocked:
        message = "No results file has a task to verify."
        raise EvxError("nothing_to_verify", message, fix="Check --results, --task and --surface.")
    attempts += [each for each in work.unwritten(paths) if each.surface in surfaces]
    return Snapshot(
        pack=to_data(file.pack),
        generated_at=record.now(),
        min_pass_rate=min_pass_rate,
        warnings=tuple(work.warnings),
        tools={surface: tools for plan, _ in plans.values() for surface, tools in plan.tools.items()},
        blocked=tuple(cell for cell in blocked if cell.surface in surfaces),
        command=next(iter(work.retests), ("evx", "pack", "exec-plan", "--pack", file.argument, "--run-dir", "retest")),
        runs=tuple(attempts),
    )


_Begun = tuple[Attempt, list[PackTask], list[Future[tuple[Verdict, ...]]] | None]


@attrs.frozen
class _Verification:
    file: PackFile
    chosen: Selection
    tasks: dict[str, PackTask]
    warnings: list[str] = attrs.Factory(list)
    retests: list[tuple[str, ...]] = attrs.Factory(list)
    cleared: set[str] = attrs.Factory(set)  # Digests of packs that need no further look at their approval.

    def plan_for(self, path: Path) -> tuple[Handoff, Ledger]:
        if path.is_symlink() or not path.is_file():
            raise EvxError("file_unreadable", f"{path} is {'a link' if path.is_symlink() else 'not a file'}.")
        name = f"plan-{path.name.removeprefix('run-')}"
        folder = next((each for each in (path.parent, self.chosen.plans) if each and (each / name).is_file()), None)
        if folder is None:
            message = f"{path} has no {name} beside it, and evx never takes the namespace from an agent's own file."
            raise EvxError(
                "plan_missing", message, fix="Keep the name that `evx pack exec-plan` asked for, or give its --run-dir."
            )
        plan = documents.parse(folder / name, Handoff)
        if plan.pack != self.file.pack.name:
            raise EvxError(
                "pack_mismatch", f'{path} was planned for the pack "{plan.pack}", not "{self.file.pack.name}".'
            )
        return plan, Ledger.of(folder / plan.ledger)

    def begin(self, path: Path, plan: Handoff, ledger: Ledger, pool: ThreadPoolExecutor) -> Iterator[_Begun]:
        pack, document = self.file.pack, self._document(path)
        for attempt in self._with_transcripts(plan, ledger.folder.parent):
            if not (tasks := self._tasks_of(attempt)):
                continue
            if attempt.ending not in (None, Ending.FINISHED):
                yield attempt, tasks, None
                continue
            entry = self._entry(ledger, attempt.ns or "")
            checks = planning.checks(pack, tasks)
            facts = ledger.facts(entry) | {"surface": attempt.surface, "baseUrl": entry.base_url, "handedOff": True}
            trace = Trace()
            if attempt.ending is None:
                attempt = self._labelled(attempt, document)
                trace, facts["traced"] = self._observed(path, attempt)
                attempt = attrs.evolve(attempt, detail=Detail(trace=trace) if facts["traced"] else None)
            results, said = document.get("results"), dict(entry.claims)
            subjects = {}
            for task in tasks:
                own = results.get(task.id) if isinstance(results, dict) else None
                claimed = attrs.evolve(trace, answer=json.dumps({"results": {task.id: own}}))
                subjects[TASK_CHECK + task.id] = Subject(trace=claimed, facts=facts)
                if anchors.reported_names(task):
                    said[task.id] = _merged(said.get(task.id, ()), claims(task, claimed, entry.scopes[task.id]["ns"]))
            if facts.get("traced"):
                evals = (check.name for check in checks if check.verifier == "decision")
                subjects |= dict.fromkeys(evals, Subject(trace=trace))
            ledger.write(attrs.evolve(entry, claims=said))
            if attempt.ending is None:  # What evx saw of a trial that it ran stands.
                told = {"discovery": document.get("discovery"), "trace": self._steps(path), "results": {}}
                whole = Subject(trace=attrs.evolve(trace, answer=json.dumps(told)), facts=facts)
                subjects |= dict.fromkeys(("surface", "process"), whole)
            yield (
                attempt,
                tasks,
                [pool.submit(judge, subjects[check.name], [check]) for check in checks if check.name in subjects],
            )

    def unwritten(self, paths: Sequence[Path]) -> Iterator[Attempt]:
        """An agent that wrote nothing must not drop out of the rate, so its tasks are skipped and close the gate."""
        folders = {path.parent.resolve() for path in paths} | {each.resolve() for each in [self.chosen.plans] if each}
        for path in sorted(path for folder in folders for path in folder.glob("plan-*.json")):
            name = f"run-{path.name.removeprefix('plan-')}"
            if any(os.path.lexists(folder / name) for folder in folders):
                continue
            plan = documents.parse(path, Handoff)
            reason = f"{name} was planned and never written. Run its agent, or delete {path.name}."
            for attempt in plan.attempts if plan.pack == self.file.pack.name else ():
                if tasks := self._tasks_of(attempt):
                    yield judged(self._labelled(attempt, {}), tasks, (), Verdict(Status.SKIPPED, reason=reason))

    def _tasks_of(self, attempt: Attempt) -> list[PackTask]:
        return [self.tasks[each.task_id] for each in attempt.outcomes if each.task_id in self.tasks]

    def _with_transcripts(self, plan: Handoff, folder: Path) -> Sequence[Attempt]:
        """Those of trials that evx ran are in their record. They decide nothing, so one that is gone only warns."""
        try:
            if plan.attempts[0].ending:
                ran = record.Record.open(folder)
                self.retests.append(report.retest(ran.run))
                return report.with_transcripts(plan.attempts, ran)
        except EvxError as error:
            self.warnings.append(f"The report lacks some transcripts: {error.message}")
        return plan.attempts

    def _entry(self, ledger: Ledger, ns: str) -> Entry:
        """A pack that is as it was when planned has passed the gate. Any other must pass it now."""
        entry = ledger.read(ns)
        if not self.chosen.skip_review and entry.pack_digest not in self.cleared:
            if entry.pack_digest != digest(self.file.pack):
                require_approval(self.file)
            self.cleared.add(entry.pack_digest)
        return entry

    def _document(self, path: Path) -> dict[str, Any]:
        """A file that the agent spoilt reports nothing. The state is read back all the same."""
        try:
            document = _json(path)
        except ValueError as error:
            document = error
        if not isinstance(document, dict) or not isinstance(document.get("results"), dict):
            why = f"is not valid JSON ({document})" if isinstance(document, ValueError) else "has no `results` object"
            self.warnings.append(f"{path.name} {why}, so it reports no id.")
        return document if isinstance(document, dict) else {}

    def _steps(self, path: Path) -> Any:
        try:
            return _json(path.with_suffix(".trace.json"))
        except (OSError, ValueError):
            return []

    def _labelled(self, attempt: Attempt, document: dict[str, Any]) -> Attempt:
        """The file may say which agent wrote it, where the plan does not. That only labels the result."""
        harness, model = (
            document.get(key) if isinstance(document.get(key), str) else None for key in ("harness", "model")
        )
        named = attempt.harness or self.chosen.harness or harness
        return attrs.evolve(
            attempt,
            harness=next(iter(matrix.labels([named[:100]])), None) if named else None,
            model=attempt.model or (model and model[:100]),
            effort=self.chosen.effort or attempt.effort,
        )

    def _observed(self, path: Path, attempt: Attempt) -> tuple[Trace, bool]:
        """The transcript, read by whichever harness finds most calls in it."""
        given = self.chosen.transcripts.get(attempt.id) or self.chosen.transcripts.get(attempt.profile)
        if not given and not path.with_suffix(".transcript.jsonl").is_file():
            return Trace(), False
        text = decoded((given or path.with_suffix(".transcript.jsonl")).read_bytes(), "replace")
        nothing = Capture(path.parent, 0)
        exit = Exit(ending=Ending.FINISHED, seconds=0, stdout=nothing, stderr=nothing)
        traces = [_decoded(name, text, exit) for name in registry.names("harness")]
        best = max(traces, key=lambda trace: sum(bool(event.tool) for event in trace.events))
        if not any(event.tool for event in best.events):
            self.warnings.append(f"The transcript of {attempt.id} shows no tool call that evx can read.")
            return Trace(), False
        return best, True


def _decoded(harness: str, text: str, exit: Exit) -> Trace:
    try:
        trace: Trace = registry.get("harness", harness).decode(
            io.StringIO(text, None), exit, Arm(id="", harness=harness)
        )
    except (ValueError, LookupError, TypeError, AttributeError):  # It is another agent's.
        return Trace()
    return trace


def _finished(attempt: Attempt, tasks: list[PackTask], futures: list[Future[tuple[Verdict, ...]]] | None) -> Attempt:
    if futures is None:
        wanted = {task.id for task in tasks}
        return attrs.evolve(attempt, outcomes=tuple(each for each in attempt.outcomes if each.task_id in wanted))
    checked = judged(attempt, tasks, [verdict for future in futures for verdict in future.result()])
    return checked if attempt.ending else attrs.evolve(checked, answer="")


def _merged(old: Sequence[dict[str, str]], new: Sequence[dict[str, str]]) -> tuple[dict[str, str], ...]:
    return (*old, *(claim for claim in new if claim and claim not in old))


def _json(path: Path) -> Any:
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"it is over the limit of {MAX_BYTES >> 20} MiB")
    text = decoded(path.read_bytes())
    try:
        return foreign.loads(text)
    except ValueError:
        return foreign.loads(text.replace("\\'", "'"))  # Models escape quotes as a shell would.


def _files(given: Path) -> list[Path]:
    return sorted(given.glob("run-*.json")) if given.is_dir() else [given]


def _is_results(path: Path) -> bool:
    """`run-*.json` also matches the files beside the results."""
    return not path.name.endswith((*SIBLINGS, ".normalized.json"))


def _blocked(path: Path) -> Blocked:
    data = read_data(path, "record_damaged")
    try:
        known = {key: data[key] for key in ("surface", "harness", "model", "effort", "blocked")}
        return Blocked(**known, scripted=data.get("scripted", False), reason=data.get("blocked_reason", ""))
    except (KeyError, TypeError):
        raise EvxError("record_damaged", f"{path} is no record of a blocked cell.") from None
