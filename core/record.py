"""A run on disk: the frozen plan, a journal synced as each trial ends, the evidence, and the result."""

import contextlib
import datetime
import hashlib
import json
import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Literal

import attrs

from evx.core import sightings
from evx.core.codec import STORED, Pattern, to_line
from evx.core.documents import new_folder, parse, parsed, write
from evx.core.errors import EvxError
from evx.core.plan import Plan
from evx.core.redaction import known_values
from evx.core.scratch import locked
from evx.core.store import Store, sync_folder
from evx.core.trial import Ending, Trial

_RESERVE_BYTES = 8 << 20
_BEFORE_FIRST_PRICE = 4  # Trials at once under a budget, while none has shown what one costs.
_UNMEASURED = (Ending.OUTAGE, Ending.INTERRUPTED)
WORKER_LOST = "Its worker was lost"  # Starts the reason of such a try.
MAX_LOSSES = 3  # Of one slot. The trial itself may be what kills its worker.


@attrs.frozen(kw_only=True)
class Citation:
    """The earlier run whose evidence this one starts from."""

    run_id: str
    plan_digest: str
    purpose: Literal["regrade", "retry"]


@attrs.frozen(kw_only=True)
class Header:
    schema: Literal["evx.run/v1"] = "evx.run/v1"
    id: Annotated[str, Pattern("[0-9a-f]{12}", "12 hex digits")]
    created_at: str
    plan_digest: str
    cites: Citation | None = None


@attrs.frozen(kw_only=True)
class Line:
    """One line of the journal. It holds one of the three."""

    schema: Literal["evx.journal/v1"] = "evx.journal/v1"
    versions: dict[str, str] | None = None
    control: Trial | None = None
    trial: Trial | None = None


@attrs.define
class Spend:
    """The cost of every try so far."""

    known: float = 0
    dearest: float = 0
    priced: bool = False  # Some try has shown what one costs.
    unpriced: int = 0  # Tries that ran and have no cost on record. Outages and cancellations do not count.
    lost: int = 0  # Tries that went down with their worker, at an unknown cost.

    def add(self, trial: Trial) -> None:
        cost = trial.usage.cost_usd
        self.known += cost or 0
        self.dearest = max(self.dearest, cost or 0)
        self.unpriced += cost is None and trial.ending.started and trial.ending not in _UNMEASURED
        self.lost += trial.reason.startswith(WORKER_LOST)
        self.priced |= cost is not None

    def at_most(self, running: int = 0) -> float:
        """A try whose cost is not known counts as the dearest so far."""
        return self.known + (self.unpriced + self.lost + running) * self.dearest

    def leaves_room(self, budget: float | None, running: int) -> bool:
        """Near the end of a budget, a trial waits until it is known what the running ones cost."""
        if budget is None or not running:
            return True
        return self.at_most(running) < budget if self.priced else running < _BEFORE_FIRST_PRICE


@attrs.define(kw_only=True)
class Run:
    """All that a record says."""

    header: Header
    plan: Plan
    versions: dict[str, list[str]] = attrs.Factory(dict)  # Several, when a part was upgraded before a resume.
    controls: dict[str, Trial] = attrs.Factory(dict)
    tries: dict[str, list[Trial]] = attrs.Factory(dict)  # By slot, oldest first.
    spend: Spend = attrs.Factory(Spend)

    def trial(self, slot_id: str) -> Trial:
        """The try that counts."""
        return self.tries[slot_id][-1] if slot_id in self.tries else Trial.skipped(slot_id, "It was not started.")

    def take(self, line: Line) -> None:
        for part, version in (line.versions or {}).items():
            if version not in self.versions.setdefault(part, []):
                self.versions[part].append(version)
        if line.control:
            self.controls[line.control.id] = line.control
        if line.trial:
            tries = self.tries.setdefault(line.trial.id, [])
            if not (tries and tries[-1].awaits_verdict):
                self.spend.add(line.trial)
            if tries and (tries[-1].awaits_verdict or not tries[-1].ending.started):
                tries.pop()  # It held the place of this one.
            tries.append(line.trial)

    def will_retry(self, trial: Trial) -> bool:
        """Only when the agent could not be measured. A failed trial is never rolled again."""
        outages = [earlier for earlier in self.tries.get(trial.id, ()) if earlier.ending is Ending.OUTAGE]
        losses = sum(earlier.reason.startswith(WORKER_LOST) for earlier in outages)
        allowed = losses <= MAX_LOSSES and len(outages) - losses <= self.plan.limits.retries
        return trial.ending is Ending.OUTAGE and allowed

    @property
    def settled(self) -> bool:
        return all(self.trial(slot.id).settled for slot in self.plan.slots)


