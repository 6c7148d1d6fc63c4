"""Output folders that appear whole or not at all."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from evx.core.errors import EvxError
from evx.core.record import refuse_existing


@contextlib.contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """A private draft, which one rename makes `path` when the block ends."""
    refuse_existing(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = Path(tempfile.mkdtemp(prefix=".evx-draft-", dir=path.parent))
    try:
        yield draft
        refuse_existing(path)
        draft.rename(path)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def refuse_filled(folder: Path) -> None:
    if os.path.lexists(folder) and (not folder.is_dir() or any(folder.iterdir())):
        raise EvxError("output_exists", f"{folder} already exists and is not empty.", fix="Name a new folder.")


def refuse_inside(output: Path, runs: Iterable[Path]) -> None:
    """A finished run never changes."""
    if any(output.resolve().is_relative_to(run.resolve()) for run in runs):
        raise EvxError("output_invalid", f"{output} is inside the run.", fix="Name a place outside it.")
