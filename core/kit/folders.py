"""Places that a command refuses to write its output to."""

import os
from collections.abc import Iterable
from pathlib import Path

from evx.core.errors import EvxError


def refuse_filled(folder: Path) -> None:
    if os.path.lexists(folder) and (not folder.is_dir() or any(folder.iterdir())):
        raise EvxError("output_exists", f"{folder} already exists and is not empty.", fix="Name a new folder.")


def refuse_inside(output: Path, runs: Iterable[Path]) -> None:
    """A finished run never changes."""
    if any(output.resolve().is_relative_to(run.resolve()) for run in runs):
        raise EvxError("output_invalid", f"{output} is inside the run.", fix="Name a place outside it.")
