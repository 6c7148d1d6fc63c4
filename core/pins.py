"""Notices when a script that a run depends on is edited, so that trials of two designs are never mixed."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from evx.core.plan import Pin, Plan, rooted
from evx.core.store import sha256_of

_hashes: dict[str, tuple[object, str]] = {}  # By path, with the stamp that the file had.


def pin(argvs: Iterable[Iterable[str]], root: Path, role: Literal["agent", "check"]) -> list[Pin]:
    """Pin the files that commands name, but for installed programs, logs, and empty files, which may become logs."""
    paths: dict[Path, None] = {}
    for argv in argvs:
        for index, word in enumerate(rooted(list(argv), str(root))):
            path = Path(os.path.normpath(root / word if role == "check" else word))  # A check starts in the root.
            installed = index == 0 and os.path.isabs(word) and not word.startswith(f"{root}/")
            if path.is_absolute() and not installed and path.suffix != ".log" and os.path.isfile(path):
                paths[path] = None
    return [Pin(path=os.path.relpath(p, root), sha256=sha256_of(p), role=role) for p in paths if p.stat().st_size]


def edited(plan: Plan, role: str) -> list[str]:
    """The pinned files of this role that are gone or changed."""
    paths = {os.path.join(plan.root, pin.path): pin.sha256 for pin in plan.pins if pin.role == role}
    return [path for path, sha256 in paths.items() if _current(path) != sha256]


def _current(path: str) -> str | None:
    try:
        info = os.stat(path)
        stamp = info.st_ino, info.st_size, info.st_mtime_ns, info.st_ctime_ns
        if path not in _hashes or _hashes[path][0] != stamp:
            _hashes[path] = stamp, sha256_of(Path(path))
    except OSError:
        return None
    return _hashes[path][1]
