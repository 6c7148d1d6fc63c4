"""What can run here. Nothing is spent, no host is contacted, and no credential is shown."""

import functools
import os
import platform
import secrets
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

import attrs

from evx.core import __version__, registry
from evx.core.errors import EvxError, describe
from evx.core.plan import Arm
from evx.core.process import Command, Runner
from evx.core.record import free_bytes
from evx.core.scratch import scratch
from evx.core.trial import Ending
from evx.plugins.diagnostics.inventory import inventory

Status = Literal["ok", "unavailable", "broken"]


@attrs.frozen(kw_only=True)
class Health:
    name: str
    status: Status  # Only `broken` is a fault: nobody needs every agent.
    detail: str
    fix: str | None = None


def examine() -> list[Health]:
    plugins = inventory()
    probes: list[tuple[str, Status, Callable[[], str]]] = [("evx", "broken", _kernel)]
    for kind, probe in (("harness", _harness), ("sandbox", _sandbox)):
        working = [plugin.name for plugin in plugins if plugin.kind == kind and not plugin.problem]
        probes += [(f"{kind} {name}", "unavailable", functools.partial(probe, name)) for name in working]
    with ThreadPoolExecutor() as pool:
        found = list(pool.map(lambda probe: _probed(*probe), probes))
    return found + [Health(name=f"{p.kind} {p.name}", status="broken", detail=p.problem) for p in plugins if p.problem]


def _probed(name: str, on_error: Status, probe: Callable[[], str]) -> Health:
    try:
        return Health(name=name, status="ok", detail=probe() or "ready")
    except EvxError as error:
        return Health(name=name, status=on_error, detail=error.message, fix=error.next_step)
    except Exception as error:  # One plugin's crash must not hide the others' state.
        return Health(name=name, status="broken", detail=describe(error))


def _kernel() -> str:
    if os.name != "posix":
        raise EvxError("platform_unsupported", "Agents cannot run on native Windows.", fix="Use WSL.")
    with scratch(secrets.token_hex(6)) as folder:
        exit = Runner(folder=folder).run(Command(argv=(sys.executable, "-I", "-S", "-c", ""), cwd=str(folder)), 60)
        if exit.ending is not Ending.FINISHED:
            raise EvxError("runner_broken", f"A test command {exit.explained()}")
        room = f"{free_bytes(folder) / 2**30:,.1f} GiB free in {folder.parent}"
    return f"{__version__} on Python {platform.python_version()}, {platform.system()}; {room}"


def _harness(name: str) -> str:
    harness, arm = registry.get("harness", name), Arm(id="", harness=name)
    version = str(harness.check(arm, os.getcwd()))
    try:
        harness.validate(arm)
    except ValueError:  # Its credential depends on what a manifest says.
        return version
    try:
        provider = harness.provider(arm)
    except EvxError as error:
        raise EvxError(error.code, f"{version}; {error.message}", fix=error.fix) from None
    return version + ("; signed in" if provider.login else f"; key in {provider.key_env}" if provider.key_env else "")


def _sandbox(name: str) -> str:
    return str(registry.get("sandbox", name).check(Arm(id="", harness="command", sandbox=name), os.getcwd()))
