"""The manifest: an experiment as its author declares it."""

from pathlib import Path
from typing import Annotated, Any, Literal

import attrs

from evx.core.codec import Pattern, Range
from evx.core.documents import require_schema
from evx.core.kit.files import fitted, read_data
from evx.core.kit.judged import Judged
from evx.core.trace import Dollars, Price
from evx.plugins.statistics.paired import Rule

INVALID = "manifest_invalid"

Text = Annotated[str, Range(1), Pattern(r"[^\x00\ud800-\udfff]*", "text without NUL or half a surrogate pair")]
Word = Annotated[str, Pattern(r"[^\x00\ud800-\udfff]*", "text without NUL or half a surrogate pair")]
Argv = Annotated[tuple[Word, ...], Range(1)]
Variable = Annotated[str, Pattern(r"[A-Za-z_][A-Za-z0-9_]*", "the name of a variable, without its value")]
Url = Annotated[str, Pattern(r"https?://[^\s/@?#]+(/[^\s?#]*)?", "an http or https URL without password or query")]
Seconds = Annotated[float, Range(0.001, 604_800)]
Name = Annotated[str, Pattern(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}", "a name of letters, digits, dots and dashes")]
VARIANTS = ("baseline", "candidate")


@attrs.frozen(kw_only=True)
class ControlSpec:
    overlay: Text | None = None
    answer: str = ""


@attrs.frozen(kw_only=True)
class Controls:
    positive: ControlSpec | None = None
    negative: ControlSpec | None = None


@attrs.frozen(kw_only=True)
class VerifierSpec:
    argv: Argv | None = None
    plugin: Name | None = None  # An installed verifier, in place of a command.
    options: dict[str, Any] = attrs.Factory(dict)  # The plugin's own.
    judge: Judged | None = None  # Decision evals, beside either or in its place.
    files: tuple[Text, ...] = ()  # Others that it loads, which must not change either.
    controls: Controls = Controls()
    timeout_seconds: Seconds | None = None


@attrs.frozen(kw_only=True)
class TaskSpec:
    id: Name = attrs.field(default="task", metadata={"id": True})
    prompt: Annotated[str, Range(1)]
    workspace: Text | None = None
    verifier: VerifierSpec | None = None  # In place of the manifest's.


@attrs.frozen(kw_only=True)
class PackSpec:
    file: Text  # Or the name of a pack that ships in a package.
    surface: Text = "api"
    tasks: tuple[Text, ...] = ()


@attrs.frozen(kw_only=True)
class ServerSpec:
    """An MCP server: a command, or a URL."""

    argv: Argv | None = None
    env: tuple[Variable, ...] = ()
    url: Url | None = None
    token_env: Variable | None = None


@attrs.frozen(kw_only=True)
class AgentChanges:
    harness: Text | None = None
    argv: Argv | None = None
    env: tuple[Variable, ...] | None = None
    model: Text | None = None
    effort: Text | None = None
    base_url: Url | None = None
    api_key_env: Variable | None = None
    write: bool | None = None
    scripted: bool | None = None
    bin: tuple[Text, ...] | None = None  # Folders to put first on PATH.
    mcp: dict[Name, ServerSpec] | None = None


@attrs.frozen(kw_only=True)
class Agent(AgentChanges):
    harness: Text


@attrs.frozen(kw_only=True)
class Variant:
    overlay: Text | None = None
    pages: dict[Url, Text] = attrs.Factory(dict)  # The file to serve at a URL, or the folder to serve below it.
    agent: AgentChanges | None = None
    surface: Text | None = None
    pack: Text | None = None  # A copy of the pack with other `surfaces`.


@attrs.frozen(kw_only=True)
class Variants:
    baseline: Variant
    candidate: Variant


@attrs.frozen(kw_only=True)
class LimitsSpec:
    timeout_seconds: Seconds = 600
    concurrency: Annotated[int, Range(1, 4096)] = 2
    trials_per_minute: Annotated[float, Range(0.01, 1_000_000)] | None = None
    retries: Annotated[int, Range(0, 10)] = 0
    output_megabytes: Annotated[int, Range(1, 1024)] = 64
    budget_usd: Dollars | None = None


@attrs.frozen(kw_only=True)
class Manifest:
    schema: Literal["evx.experiment/v1"]
    name: Text
    hypothesis: Text
    task: TaskSpec | None = None
    tasks: Annotated[tuple[TaskSpec, ...], Range(1, 5000)] | None = None
    pack: PackSpec | None = None
    variants: Variants
    agent: Agent
    verifier: VerifierSpec | None = None
    repetitions: Annotated[int, Range(2, 10_000)]
    seed: int
    design: Literal["fixed", "sequential"] = "fixed"
    interval: Literal["hoeffding", "betting"] | None = None
    margin: Annotated[float, Range(0.001, 1)] | None = None
    scope: Literal["similar-tasks", "these-tasks"] = "similar-tasks"  # It matters only with several tasks.
    limits: LimitsSpec = LimitsSpec()
    prices: dict[Text, Price] = attrs.Factory(dict)
    execution: dict[str, Any] = attrs.Factory(dict)  # `kind` names a sandbox, and the other keys are its own.

    @property
    def named_variants(self) -> dict[str, Variant]:
        return {name: getattr(self.variants, name) for name in VARIANTS}

    @property
    def keyed_tasks(self) -> dict[str, TaskSpec]:
        """By their place in the file."""
        return {"task": self.task} if self.task else {f"tasks[{n}]": task for n, task in enumerate(self.tasks or ())}

    @property
    def keyed_verifiers(self) -> dict[str, VerifierSpec]:
        own = {f"{key}.verifier": task.verifier for key, task in self.keyed_tasks.items() if task.verifier}
        return {"verifier": self.verifier, **own} if self.verifier else own

    @property
    def rule(self) -> Rule:
        return Rule(
            interval="sequential" if self.design == "sequential" else self.interval or "hoeffding",
            margin=self.margin,
            similar_tasks=self.scope == "similar-tasks",
        )

    @property
    def scripted(self) -> bool:
        return any(self.agent_of(name).scripted for name in VARIANTS)

    def agent_of(self, variant: str) -> Agent:
        changes = attrs.asdict(self.named_variants[variant].agent or AgentChanges(), recurse=False)
        return attrs.evolve(self.agent, **{key: value for key, value in changes.items() if value is not None})


def read_manifest(path: Path) -> Manifest:
    return as_manifest(read_data(path, INVALID), path)


def as_manifest(data: object, path: Path) -> Manifest:
    require_schema(data, Manifest, str(path))
    if isinstance(data, dict):
        data = {key: value for key, value in data.items() if key != "$schema"}  # Editors use it.
    return fitted(data, Manifest, path, INVALID)
