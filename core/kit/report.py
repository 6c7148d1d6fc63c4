"""The one report model. A job feeds it, and `evx show`, `evx view` and the exports read nothing else.

A job may have `report(record) -> Report`, best built on `plain_report`, which is what a job without it gets. A job
whose runs gather in a record root may also have `current(root, experiments) -> Selection`.
"""

import hashlib
import re
from pathlib import Path
from typing import Any, Literal

import attrs

from evx.core.kit.findings import Finding
from evx.core.plan import Arm, Slot
from evx.core.record import Run
from evx.core.trace import Usage
from evx.core.trial import Artifact, Ending, Status

ROOT = Path(".evx/record")  # The default record root. Each folder in a root that has a run.json is a run.
Tone = Literal["good", "bad", "unsure"]
_CROCKFORD = "0123456789ABCDEFGHJKMNPQRSTVWXYZ"


@attrs.frozen
class Phrase:
    """A sentence with `{holes}`, so that a page can show it in another language. Without values it is plain text."""

    text: str
    values: dict[str, str] = attrs.Factory(dict)

    def __str__(self) -> str:
        return re.sub(r"\{(\w+)\}", lambda hole: self.values.get(hole[1], hole[0]), self.text)


def phrase(text: str, /, **values: object) -> Phrase:
    """`{s}` is the plural ending that goes with `n`."""
    values |= {"s": "s" * (values["n"] != 1)} if "n" in values else {}
    return Phrase(text, {key: f"{each:,}" if isinstance(each, int) else str(each) for key, each in values.items()})


@attrs.frozen(kw_only=True)
class Reading:
    """What one check, oracle or assertion found."""

    name: str
    verdict: Status
    detail: str = ""
    score: float | None = None
    soft: bool = False  # A miss does not fail the trial.
    place: str = ""  # Where it is declared, as `path:line`.


@attrs.frozen(kw_only=True)
class Call:
    """One use of the product."""

    operation: str
    failed: bool = False
    error: str = ""


@attrs.frozen(kw_only=True)
class Row:
    """One task in one trial. `agent` and `column` place it in the matrix, and two cells are never averaged."""

    id: str  # Its locator.
    run_id: str = ""
    slot_id: str
    task: str
    agent: str
    column: str = ""  # A surface or a variant.
    repeat: int = 1
    verdict: Status
    reason: str = ""
    ending: Ending | None = None
    spare: bool = False  # The run had its answer without it, so it is in no rate.
    scripted: bool = False
    pair: int | None = None  # The two rows of a pair are shown side by side.
    difficulty: str = ""
    score: float | None = None
    started_at: str | None = None
    seconds: float | None = None
    model: str | None = None
    usage: Usage = Usage()
    checks: tuple[Reading, ...] = ()
    calls: tuple[Call, ...] | None = None  # None when the job cannot tell the product's calls from others.
    funnel: dict[str, bool] = attrs.Factory(dict)  # The steps of discovery, in order.
    namespace: str = ""  # Text that is this trial's alone, and so is left out when errors are compared.
    facts: dict[str, Any] = attrs.Factory(dict)  # Anything else to show. Each is redacted together with its key.
    phases: dict[str, tuple[float, ...]] = attrs.Factory(dict)  # Offset and length in seconds, by `parent/name`.
    artifacts: tuple[Artifact, ...] = ()
    sources: tuple[Artifact, ...] = ()  # The files that declare it, in the run's store, for `show --source`.


@attrs.frozen(kw_only=True)
class Gap:
    """A cell that could not run."""

    agent: str
    column: str
    reason: str
    expected: bool = False  # It never could, so nothing is amiss.


@attrs.frozen(kw_only=True)
class Point:
    pairs: int
    effect: float
    low: float
    high: float


@attrs.frozen(kw_only=True)
class Effect:
    """The change of the pass rate as pairs came in. The last point is the result."""

    rule: str
    anytime: bool  # Whether the earlier points could have decided too.
    margin: float | None = None
    points: tuple[Point, ...]


