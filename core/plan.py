"""What to run. A plan is plain data: it can be stored, resumed and sent to a worker."""

from typing import Any, Literal

import attrs

from evx.core.trace import Price


@attrs.frozen(kw_only=True)
class Check:
    """One thing to verify. `verifier` names the plugin that understands `options`."""

    name: str
    verifier: str
    options: dict[str, Any] = attrs.Factory(dict)


@attrs.frozen(kw_only=True)
class Task:
    id: str
    prompt: str
    checks: tuple[Check, ...]
    files: str | None = None  # The digest of the starting files.
    options: dict[str, Any] = attrs.Factory(dict)  # The job's own.


@attrs.frozen(kw_only=True)
class Page:
    """What a sandbox serves in place of the page at a URL."""

    url: str
    sha256: str
    media_type: str


@attrs.frozen(kw_only=True)
class Arm:
    """One way to attempt a task: a variant of an experiment, or a cell of a matrix."""

    id: str
    harness: str
    argv: tuple[str, ...] = ()  # `{root}` stands for the plan's root.
    env: tuple[str, ...] = ()  # Names only. The values are read where the trial runs.
    model: str | None = None
    effort: str | None = None
    base_url: str | None = None
    api_key_env: str | None = None
    write: bool = False
    scripted: bool = False
    overlay: str | None = None  # The digest of files laid over the task's.
    pages: tuple[Page, ...] = ()
    price: Price | None = None  # In place of any cost that is reported or listed.
    options: dict[str, Any] = attrs.Factory(dict)  # The job's own.
    surface: str | None = None
    sandbox: str = "local"
    sandbox_options: dict[str, Any] = attrs.Factory(dict)


@attrs.frozen(kw_only=True)
class Slot:
    id: str
    task: str
    arm: str
    repeat: int
    lane: str | None = None  # Slots of one lane run one at a time, on one worker, and share a Place.
    identity: str | None = None  # A digest of all that its outcome depends on, by which a later run may reuse it.


@attrs.frozen(kw_only=True)
class Control:
    """A known outcome that a task's checks must pass, or must fail, before any agent starts."""

    id: str
    task: str
    passes: bool
    overlay: str | None = None
    answer: str = ""


@attrs.frozen(kw_only=True)
class Limits:
    timeout_seconds: float = 600
    concurrency: int = 2
    retries: int = 0  # Further tries for a trial whose agent could not be measured.
    budget_usd: float | None = None
    trials_per_minute: float | None = None  # Starts, evenly spaced, however many workers there are.
    output_bytes: int = 64 << 20  # For each stream of each process.


@attrs.frozen(kw_only=True)
class Pin:
    """A file that trials use where it lies, such as a script, and that must not change during the run."""

    path: str  # Relative to the plan's root.
    sha256: str
    role: Literal["agent", "check"]


@attrs.frozen(kw_only=True)
class Plan:
    schema: Literal["evx.plan/v1"] = "evx.plan/v1"
    name: str
    job: str
    root: str
    seed: int
    limits: Limits = Limits()
    backend: str | None = None  # The model that answers the checks' questions, spelt as for `evx judge --backend`.
    secrets: tuple[str, ...] = ()  # Names of variables whose values must not leave the record.
    treatment: str | None = None  # The digest of phrases that are meant to reach the model in one arm only.
    source: dict[str, Any] = attrs.Factory(dict)  # The job's own declaration, such as a manifest.
    tasks: tuple[Task, ...]
    arms: tuple[Arm, ...]
    controls: tuple[Control, ...] = ()
    pins: tuple[Pin, ...] = ()
    slots: tuple[Slot, ...]


def rooted(argv: tuple[str, ...] | list[str], root: str) -> tuple[str, ...]:
    return tuple(word.replace("{root}", root) for word in argv)
