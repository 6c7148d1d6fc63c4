"""From an agent's capture to telemetry events, which hold figures and fixed words and nothing else."""

import hashlib
import json
import re
import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import attrs

from evx.core import registry
from evx.core.capture import Capture
from evx.core.codec import camel
from evx.core.errors import EvxError, suggestion
from evx.core.kit import foreign
from evx.core.kit.files import named, read_bytes
from evx.core.kit.measurements import HookFormat, Items, Measurement
from evx.core.plan import Arm
from evx.core.process import Exit
from evx.core.text import decoded
from evx.core.trace import Trace
from evx.core.trial import Ending

MAX_BYTES = 64 << 20
_INVALID = "capture_invalid"
_MAX_FIGURE = 2**53
_FRACTIONAL = ("costUsd", "durationMs")


def events_in(file: str, format: str, run_id: uuid.UUID | None) -> list[dict[str, Any]]:
    harness, adapter = _adapter(format := format.strip().lower())
    if adapter.needs_run_id and not run_id:
        raise _no_run_id(f"{format} needs --run-id.")
    content = read_bytes(file, _INVALID, MAX_BYTES)
    try:
        found = adapter.read(_items(content), lambda items: _decode(harness, items))
        events = [_event(each, number, format, harness, run_id) for number, each in enumerate(found)]
    except _Unusable as error:
        raise EvxError(_INVALID, f"{named(file)}: {error}.", fix="Use the agent's output as it printed it.") from None
    except (TypeError, LookupError, AttributeError, ValueError, RecursionError):  # Their messages could quote it.
        message = f"{named(file)}: a field does not have the type that {format} gives it."
        raise EvxError(_INVALID, message, fix="Use the agent's output as it printed it.") from None
    if not events:
        raise EvxError(_INVALID, f"{named(file)} holds no {format} event.", fix="Check --format, and the file.")
    return events


class _Unusable(Exception):
    """Its message quotes nothing of the capture."""


def _adapter(format: str) -> tuple[str, HookFormat]:
    """A format's name starts with its harness's as a rule, so that one is loaded first."""
    known: list[str] = []
    for harness in sorted(registry.names("harness"), key=lambda name: not format.startswith(name)):
        formats = getattr(registry.get("harness", harness), "hook_formats", {})
        if format in formats:
            return harness, formats[format]
        known += formats
    raise EvxError("usage", f'"{format}" is not a format. {suggestion(format, known)}', fix=["evx", "hooks", "--help"])


def _items(content: bytes) -> Items:
    """One JSON value, or one on each line."""
    text = decoded(content, "replace")
    try:
        whole = foreign.loads(text)
    except ValueError:
        return list(_lines(re.split("\r\n?|\n", text)))
    return [each for each in (whole if isinstance(whole, list) else [whole]) if isinstance(each, dict)]


def _lines(lines: list[str]) -> Iterator[dict[str, Any]]:
    """Warnings between the lines, and a last one that was cut off, are passed over. Other damage would miscount."""
    for number, line in enumerate(lines, 1):
        if (line := line.lstrip("\ufeff \t")).startswith("{"):
            try:
                yield foreign.loads(line)
            except ValueError:
                if number == 1 or number < len(lines):
                    raise _Unusable(f"the JSON that starts on line {number:,} is not valid") from None


def _decode(harness: str, items: Items) -> Trace:
    silent = Capture(Path(tempfile.gettempdir()), 0)
    exit = Exit(ending=Ending.FINISHED, seconds=0, stdout=silent, stderr=silent)
    trace: Trace = registry.get("harness", harness).decode(map(json.dumps, items), exit, Arm(id="", harness=harness))
    return trace


def _event(found: Measurement, number: int, format: str, harness: str, run_id: uuid.UUID | None) -> dict[str, Any]:
    if not run_id and not found.session:
        raise _no_run_id("The capture does not name its session.")
    run_id = run_id or uuid.uuid5(uuid.NAMESPACE_URL, json.dumps([harness, found.session]))
    digest = hashlib.sha256(json.dumps([format, number, found.items], sort_keys=True).encode()).hexdigest()
    return {
        "schema": "evx.telemetry/v1",
        "id": str(uuid.uuid5(run_id, digest)),
        "runId": str(run_id),
        "source": format,
        "harness": harness,
        "event": found.event,
        "evidence": "provider-reported" if found.usage else "lifecycle",
        "outcome": "unknown",
        "metrics": _metrics(found),
        "coverage": [f"{figure}:{scope}" for figure, scope in found.coverage.items()],
    }


def _metrics(found: Measurement) -> dict[str, float | None]:
    if not found.usage:
        return {}
    calls = [event for event in found.trace.events if event.tool] if found.trace else None
    metrics = {camel(name): figure for name, figure in attrs.asdict(found.usage).items()} | {
        "durationMs": found.duration_ms,
        "turns": found.turns,
        "toolCalls": None if calls is None else len(calls),
        "failedToolCalls": None if calls is None else sum(call.failed for call in calls),
    }
    for name, figure in metrics.items():
        if figure is not None:
            whole = name not in _FRACTIONAL
            if type(figure) not in (int, float) or not 0 <= figure < _MAX_FIGURE or (whole and figure % 1):
                raise _Unusable(f"{name} is not {'a count' if whole else 'an amount'} of 0 or more")
            metrics[name] = int(figure) if whole else figure
    return metrics


def _no_run_id(message: str) -> EvxError:
    return EvxError("run_id_required", message, fix="Pass --run-id with a new UUID, and keep it for retries.")
