"""One invocation: carry what still holds, and give the rest to `execute`."""

import collections
import contextlib
import functools
import secrets
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

from evx.core import registry, sightings, workers
from evx.core.errors import EvxError
from evx.core.execution import Listener, Update, execute
from evx.core.kit.redaction import Redaction
from evx.core.kit.report import ROOT
from evx.core.record import Line, Record, now
from evx.core.trial import Ending, Status, Trial
from evx.plugins.suites import notices, planning
from evx.plugins.suites.admission import UNNEEDED, Admission
from evx.plugins.suites.claims import Claims, writers
from evx.plugins.suites.history import History
from evx.plugins.suites.identity import Identities
from evx.plugins.suites.job import LIVE, Live
from evx.plugins.suites.pairs import Options, Pair, Setup
from evx.plugins.suites.planning import Seat
from evx.plugins.suites.project import Project
from evx.plugins.suites.tally import Tally


class Registrar(Protocol):
    def __call__(self, record: Record, folder: Path) -> None:
        """Called while the record is a draft."""


def record_root(project: Project, given: Path | None) -> Path:
    if given and ((given / "run.json").exists() or (given.exists() and not given.is_dir())):
        message = f"{given} is {'one run' if given.is_dir() else 'a file'}, and --record takes a folder for many."
        raise EvxError("output_invalid", message, fix="Name the folder above it, or a new one.")
    return given.absolute() if given else project.root / ROOT


