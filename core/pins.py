"""Notices when a script that a run depends on is edited, so that trials of two designs are never mixed."""

import functools
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from evx.core.plan import Pin, Plan, rooted
from evx.core.store import sha256_of


def pin(argv: Iterable[str], root: Path, role: Literal["agent", "check"], *, cwd_is_root: bool) -> list[Pin]:
    """Pin the files under the root that an argv names. An empty one holds no behaviour, and may be a log."""
    pins = []
    for word in dict.fromkeys(rooted(list(argv), str(root))):
        path = Path(os.path.normpath(root / word if cwd_is_root else word))
        if path.is_relative_to(root) and os.path.isfile(path) and path.stat().st_size:
            pins.append(Pin(path=str(path.relative_to(root)), sha256=sha256_of(path), role=role))
    return pins


def edited(plan: Plan, role: str) -> list[str]:
    """The pinned files of this role that are gone or changed."""
    paths = {os.path.join(plan.root, pin.path): pin.sha256 for pin in plan.pins if pin.role == role}
    return [path for path, sha256 in paths.items() if _current(path) != sha256]


def _current(path: str) -> str | None:
    try:
        info = os.stat(path)
        return _hashed(path, (info.st_ino, info.st_size, info.st_mtime_ns, info.st_ctime_ns))
    except OSError:
        return None


@functools.lru_cache(256)
def _hashed(path: str, stamp: object) -> str:
    return sha256_of(Path(path))
