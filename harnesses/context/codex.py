"""Codex."""

from collections.abc import Iterator
from pathlib import Path

import attrs

from evx.core.kit import context
from evx.core.kit.context import Load
from evx.core.kit.shapes import items, mapping, text
from evx.harnesses.base import user_folder

_NAMES = ("AGENTS.override.md", "AGENTS.md")
_BUDGET = 32 << 10  # For all of a project's instructions together.


def loads(folder: Path) -> Iterator[Load]:
    home, root = user_folder("CODEX_HOME", ".codex"), context.repository(folder)
    chain = context.upward(folder, within_repository=True) if root else [folder]
    declared = context.settings(home / "config.toml")
    config = declared or {}
    yield from context.first_of(home / name for name in _NAMES)
    names = [*_NAMES, *filter(None, map(text, items(config.get("project_doc_fallback_filenames"))))]
    left = budget if isinstance(budget := config.get("project_doc_max_bytes"), int) else _BUDGET
    for load in (load for each in chain for load in context.first_of(each / name for name in names)):
        yield attrs.evolve(load, max_bytes=left)
        left = max(0, left - len(context.read_text(load.path).encode()) * (load.when == "start"))
    project = [each / name for each in chain for name in (".agents/skills", ".codex/skills")]
    yield from context.skills([Path.home() / ".agents/skills", home / "skills", *project])
    yield from context.servers(home / "config.toml", declared, "mcp_servers")
    trusted = any(
        mapping(mapping(config.get("projects")).get(str(each))).get("trust_level") == "trusted" for each in chain
    )
    for path in (each / ".codex/config.toml" for each in chain if each / ".codex" != home):
        for load in context.servers(path, context.settings(path), "mcp_servers"):
            yield load if trusted or load.note else attrs.evolve(load, when="never", note="the project is not trusted")
