"""A command of the user's that evx starts in an empty folder."""

import os
from collections.abc import Sequence

from evx.core.errors import EvxError
from evx.core.process import locate


def located(argv: Sequence[str], folder: str = ".") -> tuple[str, ...]:
    """With the program, and each file of `folder` that it names, given by its whole path."""
    if not argv or not (program := locate(argv[0], os.path.abspath(folder), os.environ)):
        message = f'"{"".join(argv[:1])}" is not a program that can be run.'
        raise EvxError("program_missing", message, fix="Install it, or put it on PATH.")
    paths = (os.path.abspath(os.path.join(folder, word)) for word in argv[1:])
    words = (path if os.path.isfile(path) else word for word, path in zip(argv[1:], paths, strict=True))
    return os.path.abspath(program), *words
