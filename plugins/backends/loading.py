"""A model in this process."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

from evx.core.errors import EvxError, describe
from evx.core.text import one_line

T = TypeVar("T")


class Once(Generic[T]):
    """Loaded on first use, and used by one thread at a time. A failure to load is not tried again for every row."""

    def __init__(self, name: str, load: Callable[[], T]) -> None:
        self._name, self._load, self._lock = name, load, threading.Lock()
        self._loaded: list[T] = []
        self._problem = ""

    @contextlib.contextmanager
    def held(self) -> Iterator[T]:
        with self._lock:
            if not self._loaded and not self._problem:
                try:
                    self._loaded.append(self._load())
                except Exception as error:  # The hub, the disk and the runtime each have their own.
                    self._problem = one_line(describe(error), 300)
            if self._problem:
                message = f"The model {self._name} does not load: {self._problem}"
                raise EvxError("model_missing", message, fix="Check its name and the network, or name a folder.")
            yield self._loaded[0]
