"""One hook for each kind of plugin. An entry point in the group `evx.<kind>` names a module that implements it.

Each hook runs once, when its plugin is first asked for, and must not start a process. `name` is the entry point's
name, so one module can serve several. An implementation may leave the argument out.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import pluggy

if TYPE_CHECKING:
    from pathlib import Path

    from evx.core.asking.protocol import Opener
    from evx.core.execution import Listener
    from evx.core.judging import Verifier
    from evx.core.protocols import Harness, Job, Sandbox
    from evx.core.redaction import Redactor
    from evx.core.surface import Surface
    from evx.core.workers import Executor

hookspec = pluggy.HookspecMarker("evx")
hookimpl = pluggy.HookimplMarker("evx")


class Subcommand(NamedTuple):
    """What follows `evx`. `run` takes the remaining arguments and returns the exit status."""

    summary: str
    run: Callable[[list[str]], int]


@hookspec(firstresult=True)
def evx_command(name: str) -> Subcommand | None:
    """A subcommand. `evx --help` loads them all, so import what `run` needs inside it."""


@hookspec(firstresult=True)
def evx_harness(name: str) -> Harness | None:
    """A coding agent: how to start it and how to read what it prints."""


@hookspec(firstresult=True)
def evx_sandbox(name: str) -> Sandbox | None:
    """A place for an agent to run in."""


@hookspec(firstresult=True)
def evx_surface(name: str) -> Surface | None:
    """A way in to a product."""


@hookspec(firstresult=True)
def evx_verifier(name: str) -> Verifier | None:
    """A kind of check."""


@hookspec(firstresult=True)
def evx_backend(name: str) -> Opener | None:
    """Opens, from a spec that starts with `name`, a model that answers the questions that verifiers declare."""


@hookspec(firstresult=True)
def evx_redactor(name: str) -> Redactor | None:
    """A finder of secrets. Every installed one takes part."""


@hookspec(firstresult=True)
def evx_executor(name: str) -> Executor | None:
    """The workers that carry out trials."""


@hookspec(firstresult=True)
def evx_job(name: str) -> Job | None:
    """A kind of run, so that `evx resume` and `evx regrade` can conclude it."""


@hookspec(firstresult=True)
def evx_listener(name: str) -> Listener | None:
    """Told of each step of every run. Every installed one takes part."""


@hookspec(firstresult=True)
def evx_target(name: str) -> Path | None:
    """The file of a TargetPack that ships in a package."""
