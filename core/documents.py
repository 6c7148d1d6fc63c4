"""evx's own files and folders: written whole or not at all, and read by their schema."""

import contextlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

import attrs

from evx.core.codec import STORED, to_document
from evx.core.errors import EvxError
from evx.core.store import replacing

T = TypeVar("T")


def write(path: Path, value: object) -> None:
    with replacing(path) as file:
        file.writelines(piece.encode() for piece in to_document(value))


def parse(path: Path, kind: type[T]) -> T:
    return parsed(path.read_bytes(), kind, str(path))


def parsed(text: bytes, kind: type[T], source: str) -> T:
    try:
        data = json.loads(text)
        require_schema(data, kind, source)
        return STORED.typed(data, kind)
    except (ValueError, RecursionError) as error:
        raise EvxError("record_damaged", f"{source} is damaged: {error}") from None


def require_schema(data: object, kind: type, source: str) -> None:
    """Refuse another version of a format by its name, before its keys give a confusing error."""
    expected = attrs.fields(kind).schema.type.__args__[0]
    found = data.get("schema") if isinstance(data, dict) else None
    if isinstance(found, str) and found != expected and found.partition("/")[0] == expected.partition("/")[0]:
        message = f'{source} has the schema "{found}", and this evx reads "{expected}".'
        raise EvxError("schema_unsupported", message, fix="Upgrade evx.")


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


def refuse_existing(folder: Path) -> None:
    if os.path.lexists(folder):
        resume = f" To finish the run in it: evx resume {folder}" if (folder / "run.json").exists() else ""
        message = f"{folder} already exists, and evx never writes over it."
        raise EvxError("output_exists", message, fix=f"Name a new place for the output.{resume}")
