"""Which plugins are installed. stevedore finds them, and its answer is kept until a package changes.

Loading stevedore and reading every package's metadata is half of what `evx --help` would otherwise take. Its own cache
saves little of that, and can miss a package that was just installed.
"""

from __future__ import annotations

import contextlib
import functools
import marshal
import os
import sys
from collections.abc import Iterable
from typing import Any, NamedTuple

# Beside the bytecode, so that whoever cannot change the code cannot change this either.
_KEPT = os.path.join(os.path.dirname(__file__), "__pycache__", f"plugins.{sys.implementation.cache_tag}")


class Offer(NamedTuple):
    kind: str
    name: str
    target: str  # `module`, or `module:attribute`.
    package: str  # With its version.


@functools.cache
def offers(kinds: tuple[str, ...]) -> list[Offer]:
    state = kinds, _stamps()
    with contextlib.suppress(OSError, ValueError, EOFError, TypeError), open(_KEPT, "rb") as file:
        kept_state, kept = marshal.loads(file.read())
        if kept_state == state:
            return [Offer(*each) for each in kept]
    found = list(_find(kinds))
    with contextlib.suppress(OSError):  # An install that is read-only only starts more slowly.
        os.makedirs(os.path.dirname(_KEPT), exist_ok=True)
        with open(draft := f"{_KEPT}.{os.urandom(4).hex()}", "xb") as copy:
            marshal.dump((state, [tuple(each) for each in found]), copy)
        os.replace(draft, _KEPT)
    return found


def _stamps() -> list[tuple[str, int, int, int]]:
    """Of every file that can declare an entry point, in the order in which they are searched."""
    files, stamps = [], []
    for place in sys.path:
        try:
            names = sorted(name for name in os.listdir(place or ".") if name.lower().endswith("-info"))
            files += [os.path.join(place, name, "entry_points.txt") for name in names]
        except OSError:
            files.append(place)  # An archive.
    for path in files:
        with contextlib.suppress(OSError):
            info = os.stat(path)
            stamps.append((path, info.st_ino, info.st_size, info.st_ctime_ns))
    return stamps


def _find(kinds: Iterable[str]) -> Iterable[Offer]:
    import importlib.metadata

    import stevedore

    installed = importlib.metadata.entry_points()

    class Finder(stevedore.NamedExtensionManager[Any]):
        def list_entry_points(self) -> list[importlib.metadata.EntryPoint]:
            return list(installed.select(group=self.namespace))

    package = functools.cache(lambda dist: f"{dist.name} {dist.version}")
    for kind in kinds:
        for entry in Finder(f"evx.{kind}", names=[]).list_entry_points():
            yield Offer(kind, entry.name, entry.value, package(entry.dist) if entry.dist else entry.value)
