"""The manifest: an experiment as its author declares it."""

from pathlib import Path
from typing import Annotated, Any, Literal

import attrs

from evx.core.codec import Pattern, Range
from evx.core.kit.files import fitted, read_data
from evx.core.record import require_schema

INVALID = "manifest_invalid"

Text = Annotated[str, Range(1), Pattern(r"[^\x00\ud800-\udfff]*", "text without NUL or half a surrogate pair")]
Word = Annotated[str, Pattern(r"[^\x00\ud800-\udfff]*", "text without NUL or half a surrogate pair")]
Argv = Annotated[tuple[Word, ...], Range(1)]
Variable = Annotated[str, Pattern(r"[A-Za-z_][A-Za-z0-9_]*", "the name of a variable, without its value")]
Url = Annotated[str, Pattern(r"https?://[^\s/@?#]+(/[^\s?#]*)?", "an http or https URL without password or query")]
Seconds = Annotated[float, Range(0.001, 604_800)]


@attrs.frozen(kw_only=True)
class TaskSpec:
    prompt: Annotated[str, Range(1)]
    workspace: Text | None = None


@attrs.frozen(kw_only=True)
class Variant:
    overlay: Text | None = None


@attrs.frozen(kw_only=True)
class Variants:
    baseline: Variant
    candidate: Variant


@attrs.frozen(kw_only=True)
class Agent:
    harness: Text
    argv: Argv | None = None
    env: tuple[Variable, ...] = ()
    model: Text | None = None
    effort: Text | None = None
    base_url: Url | None = None
    api_key_env: Variable | None = None
    write: bool = False
    scripted: bool = False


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
    argv: Argv
    controls: Controls = Controls()
    timeout_seconds: Seconds | None = None


@attrs.frozen(kw_only=True)
class LimitsSpec:
    timeout_seconds: Seconds = 600
    concurrency: Annotated[int, Range(1, 512)] = 2
    retries: Annotated[int, Range(0, 10)] = 0
    output_megabytes: Annotated[int, Range(1, 1024)] = 64


@attrs.frozen(kw_only=True)
class Manifest:
    schema: Literal["evx.experiment/v1"]
    name: Text
    hypothesis: Text
    task: TaskSpec
    variants: Variants
    agent: Agent
    verifier: VerifierSpec
    repetitions: Annotated[int, Range(2, 10_000)]
    seed: int
    design: Literal["fixed"] = "fixed"
    limits: LimitsSpec = LimitsSpec()
    execution: dict[str, Any] = attrs.Factory(dict)  # `kind` names a sandbox, and the other keys are its own.


def read_manifest(path: Path) -> Manifest:
    return as_manifest(read_data(path, INVALID), path)


def as_manifest(data: object, path: Path) -> Manifest:
    require_schema(data, Manifest, str(path))
    if isinstance(data, dict):
        data = {key: value for key, value in data.items() if key != "$schema"}  # Editors use it.
    return fitted(data, Manifest, path, INVALID)
