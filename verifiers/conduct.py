"""What a trial did on each of a pack's surfaces."""

import contextlib
import os
from collections.abc import Mapping
from typing import Any

from evx.core import registry
from evx.core.judging import Subject
from evx.core.kit.claims import report
from evx.core.kit.shell import actions
from evx.core.surface import LOG, Conduct, Use
from evx.core.trace import Event

_MAX_LOG_CHARACTERS = 1 << 20


def conduct_of(subject: Subject, options: Mapping[str, Any]) -> Conduct:
    """Commands that a sandbox observed include those of the product's own programs, so the agent's own come first."""
    events = subject.trace.events
    if any(event.source == "agent" and event.tool for event in events):
        events = tuple(event for event in events if event.source == "agent")
    if not observed(subject):
        events = (*events, *(Event(kind="command", text=str(step.get("action"))) for step in self_reported(subject)))
    return Conduct(
        events=events,
        actions=actions(events, subject.site.workspace if subject.site else None),
        log=_log(subject),
        product=options["product"],
        base_url=subject.facts.get("baseUrl", ""),
        variables=tuple(options["variables"]),
        graphql=options["graphql"],
    )


def uses_of(conduct: Conduct, options: Mapping[str, Any]) -> dict[str, list[Use]]:
    return {name: list(registry.get("surface", name).uses(conduct, way)) for name, way in options["surfaces"].items()}


def observed(subject: Subject) -> bool:
    """Whether the trace would show a call that the agent made."""
    return bool(subject.facts.get("traced")) or any(event.kind in ("command", "mcp") for event in subject.trace.events)


def self_reported(subject: Subject) -> list[dict[str, Any]]:
    steps = report(subject.trace.answer).get("trace")
    return [step for step in steps[:10_000] if isinstance(step, dict)] if isinstance(steps, list) else []


def _log(subject: Subject) -> tuple[tuple[str, str, str], ...]:
    with contextlib.suppress(OSError):
        if subject.site and os.path.isfile(path := subject.site.workspace / LOG) and not path.is_symlink():
            with path.open(errors="replace") as file:
                lines = [line.split("\t", 2) for line in file.read(_MAX_LOG_CHARACTERS).split("\n")]
            return tuple((line[0], line[1], line[2]) for line in lines if len(line) == 3)
    return ()
