"""Whether a declaration and a result can be believed, by the code that validates them on a user's machine."""

import collections
import contextlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

import attrs

from evx.core.codec import STORED
from evx.core.documents import require_schema
from evx.core.errors import EvxError
from evx.core.kit.files import fitted, invalid
from evx.core.kit.redaction import OMITTED
from evx.core.text import clip
from evx.core.trial import Status
from evx.plugins.experiments import validation
from evx.plugins.experiments.analysis import analyse
from evx.plugins.experiments.manifest import as_manifest
from evx.plugins.packs import scoring
from evx.plugins.suites.result import Result as SuiteResult

T = TypeVar("T")
EXPERIMENT = "experiment"
_MASK = re.compile(rf"\[REDACTED:[\w.-]+\]|{re.escape(OMITTED)}")
_RESULT = Path("result")
_OWN_SCHEMAS = ("evx.result/", "evx.pack-result/", "evx.suite-result/")


@attrs.frozen(kw_only=True)
class Assessment:
    outcome: str | None = None
    scripted: bool | None = None
    comparison: dict[str, Any] | None = None
    files: list[dict[str, Any]] | None = None  # Those that the result itself names: trial, name, sha256, bytes.


def typed(data: object, kind: type[T], name: str, code: str) -> T:
    require_schema(data, kind, f"The {name}")
    return fitted(data, kind, Path(name), code, STORED)


def declared(kind: str, manifest: dict[str, Any]) -> dict[str, Any]:
    """The manifest with its defaults filled in."""
    if kind == EXPERIMENT:
        manifest = STORED.plain(as_manifest(manifest, Path("manifest")))
    if not isinstance(manifest.get("name"), str):
        raise invalid(Path("manifest"), "manifest_invalid", ["name must be text"])
    return manifest


def assess(kind: str, manifest: dict[str, Any], data: dict[str, Any]) -> Assessment:
    if kind == EXPERIMENT:
        return _experiment(manifest, data)
    if kind == "pack":
        return _pack(typed(data, scoring.Result, "result", validation.INVALID))
    if kind == "suite":
        suite = typed(data, SuiteResult, "result", validation.INVALID)
        _counts(suite)
        return Assessment(scripted=suite.scripted)
    if not isinstance(data.get("schema"), str) or data["schema"].startswith(_OWN_SCHEMAS):
        raise invalid(_RESULT, validation.INVALID, [f"schema must name the format of a {kind} result"])
    return Assessment(scripted=data["scripted"] if isinstance(data.get("scripted"), bool) else None)


def _experiment(manifest: dict[str, Any], data: dict[str, Any]) -> Assessment:
    with arithmetic():
        result = validation.as_result(data, _RESULT)
        comparison = analyse(result.trials, [task.id for task in result.tasks], result.manifest).comparison
    if place := next(_differences(manifest, STORED.plain(result.manifest), "manifest"), None):
        message = f"The result was run with another {clip(place, 200)} than the declared one."
        raise EvxError("manifest_mismatch", message, fix="Save it as a new experiment.")
    tries = [*result.controls, *(each for row in result.trials for each in (*row.earlier_tries, row))]
    return Assessment(
        outcome=comparison.status,
        scripted=result.scripted or result.manifest.scripted,
        comparison=STORED.plain(comparison),
        files=[
            {"trial": each.id, "name": file.name, "sha256": file.sha256, "bytes": file.bytes}
            for each in tries
            for file in each.artifacts
        ],
    )


def _counts(result: scoring.Result | SuiteResult) -> collections.Counter[Status]:
    counts = collections.Counter(row.verdict for row in result.trials)
    if result.counts != {str(status): counts[status] for status in Status}:
        raise invalid(_RESULT, validation.INVALID, ["counts do not follow from the trials."])
    return counts


def _pack(result: scoring.Result) -> Assessment:
    with arithmetic():
        gate = scoring.gate(_counts(result), result.gate.min_pass_rate, result.blocked)
    if gate.passed != result.gate.passed:
        raise invalid(_RESULT, validation.INVALID, ["gate does not follow from the trials."])
    scripted = result.scripted or any(row.scripted for row in result.trials)
    return Assessment(outcome="passed" if gate.passed else "failed", scripted=scripted)


@contextlib.contextmanager
def arithmetic() -> Iterator[None]:
    """JSON has no largest number, and a verifier's metrics may hold any, so only a figure that is used is refused."""
    try:
        yield
    except (ArithmeticError, ValueError):
        raise EvxError(validation.INVALID, "The result holds a figure that is too large to compute with.") from None


def _differences(declared: Any, run: Any, place: str) -> Iterator[str]:
    """A run may learn of secrets that were not known when it was declared, so texts are compared up to their masks."""
    if isinstance(declared, dict) and isinstance(run, dict):
        for key in {**declared, **run}:
            yield from _differences(declared.get(key), run.get(key), f"{place}.{key}")
    elif isinstance(declared, list) and isinstance(run, list) and len(declared) == len(run):
        for index, pair in enumerate(zip(declared, run, strict=True)):
            yield from _differences(pair[0], pair[1], f"{place}[{index}]")
    elif declared != run and not (_masks(run, declared) or _masks(declared, run)):
        yield place


def _masks(masked: Any, whole: Any) -> bool:
    """Whether `whole` could be what was there before the masks."""
    if not isinstance(masked, str) or not isinstance(whole, str) or len(parts := _MASK.split(masked)) < 2:
        return False
    at, end = len(parts[0]), len(whole) - len(parts[-1])
    for part in parts[1:-1]:
        if (at := whole.find(part, at, end)) < 0:
            return False
        at += len(part)
    return at <= end and whole.startswith(parts[0]) and whole.endswith(parts[-1])
