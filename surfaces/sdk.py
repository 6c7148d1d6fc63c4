"""The product's client library."""

import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from evx.core.errors import EvxError
from evx.core.hookspecs import hookimpl
from evx.core.process import Command, Runner
from evx.core.surface import LOG, PROGRAMS, Access, Conduct, Equipment, Offer, Surface, Use
from evx.core.trial import Ending
from evx.surfaces import shims

# Python runs it at start-up. It shows the library's use even in a script that the trace does not.
_WITNESS = """\
import atexit, sys

@atexit.register
def _log():
    if {module!r} in sys.modules:
        with open({log!r}, "a") as log:
            log.write("sdk\\t%d\\t\\n" % hasattr(sys, "last_value"))
"""
_LOOKS_AROUND = re.compile(r"\b(help|dir)\(|\binspect\b|__(file|version|doc)__|Object\.(keys|getOwnPropertyNames)")
_ACTS = re.compile(r"(?i)\.\w*(create|add|update|edit|set|delete|remove|commit|save|post|put|patch|launch)\w*\(")


class SdkSurface:
    needs_mcp = False

    def probe(self, access: Access) -> Offer:
        if _is_python(access.options):
            argv = (
                _python(access),
                "-c",
                "import importlib, sys; importlib.import_module(sys.argv[1])",
                _module(access.options),
            )
            with tempfile.TemporaryDirectory(prefix="evx-probe-") as folder:
                exit = Runner(folder=Path(folder)).run(Command(argv=argv, cwd=folder, env=shims.bare_env(folder)), 120)
            if exit.ending is not Ending.FINISHED:
                raise _missing(access, f"{argv[0]} cannot import {argv[-1]}")
        elif _is_node(access.options):
            _node_modules(access)
        return Offer()

    def instructions(self, options: Mapping[str, Any], signed_in: bool) -> str:
        language = options.get("language", "node")
        runtime = os.path.basename(options.get("runtime") or ("python3" if _is_python(options) else language))
        ready = signed_in and (_is_python(options) or _is_node(options))
        state = (
            f"It is installed for `{runtime}`. "
            if ready
            else f"To install it: {options['install']}. "
            if "install" in options
            else ""
        )
        return (
            f"Do everything through the {language} library `{options['package']}`, imported as `{_module(options)}`. "
            f"{state}Do not call the HTTP API yourself, and use no CLI or MCP server of the product."
        )

    def provision(self, access: Access, folder: Path, runner: Runner) -> Equipment:
        if _is_python(access.options):
            python, site = _python(access), folder / "home/.evx/python"
            site.mkdir(parents=True)
            witness = _WITNESS.format(module=_module(access.options), log=str(folder / "workspace" / LOG))
            (site / "sitecustomize.py").write_text(witness)
            for name in {"python", "python3", os.path.basename(python)}:
                shims.alias(folder / PROGRAMS / name, python)
            return Equipment(env={**access.env, "PYTHONPATH": str(site)}, programs=(python,))
        if _is_node(access.options):
            modules = _node_modules(access)
            (folder / "workspace/node_modules").symlink_to(modules)  # `import` does not look in NODE_PATH.
            node = shims.find(access.options.get("runtime") or "node", access)
            return Equipment(env={**access.env, "NODE_PATH": str(modules)}, programs=(node,), paths=(str(modules),))
        runtime = access.options.get("runtime")
        return Equipment(env=access.env, programs=(shims.find(runtime, access),) if runtime else ())

    def withhold(self, options: Mapping[str, Any], folder: Path) -> None:
        """A sandbox shows only what a trial is given."""

    def uses(self, conduct: Conduct, options: Mapping[str, Any]) -> Iterator[Use]:
        module = re.escape(_module(options))
        imports = re.compile(
            rf"""\b(import +([\w.]+ *, *)*|from +){module}\b(?!-)"""
            rf"""|(require|import|from|import_module|__import__)[ (]*["']{module}["'/]"""
        )
        frame = re.compile(rf"""/{module}/[^"\n]*", line \d+, in (\w+)|at (?:async )?([\w.]+) \([^)\n]*/{module}/""")
        found = [action for action in conduct.actions if action.code and imports.search(action.code)]
        for action in found:
            code, output = action.code or "", action.event.output or ""
            if not re.search(rf"(No module named|Cannot find (module|package)) '{module}'", output):
                raised, acts = frame.search(output), [each[0] for each in _ACTS.finditer(code)]
                call = (raised[1] or raised[2]) if raised else acts[-1].strip(".(") if acts else ""
                explores = not acts and bool(_LOOKS_AROUND.search(code))
                operation = f"{_module(options)} {call}".strip()
                yield Use(
                    operation=operation,
                    writes=not explores,
                    explores=explores,
                    failed=action.event.failed,
                    event=action.event,
                )
        for _, status, _ in [line for line in conduct.log if line[0] == "sdk"][len(found) :]:
            yield Use(operation=_module(options), writes=True, failed=status != "0")


def _is_python(options: Mapping[str, Any]) -> bool:
    return str(options.get("language", "")).lower() == "python"


def _is_node(options: Mapping[str, Any]) -> bool:
    return options.get("language", "node").lower() in ("node", "javascript", "typescript")


def _module(options: Mapping[str, Any]) -> str:
    return str(
        options.get("module") or (options["package"].replace("-", "_") if _is_python(options) else options["package"])
    )


def _python(access: Access) -> str:
    return shims.find(access.options.get("runtime") or "python3", access)


def _node_modules(access: Access) -> Path:
    for folder in (access.root, *access.root.parents, Path.cwd(), *Path.cwd().parents):
        if (folder / "node_modules" / _module(access.options)).is_dir():
            return folder / "node_modules"
    raise _missing(
        access, f"{access.options['package']} is in no node_modules at or above the pack or the working folder"
    )


def _missing(access: Access, cause: str) -> EvxError:
    return EvxError(
        "surface_missing", f"{cause}.", fix=f"Install it: {access.options.get('install') or access.options['package']}"
    )


@hookimpl
def evx_surface() -> Surface:
    return SdkSurface()