class Record:
    def __init__(self, folder: Path, run: Run) -> None:
        self.folder = folder
        self.run = run
        self.store = Store(folder)
        self.watch = sightings.Watch()
        self.full = False  # The disk filled up, and the reserve was given up to finish what was running.
        self._length = 0

    @classmethod
    def open(cls, folder: Path) -> "Record":
        """Read a run. Use `writing` to add to it."""
        folder = run_folder(folder)
        header, plan = parse(folder / "run.json", Header), parse(folder / "plan.json", Plan)
        if _digest(json.loads((folder / "plan.json").read_bytes())) != header.plan_digest:
            raise EvxError("record_damaged", f"{folder / 'plan.json'} was changed after the run began.")
        record = cls(folder, Run(header=header, plan=plan))
        record._read_journal()
        return record

    @classmethod
    @contextlib.contextmanager
    def drafting(
        cls, folder: Path, make_plan: Callable[[Store], Plan], cites: Citation | None = None, id: str | None = None
    ) -> Iterator["Record"]:
        """A new run, whose folder appears whole when the block ends, or not at all. `make_plan` freezes the inputs."""
        if os.name != "posix":
            message = "evx cannot run agents on native Windows, where it cannot end every process of a trial."
            raise EvxError("platform_unsupported", message, fix="Use WSL, Linux or macOS.")
        with new_folder(folder) as draft:
            store = Store(draft)
            store.folder.mkdir(0o700)
            plan = make_plan(store)
            digest = _digest(STORED.plain(plan))
            header = Header(id=id or secrets.token_hex(6), created_at=now(), plan_digest=digest, cites=cites)
            (draft / "journal.jsonl").touch(0o600)
            (draft / sightings.FILE).touch(0o600)
            write(draft / "plan.json", plan)
            write(draft / "run.json", header)
            record = cls(draft, Run(header=header, plan=plan))
            record._watch_secrets()
            yield record
            store.sync()
        record.folder, record.store = folder, Store(folder)
        sync_folder(folder.parent)

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        """Be the one writer. A reserve of disk space lets trials that are running be kept when the disk fills."""
        reserve = self.folder / ".reserve"

        def release() -> None:
            self.full = True
            reserve.unlink(missing_ok=True)

        with contextlib.ExitStack() as stack:
            try:
                stack.enter_context(locked(self.folder))
            except BlockingIOError:
                raise EvxError("run_busy", f"Another evx is working on {self.folder}.", fix="Let it finish.") from None
            self._read_journal()
            os.truncate(self._journal, self._length)  # Drop a line that a crash cut off.
            for partial in self.folder.glob("**/.partial-*"):
                partial.unlink()
            self._descriptor = os.open(self._journal, os.O_WRONLY | os.O_APPEND)
            stack.callback(os.close, self._descriptor)
            stack.callback(reserve.unlink, missing_ok=True)
            with contextlib.suppress(OSError):
                reserve.write_bytes(os.urandom(1 << 16) * (min(_RESERVE_BYTES, free_bytes(self.folder) // 4) >> 16))
            self.store.on_full = release
            self._watch_secrets()
            yield

    def append(self, line: Line, *, sync: bool = True) -> None:
        data = to_line(line)
        if sync:
            self.watch.learn(known_values(self.run.plan, renewed=True))
        self.watch.see(data)
        self.store.sync()
        self.store.retrying(lambda: self._append(data, sync))
        self._length += len(data)
        self.run.take(line)

    def conclude(self, result: object) -> None:
        """Write `result.json`, which holds nothing that the plan and journal do not."""
        self.store.retrying(lambda: write(self.folder / "result.json", result))

    @property
    def _journal(self) -> Path:
        return self.folder / "journal.jsonl"

    def _watch_secrets(self) -> None:
        self.watch.attach(self.store)
        self.watch.learn(known_values(self.run.plan))

    def _append(self, data: bytes, sync: bool) -> None:
        try:
            while data:
                data = data[os.write(self._descriptor, data) :]
            if sync:
                os.fsync(self._descriptor)
        except OSError:
            os.ftruncate(self._descriptor, self._length)
            raise

    def _read_journal(self) -> None:
        with self._journal.open("rb") as file:
            file.seek(self._length)
            for data in file:
                if data.endswith(b"\n"):
                    self.run.take(parsed(data, Line, f"{self._journal}, at byte {self._length},"))
                    self._length += len(data)


def run_folder(path: Path) -> Path:
    """The folder of the run that a user named, by that folder or by its result."""
    folder = path.parent if path.name == "result.json" else path
    if not (folder / "run.json").is_file():
        fix = "Name the output folder of a run. If it was killed before that folder appeared, start it again."
        raise EvxError("run_not_found", f"{folder} holds no run.", fix=fix)
    for name in ("plan.json", "journal.jsonl"):
        if not (folder / name).is_file():
            raise EvxError("record_damaged", f"{folder / name} is missing.", fix="Get an undamaged copy of the run.")
    return folder


def now() -> str:
    return datetime.datetime.now(datetime.UTC).isoformat(timespec="milliseconds")


def free_bytes(path: Path) -> int:
    return shutil.disk_usage(path).free


def _digest(plan: dict[str, object]) -> str:
    """Covers every input, since the plan names files by their hashes. Where the project lies is left out."""
    portable = {key: value for key, value in plan.items() if key != "root"}
    return hashlib.sha256(json.dumps(portable, sort_keys=True).encode()).hexdigest()
