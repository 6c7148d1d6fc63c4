"""Where trials run: a folder, and whatever must stay open for longer than one command."""

import contextlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")


class Place(contextlib.AbstractContextManager["Place"]):
    """It lasts for one trial, or for all the trials of a lane. One thread uses it at a time."""

    def __init__(self, folder: Path, trials: int = 1) -> None:
        self.folder = folder
        self.trials = trials  # How many it may serve.
        self.held: dict[str, Any] = {}
        self._closers: dict[str, contextlib.ExitStack] = {}

    def hold(self, name: str, opener: Callable[[], contextlib.AbstractContextManager[T]]) -> T:
        """What is open under this name, opened now if nothing is."""
        if name not in self.held:
            closer = contextlib.ExitStack()
            self.held[name] = closer.enter_context(opener())
            self._closers[name] = closer
        found: T = self.held[name]
        return found

    def release(self, *, sparing: str | None = None) -> None:
        """Close what is held, the latest first, and all of it even after a failure."""
        with contextlib.ExitStack() as stack:
            for name in [name for name in self.held if name != sparing]:
                stack.callback(self.held.pop, name)
                stack.push(self._closers.pop(name))

    def __exit__(self, *error: object) -> None:
        self.release()