class Invocation:
    def __init__(self, project: Project, pairs: Sequence[Pair], options: Options, root: Path) -> None:
        if options.keep_sandbox and hasattr(registry.get("executor", workers.chosen()[0]), "reach"):
            raise EvxError(
                "usage", "A worker's sandbox cannot be kept.", fix="Use --keep-sandbox with --executor local."
            )
        self.id, self.started_at = secrets.token_hex(6), now()
        self.project, self.options, self.root = project, options, root
        self._identities = Identities(project)
        self._history = History(root, project, self._identities)
        self.seats = planning.seats(pairs, self._identities, self._history, options)
        self.tally = Tally(self.seats, self._history, options.strict)
        self.records: list[Record] = []
        self.admissions: list[Admission] = []
        self._redaction: tuple[object, Redaction] | None = None

    def run(self, listeners: Sequence[Listener] = (), register: Registrar | None = None) -> None:
        """Raises when it stops early. All that had ended is on record by then."""
        _ignore_in_git(self.project.root / ROOT.parent)
        with Claims(self.root) as claims:
            for wave in _waves(self.seats):
                with contextlib.ExitStack() as stack:
                    self._take_turn(wave, claims, stack)
                    self._run(wave, claims, stack, listeners, register)

    @property
    def redaction(self) -> Redaction:
        """It knows what the latest run does, which grows as workers report secrets of their own."""
        folder = self.records[-1].folder if self.records else None
        state = folder and (folder, (folder / sightings.FILE).stat().st_size)
        if not self._redaction or self._redaction[0] != state:
            plan = None if folder else planning.outline(self.project, self.seats, self.options)
            self._redaction = state, Redaction(plan=plan) if plan else Redaction.of(folder)
        return self._redaction[1]

    @property
    def succeeded(self) -> bool:
        """No eval has failed or errored, and no slot was left out for want of money or time."""
        ended = [each.trial for own in self.tally.ended.values() for each in own.values()]
        complete = len(ended) == len(self.seats) and all(trial.settled for trial in ended)
        return complete and all(
            self.tally.verdict(pair) in (Status.PASSED, Status.SKIPPED) for pair in self.tally.ended
        )

    def _take_turn(self, wave: list[Seat], claims: Claims, stack: contextlib.ExitStack) -> None:
        """Wait for other runs that use the same shared state. What they have finished meanwhile is carried."""
        keys = {seat.pair.setup.experiment.shared_state: seat.pair.experiment_id for seat in wave if seat.runs}
        for key in sorted(filter(None, keys)):
            if not claims.take(name := f"shared state {key}"):
                notices.tell({"event": "lock_wait", "experimentId": keys[key], "resource": key, "status": "started"})
                while not claims.take(name):
                    time.sleep(0.1)
                notices.tell({"event": "lock_wait", "experimentId": keys[key], "resource": key, "status": "resolved"})
                self._history.refresh()
                for seat in (seat for seat in wave if seat.runs):
                    seat.decision = self._history.decide(seat.pair, seat.slot.repeat, self.options)
            stack.callback(claims.drop, name)

    def _run(
        self,
        wave: list[Seat],
        claims: Claims,
        stack: contextlib.ExitStack,
        listeners: Sequence[Listener],
        register: Registrar | None,
    ) -> None:
        barred, versions = self._prepared(wave, stack) if any(seat.runs for seat in wave) else ({}, {})
        admission = Admission(wave, self._history, claims, self.options, lambda seat: barred.get(seat.pair.setup))
        self.admissions.append(admission)
        record, by_id = self._drafted(wave, register), {seat.slot.id: seat for seat in wave}
        for seat in wave:
            if not seat.runs:
                self.tally.add(seat, record.run.trial(seat.slot.id), record.run.header.id)

        def count(update: Update) -> None:
            if (
                update.kind == "trial_ended"
                and update.slot
                and not update.run.will_retry(trial := update.run.trial(update.slot.id))
            ):
                self.tally.add(by_id[trial.id], trial, update.run.header.id)

        LIVE[self.id] = Live(admission, {id: seat.pair for id, seat in by_id.items()}, self.options)
        stack.callback(LIVE.pop, self.id)
        execute(record, [admission.hear, count, *listeners], versions)
        for experiment, reasons in admission.unaffordable.items():
            spent = {
                "spent": round(admission.spend[experiment].known, 6),
                "unstarted": len(reasons),
                "reason": reasons[0],
            }
            notices.tell({"event": "budget_exhausted", "experimentId": experiment, **spent})

    def _prepared(self, wave: list[Seat], stack: contextlib.ExitStack) -> tuple[dict[Setup, str], dict[str, str]]:
        """Why some evals cannot run, and the versions of what the others run on. A setup may export what they need."""
        from evx.plugins.suites import readiness

        setups = list(dict.fromkeys(seat.pair.setup for seat in wave if seat.runs))
        failed = {
            id: stack.enter_context(readiness.experiment_scope(each))
            for id, each in {each.variant.id: each for each in setups}.items()
        }
        barred = {each: problem for each in setups if (problem := failed[each.variant.id])}
        ready = [each for each in setups if each not in barred]
        versions = readiness.examined(planning.outline(self.project, wave, self.options), ready, self.options)
        return barred | readiness.unjudgeable(ready), versions

    def _drafted(self, wave: list[Seat], register: Registrar | None) -> Record:
        """The run appears with its carried attempts in it."""
        id = secrets.token_hex(6)
        make_plan: Any = functools.partial(
            planning.make_plan, self.project, wave, self._identities, self.options, self.id
        )
        with writers(self.root, alone=False), Record.drafting(self.root / id, make_plan, id=id) as record:
            if lines := [Line(trial=self._stand_in(seat)) for seat in wave if not seat.runs]:
                with record.writing():
                    for line in lines:
                        record.append(line, sync=line is lines[-1])
            if register:
                register(record, self.root / id)
        self.records.append(record)
        return record

    def _stand_in(self, seat: Seat) -> Trial:
        if seat.decision.verdict:
            return self._history.stand_in(seat.decision)
        return Trial.skipped(seat.slot.id, UNNEEDED, Ending.UNNEEDED)


def _waves(seats: Sequence[Seat]) -> list[list[Seat]]:
    """Each is a run. There is one, unless experiments that share state must take turns."""
    numbers: dict[str, int] = {}
    taken: collections.Counter[str] = collections.Counter()
    waves: dict[int, list[Seat]] = collections.defaultdict(list)
    for seat in seats:
        if (id := seat.pair.experiment_id) not in numbers:
            key = seat.pair.setup.experiment.shared_state
            numbers[id] = taken[key] if key else 0
            taken.update([key] if key else [])
        waves[numbers[id]].append(seat)
    return list(waves.values())


def _ignore_in_git(folder: Path) -> None:
    """A record holds raw streams, in which there may be secrets."""
    with contextlib.suppress(OSError):
        folder.mkdir(0o700, exist_ok=True)
        with (folder / ".gitignore").open("x") as file:
            file.write("*\n")
