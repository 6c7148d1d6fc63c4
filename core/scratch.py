"""The temporary folder of a run, in which each trial gets one of its own."""

import contextlib
import os
import re
import secrets
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Collection, Iterator
from pathlib import Path

from evx.core.errors import EvxError
from evx.core.process import kill_strays

_reclaiming = threading.Lock()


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
def trial_folder(parent: Path, former: str | None = None) -> Iterator[Path]:
    """Its name is random, so a path tells neither agent nor verifier which arm this is.

    A trial that is judged again gets its `former` path back, on any machine that has the same temporary folder.
    """
    with contextlib.ExitStack() as stack:
        if not (folder := former and _reclaimed(Path(former), stack)):
            (folder := parent / secrets.token_hex(5)).mkdir()
        try:
            yield folder
        finally:
            _remove_trial(folder)


def _remove_trial(folder: Path) -> None:
    """Its parts are often empty, and to walk one takes ten system calls, each of which hands over Python's lock."""
    for name in () if folder.is_symlink() else ("home", "tmp", "workspace"):
        with contextlib.suppress(OSError):
            os.rmdir(f"{folder}/{name}")
    try:
        os.rmdir(folder)
    except OSError:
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


def _reclaimed(folder: Path, stack: contextlib.ExitStack) -> Path | None:
    run = folder.parent
    if run.parent not in _parents() or not re.fullmatch(r"evx-\w+-\w+/[0-9a-f]{10}", f"{run.name}/{folder.name}"):
        return None
    with _reclaiming:
        run.mkdir(0o700, exist_ok=True)
        if run.is_symlink() or run.stat().st_uid != os.getuid():
            return None
        stack.callback(_remove_if_empty, run)
        folder.mkdir(exist_ok=True)
    try:
        stack.enter_context(locked(folder))
    except BlockingIOError:
        raise EvxError("run_busy", "Another evx is judging the same trial.", fix="Let it finish.") from None
    for remnant in folder.iterdir():  # Of a regrade that was killed.
        remove(remnant)
    return folder


def _remove_if_empty(folder: Path) -> None:
    with _reclaiming, contextlib.suppress(OSError):
        folder.rmdir()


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
