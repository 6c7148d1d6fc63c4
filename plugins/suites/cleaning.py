"""`evx suite clean`."""

import contextlib
import json
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from evx.core import workers
from evx.core.errors import EvxError, suggestion
from evx.core.kit.output import JsonFlag, print_json, print_text
from evx.core.kit.report import ROOT
from evx.core.record import Record
from evx.core.scratch import locked, remove
from evx.plugins.suites.claims import writers
from evx.plugins.suites.job import SuiteJob
from evx.plugins.suites.layout import KEPT, root_above

_DRAFT = ".evx-draft-"


def clean(
    writer: Annotated[str | None, typer.Argument(help="The one to clean up after. Default: list them.")] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Clean up after all of them.")] = False,
    kept: Annotated[bool, typer.Option("--kept", help="Remove the sandboxes that --keep-sandbox kept.")] = False,
    record: Annotated[Path | None, typer.Option(help="The record root. Default: .evx/record.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Remove the drafts, temporary files and sandboxes of runs that were killed. No attempt is ever removed."""
    project = root_above(Path.cwd()) or Path.cwd()
    root = record or project / ROOT
    with writers(root, alone=True) if root.is_dir() else contextlib.nullcontext():
        dead = {path.name.removeprefix(_DRAFT): path for path in _dead(root)}
        if writer and (writer := writer.removeprefix(_DRAFT)) not in dead:
            message = f'"{writer}" has left nothing to clean, or is still running. {suggestion(writer, dead)}'
            raise EvxError("writer_not_found", message, fix=["evx", "suite", "clean"])
        cleaned = [name for name in dead if name == writer or (yes and not writer)]
        for name in cleaned:
            _clean(dead[name])
    boxes = [_discard(each) for each in sorted((project / KEPT).glob("*")) if kept]
    left = [name for name in dead if name not in cleaned]
    lines = [f"Cleaned up after {name}." for name in cleaned] + [f"Removed the kept sandbox {name}." for name in boxes]
    lines += [f"{name} was killed. To clean up after it: evx suite clean {name}" for name in left]
    document = {"schema": "evx.suite-clean/v1", "cleaned": cleaned, "remaining": left, "keptRemoved": boxes}
    print_json(document) if as_json else print_text("\n".join(lines) or "There is nothing to clean.")


def _dead(root: Path) -> Iterator[Path]:
    """A run that ends in any other way stores a result."""
    for path in sorted(root.iterdir()) if root.is_dir() else ():
        if path.name.startswith(_DRAFT):
            yield path
        elif (path / "run.json").is_file() and not (path / "result.json").exists():
            ours = False
            with contextlib.suppress(OSError, ValueError), locked(path):
                ours = json.loads((path / "plan.json").read_bytes()).get("job") == "suite"
            yield from [path] * ours


def _clean(path: Path) -> None:
    if path.name.startswith(_DRAFT):
        return remove(path)
    record = Record.open(path)
    with record.writing():
        workers.clear(record.run.header, record.run.plan, sandboxes=True)
        return record.conclude(SuiteJob().result(record.run))


def _discard(folder: Path) -> str:
    with contextlib.suppress(OSError, ValueError):
        engine = json.loads((folder / "kept.json").read_bytes()).get("engine")
        if engine in ("docker", "podman") and shutil.which(engine):
            subprocess.run([engine, "rmi", f"localhost/evx-kept:{folder.name}"], capture_output=True)
    remove(folder)
    return folder.name
