"""A verifier runs outside the sandbox. A link to the answer key is dead inside, and would come alive for it."""

import os
import stat
from collections.abc import Callable
from pathlib import Path

from evx.core import trees
from evx.core.text import clip
from evx.core.trace import Event


def _system_file(path: Path) -> bool:
    return path.parent in (Path("/usr/bin"), Path("/bin"), Path("/usr/local/bin"))


def disarm(workspace: Path, visible: Callable[[Path], bool] = _system_file) -> tuple[Event, ...]:
    """Remove links that lead out of the workspace, except to files that the agent could read anyway, such as python."""
    if workspace.is_symlink() or not workspace.is_dir():
        return ()
    links = []
    _open_up(workspace, workspace.stat())
    for path, info in trees.walk(workspace):
        if stat.S_ISDIR(info.st_mode):
            _open_up(workspace / path, info)
        elif stat.S_ISLNK(info.st_mode):
            links.append(workspace / path)
    armed = {link: os.readlink(link) for link in links if not _harmless(link, workspace, visible)}
    for link in armed:
        link.unlink()
    said = (f"Removed the link {link.relative_to(workspace)} to {target}." for link, target in armed.items())
    return tuple(Event(kind="notice", text=clip(text), source="observed") for text in said)


def _open_up(folder: Path, info: os.stat_result) -> None:
    """A folder that cannot be listed can still be passed through."""
    if info.st_mode & 0o700 != 0o700:
        folder.chmod(info.st_mode | 0o700)


def _harmless(link: Path, workspace: Path, visible: Callable[[Path], bool]) -> bool:
    if {"proc", "dev"} & set(Path(os.readlink(link)).parts) and _leaves(link, workspace):
        return False  # These lead somewhere else for each process that follows them.
    real = Path(os.path.realpath(link))
    return real.is_relative_to(workspace) or (real.is_file() and visible(real))


def _leaves(link: Path, workspace: Path) -> bool:
    return not Path(os.path.normpath(link.parent / os.readlink(link))).is_relative_to(workspace)
