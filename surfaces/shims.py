"""Small scripts that stand in front of a product's programs."""

import os
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from evx.core.errors import EvxError
from evx.core.process import locate
from evx.core.surface import LOG, PROGRAMS, Access

WITHHELD = "is not available in this trial"


def find(program: str, access: Access) -> str:
    """The full path of a program that is on PATH or beside the pack."""
    if not (path := locate(program, str(access.root), os.environ)):
        install = access.options.get("install")
        fix = f"Install it: {install}" if install else "Install it, and put it on PATH."
        raise EvxError("surface_missing", f"{program} is not installed.", fix=fix)
    return os.path.abspath(path)


def beside(words: Sequence[str], access: Access) -> list[str]:
    """Arguments, with a file beside the pack given by its full path, since the program starts elsewhere."""
    return [os.path.normpath(access.root / word) if os.path.isfile(access.root / word) else word for word in words]


def bare_env(home: Path | str) -> dict[str, str]:
    kept = ("PATH", "LANG", "SSL_CERT_FILE", "HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY")
    return {"HOME": str(home), **{name: os.environ[name] for name in kept if name in os.environ}}


def logging_shim(path: Path, surface: str, argv: Sequence[str], env: Mapping[str, str], folder: Path) -> None:
    """Runs the program with variables that the agent's shell lacks, and logs how each run ended."""
    exports = "".join(f"export {name}={shlex.quote(value)}\n" for name, value in env.items())
    line = f"printf '{surface}\\t%s\\t%s\\n' $status \"$(printf '%s' \"$*\" | command -p tr '\\n\\t' '  ')\""
    log = shlex.quote(str(folder / "workspace" / LOG))
    _write(path, f'{exports}{shlex.join(argv)} "$@"\nstatus=$?\n{line} 2>/dev/null >>{log}\nexit $status\n')


def alias(path: Path, program: str) -> None:
    """Not a link, through which Python would miss its virtual environment."""
    _write(path, f'exec {shlex.quote(program)} "$@"\n')


def withhold(program: str, folder: Path) -> None:
    name = os.path.basename(program)
    _write(folder / PROGRAMS / name, f"echo {shlex.quote(f'{name} {WITHHELD}.')} >&2\nexit 127\n")


def _write(path: Path, script: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}")
    path.chmod(0o700)
