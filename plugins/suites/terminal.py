"""Keeps what a suite's own code prints out of a command's output."""

import contextlib
import os
import sys
from collections.abc import Iterator
from typing import TextIO


@contextlib.contextmanager
def stdout_aside() -> Iterator[TextIO]:
    """Whatever is printed goes to stderr, a subprocess's output too. Yields the real stdout."""
    sys.stdout.flush()
    with open(os.dup(1), "w", encoding=sys.stdout.encoding, errors="backslashreplace") as real:
        os.dup2(2, 1)
        try:
            yield real
        finally:
            with contextlib.suppress(OSError):
                sys.stdout.flush()
            os.dup2(real.fileno(), 1)
