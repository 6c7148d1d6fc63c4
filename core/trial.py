"""What came of one slot."""

import enum
from typing import Any

import attrs

from evx.core.trace import Usage


class Status(enum.StrEnum):
    PASSED = "passed"
    FAILED = "failed"  # The agent's fault.
    ERRORED = "errored"  # It could not be measured.
    SKIPPED = "skipped"


class Ending(enum.StrEnum):
    """How the agent's part of a trial ended."""

    FINISHED = "finished"
    CRASHED = "crashed"
    TIMED_OUT = "timed_out"
    FLOODED = "flooded"
    OUTAGE = "outage"
    INTERRUPTED = "interrupted"
    NOT_STARTED = "not_started"
    UNNEEDED = "unneeded"  # The run had its answer without it.
    DECLINED = "declined"  # The task itself chose to be skipped.

    @property
    def started(self) -> bool:
        return self not in (Ending.NOT_STARTED, Ending.UNNEEDED)


@attrs.frozen
class Verdict:
    status: Status
    reason: str = attrs.field(default="", kw_only=True)
    check: str = attrs.field(default="", kw_only=True)  # Filled in by `judge`.
    score: float | None = attrs.field(default=None, kw_only=True)
    metrics: dict[str, Any] = attrs.field(factory=dict, kw_only=True)


@attrs.frozen(kw_only=True)
class Artifact:
    """A file of evidence. `path` is relative to the run's folder."""

    name: str
    path: str
    sha256: str
    bytes: int


@attrs.frozen
class Wait:
    """A policy's word that a slot cannot start yet. Of the slots that wait for one thing, the first is asked again."""

    on: str


@attrs.frozen(kw_only=True)
class Trial:
    id: str  # That of its slot or control.
    attempt: int = 1
    status: Status
    reason: str
    score: float | None = None
    ending: Ending
    identity: str | None = None  # Its slot's.
    origin: str | None = None  # For a trial that is carried: the id of the run that has its verdicts and evidence.
    exit_code: int | None = None
    started_at: str | None = None
    folder: str | None = None  # Where it ran. What the agent left may name that path.
    seconds: float | None = None  # The agent's own time.
    phases: dict[str, tuple[float, ...]] = attrs.Factory(dict)  # Offset and length in seconds. "/" nests the names.
    model: str | None = None
    usage: Usage = Usage()
    treated: bool | None = None
    verdicts: tuple[Verdict, ...] = ()
    artifacts: tuple[Artifact, ...] = ()

    @classmethod
    def skipped(cls, id: str, reason: str, ending: Ending = Ending.NOT_STARTED) -> "Trial":
        return cls(id=id, attempt=0, status=Status.SKIPPED, reason=reason, ending=ending)

    @property
    def settled(self) -> bool:
        return self.status is not Status.SKIPPED or self.ending in (Ending.UNNEEDED, Ending.DECLINED)

    @property
    def awaits_verdict(self) -> bool:
        """The agent finished and its evidence is kept, so only the checks remain."""
        return self.ending is Ending.FINISHED and self.status is Status.SKIPPED

    def artifact(self, name: str) -> Artifact | None:
        return next((artifact for artifact in self.artifacts if artifact.name == name), None)