@attrs.frozen(kw_only=True)
class Lead:
    """Something to change that only the job can see. It is ranked among the advice."""

    rule: str
    target: Phrase
    evidence: Phrase
    fix: Phrase
    trials: tuple[str, ...] = ()  # Locators.


@attrs.frozen(kw_only=True)
class Table:
    title: Phrase
    rows: tuple[tuple[str, ...], ...]  # The first is the heading.


@attrs.frozen(kw_only=True)
class Report:
    name: str
    kind: str  # The job, or the audit.
    about: str = ""
    headline: Phrase | None = None  # The verdict in a plain sentence. Without one, it is made from the counts.
    tone: Tone = "unsure"
    details: tuple[Phrase, ...] = ()  # What follows the headline.
    caveats: tuple[Phrase, ...] = ()
    method: tuple[Phrase, ...] = ()
    rows: tuple[Row, ...] = ()
    blocked: tuple[Gap, ...] = ()
    min_pass_rate: float | None = None
    effect: Effect | None = None
    leads: tuple[Lead, ...] = ()
    tables: tuple[Table, ...] = ()
    findings: tuple[Finding, ...] = ()
    operations: tuple[str, ...] = ()  # The ids of all that the product's description offers, where that is known.
    facts: dict[str, str] = attrs.Factory(dict)  # Provenance.
    resumable: bool = False  # `evx resume` and `evx regrade` can mend its errored trials.
    command: tuple[str, ...] = ()  # What runs it again.
    flags: dict[str, str] = attrs.Factory(dict)  # For `agent`, `column` or `task`: the flag that narrows it, or "".


@attrs.frozen(kw_only=True)
class Selection:
    """The results in a record root that still match the project."""

    name: str
    slots: dict[Path, set[str]]  # By the folder of their run.
    caveats: tuple[Phrase, ...] = ()  # Such as how many slots have no current result.


def locator(run_id: str, slot_id: str) -> str:
    """`@1` and the first 60 bits of a SHA-256, in Crockford's base 32."""
    bits = int.from_bytes(hashlib.sha256(f"{run_id}/{slot_id}".encode(errors="replace")).digest()[:8]) >> 4
    return "@1" + "".join([_CROCKFORD[bits >> shift & 31] for shift in range(55, -1, -5)])


def plain_report(run: Run) -> Report:
    """All that the kernel knows of a run: a row for each slot, in planned order."""
    arms = {arm.id: arm for arm in run.plan.arms}
    return Report(
        name=run.plan.name,
        kind=run.plan.job,
        rows=tuple(_row(run, slot, arms[slot.arm]) for slot in run.plan.slots),
        facts=provenance(run),
    )


def provenance(run: Run) -> dict[str, str]:
    header = run.header
    facts = {"Run": header.id, "Started": header.created_at, "Plan digest": header.plan_digest[:16]}
    facts |= {"Continues": f"{header.cites.run_id} ({header.cites.purpose})"} if header.cites else {}
    return facts | {part: ", ".join(seen) for part, seen in run.versions.items() if not part.startswith("plugin ")}


def _row(run: Run, slot: Slot, arm: Arm) -> Row:
    trial, tries = run.trial(slot.id), run.tries.get(slot.id, ())
    return Row(
        id=locator(run.header.id, slot.id),
        run_id=run.header.id,
        slot_id=slot.id,
        task=slot.task,
        agent=arm.id,
        repeat=slot.repeat,
        verdict=trial.status,
        reason=trial.reason,
        ending=trial.ending,
        spare=trial.ending is Ending.UNNEEDED,
        scripted=arm.scripted,
        score=trial.score,
        started_at=trial.started_at,
        seconds=trial.seconds,
        model=trial.model or arm.model,
        usage=trial.usage,
        checks=tuple(
            Reading(name=each.check, verdict=each.status, detail=each.reason, score=each.score)
            for each in trial.verdicts
        ),
        facts={f"Try {each.attempt}": f"{each.status}: {each.reason}" for each in tries[:-1]},
        phases=trial.phases,
        artifacts=trial.artifacts,
    )
