"""The review gate. An approval covers all that a pack says, and the files beside it that it runs."""

import difflib
import io
import json
import os
from pathlib import Path
from typing import Any, Literal

import attrs

from evx.core.errors import EvxError
from evx.core.kit.pack import digest, to_data
from evx.core.kit.templates import texts
from evx.core.record import now
from evx.core.store import replacing, sha256_of
from evx.plugins.packs.loading import PackFile, open_pack

SCHEMA = "evx.pack-approval/v1"


@attrs.frozen(kw_only=True)
class Approval:
    """`foreign` is an approval by ax-eval, which covers too little to count."""

    status: Literal["approved", "unreviewed", "changed", "foreign"]
    content_hash: str
    approved_by: str | None = None
    approved_at: str | None = None
    changes: tuple[str, ...] = ()  # A unified diff from what was approved.

    @property
    def ok(self) -> bool:
        return self.status == "approved"

    @property
    def sentence(self) -> str:
        return {
            "approved": f"was approved by {self.approved_by} at {self.approved_at}",
            "unreviewed": "has not been reviewed",
            "changed": f"has changed since {self.approved_by} approved it",
            "foreign": f"has only an ax-eval approval, by {self.approved_by}, which does not cover all that it runs",
        }[self.status]


def check_approval(pack: PackFile | Path | str) -> Approval:
    file = pack if isinstance(pack, PackFile) else open_pack(pack)
    current = _content(file)
    try:
        saved = json.loads(sidecar(file).read_bytes())
        seen = Approval(
            status="foreign",
            content_hash=digest(current),
            approved_by=str(saved["approved_by"]),
            approved_at=str(saved.get("approved_at")),
        )
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        return Approval(status="unreviewed", content_hash=digest(current))
    if saved.get("schema") != SCHEMA:
        return seen
    if saved.get("content_hash") == seen.content_hash:
        return attrs.evolve(seen, status="approved")
    changes = difflib.unified_diff(as_yaml(saved.get("content")), as_yaml(current), "approved", "now", lineterm="")
    return attrs.evolve(seen, status="changed", changes=tuple(changes))


def approve(file: PackFile, by: str) -> Approval:
    content = _content(file)
    saved = {
        "schema": SCHEMA,
        "standard_set_version": file.pack.standard_set_version,
        "content_hash": digest(content),
        "pack_file_hash": sha256_of(file.path),
        "approved_by": by,
        "approved_at": now(),
        "task_count": len(file.pack.tasks),
        "content": content,
    }
    with replacing(sidecar(file)) as output:
        output.write(json.dumps(saved, indent=2).encode() + b"\n")
    return check_approval(file)


def require_approval(file: PackFile) -> None:
    if not (approval := check_approval(file)).ok:
        code = "pack_changed" if approval.status == "changed" else "pack_unreviewed"
        fix = ["evx", "pack", "review", "--pack", file.argument]
        raise EvxError(code, f"{file.argument} {approval.sentence}.", fix=fix, details={"changes": approval.changes})


def sidecar(file: PackFile) -> Path:
    return Path(f"{file.bundled}.approval.json") if file.bundled else file.path.with_suffix(".approval.json")


def own_files(file: PackFile) -> list[str]:
    """The programs and scripts that its surfaces name, but for installed ones: those on PATH or at a path elsewhere."""
    surfaces = file.pack.surfaces
    words = [*((surfaces.cli.bin, surfaces.cli.login) if surfaces.cli else ()), surfaces.sdk and surfaces.sdk.runtime]
    words += (surfaces.mcp.server, surfaces.mcp.args) if surfaces.mcp else ()
    named = (word for word in texts(words) if not os.path.isabs(word) or Path(word).is_relative_to(file.root))
    return sorted({os.path.relpath(file.root / word, file.root) for word in named if os.path.isfile(file.root / word)})


def as_yaml(data: Any) -> list[str]:
    import ruamel.yaml

    writer, text = ruamel.yaml.YAML(typ="safe", pure=True), io.StringIO()
    writer.default_flow_style, writer.width = False, 1000
    writer.representer.sort_base_mapping_type_on_output = False
    writer.dump(data, text)
    return text.getvalue().splitlines()


def _content(file: PackFile) -> dict[str, Any]:
    files = {name: sha256_of(file.root / name) for name in own_files(file)}
    return dict(to_data(file.pack)) | ({"files": files} if files else {})
