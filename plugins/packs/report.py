"""Writes the page, its snapshot and the normalised records. All three are redacted."""

import collections
import json
from pathlib import Path
from typing import Any

from evx.core.codec import STORED, to_document
from evx.core.kit.files import fitted, read_data
from evx.core.kit.redaction import Redaction
from evx.core.store import replacing
from evx.core.trial import Status
from evx.plugins.packs.records import file_name
from evx.plugins.packs.results import Snapshot
from evx.plugins.packs.scoring import Result, conclude
from evx.plugins.packs.summary import grid

PAGE = "generated-eval.html"


def publish(
    snapshot: Snapshot, redaction: Redaction, page: Path, kept: Path | None = None
) -> tuple[Result, dict[str, Any]]:
    """The result, and where each file is. The page is made from the snapshot as stored, so it can be made again."""
    snapshot = redaction.document(snapshot)
    save(kept := kept or page.with_suffix(".snapshot.json"), "".join(to_document(snapshot)))
    result = render(snapshot, page)
    names = (
        {page.with_suffix(".normalized.json"): max(result.cells, key=lambda cell: cell["pass_at_1"])}
        if result.cells
        else {}
    )
    if len(result.cells) > 1:
        names |= {page.with_suffix(f".{file_name(cell)}.normalized.json"): cell for cell in result.cells}
    for path, cell in names.items():
        save(path, json.dumps(cell, indent=2) + "\n")
    return result, {"html": str(page), "snapshot": str(kept), "records": list(map(str, names))}


def read_snapshot(path: Path) -> Snapshot:
    data = read_data(path, "snapshot_invalid", max_bytes=512 << 20, max_values=50_000_000)
    return fitted(data, Snapshot, path, "snapshot_invalid", STORED)


def render(snapshot: Snapshot, page: Path) -> Result:
    import jinja2

    result = conclude(snapshot)
    levels: dict[tuple[str, str], dict[str, list[bool]]] = collections.defaultdict(
        lambda: collections.defaultdict(list)
    )
    for row in result.trials:
        levels[row.agent, row.surface][row.difficulty].append(row.verdict is Status.PASSED)
    template = jinja2.Template(
        Path(__file__).with_name("report.html").read_text("utf-8"), autoescape=True, trim_blocks=True
    )
    save(page, template.render(result=result, snapshot=snapshot, grid=grid(result), levels=levels))
    return result


def save(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        file.write(text.encode(errors="replace"))
