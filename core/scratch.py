"""The temporary folder of a run, in which each trial gets one of its own."""

import contextlib
import os
import secrets
import shutil
import subprocess
import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path

from evx.core.errors import EvxError
from evx.core.process import kill_strays


@contextlib.contextmanager
def scratch(run_id: str, inherited: Collection[str] = ()) -> Iterator[Path]:
    """`inherited` names what an agent would pick up from folders above its workspace. None of it will be there."""
    folder = Path(tempfile.mkdtemp(prefix=f"evx-{run_id}-", dir=_clean_parent(inherited)))
    try:
        with locked(folder):
            yield folder
    finally:
        remove(folder)


@contextlib.contextmanager
def trial_folder(parent: Path) -> Iterator[Path]:
    """Its name is random, so a path tells neither agent nor verifier which arm this is."""
    folder = parent / secrets.token_hex(5)
    folder.mkdir()
    try:
        yield folder
    finally:
        remove(folder)


def clear_remnants(run_id: str, since: float) -> None:
    """Remove the processes and files that a killed run left."""
    for parent in _parents():
        for folder in parent.glob(f"evx-{run_id}-*"):
            with contextlib.suppress(OSError), locked(folder):  # A copy of this run may be using it.
                kill_strays(folder, since)
                remove(folder)


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold a folder until the block or the process ends. Raises BlockingIOError when another holds it."""
    import fcntl  # Windows lacks it, and may still read records.

    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)


def remove(path: Path) -> None:
    """Delete what an agent left, without following links."""
    try:
        shutil.rmtree(path)
    except (OSError, RecursionError):  # Folders without permissions, or nested deeper than Python recurses.
        if not path.is_symlink():
            subprocess.run(["chmod", "-R", "u+rwx", path], capture_output=True, env={"PATH": os.defpath})
        subprocess.run(["rm", "-rf", path], capture_output=True, env={"PATH": os.defpath})


def _parents() -> list[Path]:
    return list(dict.fromkeys(Path(parent).resolve() for parent in (tempfile.gettempdir(), "/tmp", "/var/tmp")))


def _clean_parent(inherited: Collection[str]) -> Path:
    found = []
    for parent in _parents():
        above = [folder / name for folder in (parent, *parent.parents) for name in inherited]
        leaks = [path for path in above if os.path.lexists(path)]
        if not leaks and os.access(parent, os.W_OK):
            return parent
        found += leaks
    message = f"The agent would load {', '.join(map(str, dict.fromkeys(found)))} from above its workspace."
    raise EvxError("scratch_not_clean", message, fix="Set TMPDIR to a folder with no such file above it.")
