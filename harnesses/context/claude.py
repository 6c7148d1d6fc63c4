"""Claude Code."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from evx.core.kit import context
from evx.core.kit.context import Load
from evx.core.kit.shapes import mapping
from evx.harnesses.base import user_folder

_OWN = ("CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md")
_SHARED = ("AGENTS.md", ".claude/AGENTS.md")
_IMPORT = re.compile(r"(?<!\S)@([\w~./][^\s`]*)")
_IMPORT_DEPTH = 4


def loads(folder: Path) -> Iterator[Load]:
    home, chain = user_folder("CLAUDE_CONFIG_DIR", ".claude"), context.upward(folder)
    own = [path for path in context.present(each / name for each in chain for name in _OWN) if path.parent != home]
    shared = context.present(each / name for each in chain for name in _SHARED)
    seen: set[Path] = set()
    for path in (*context.present([home / "CLAUDE.md"]), *(own or shared)):
        yield from _with_imports(Load("instructions", path), seen, 0)
    yield from context.hidden([path for path in shared if path.resolve() not in seen], own)
    for rules in (home / "rules", *(each / ".claude/rules" for each in chain)):
        for path in context.files_under(rules, "*.md"):
            scoped = "paths" in context.front_matter(context.read_text(path))
            yield Load("instructions", path, "on-demand" if scoped else "start")
    project = context.upward(folder, within_repository=True)
    yield from context.skills([home / "skills", *(each / ".claude/skills" for each in project)], depth=1)
    state = user_folder("CLAUDE_CONFIG_DIR", "") / ".claude.json"
    declared = context.settings(state)
    if declared is not None:
        local = mapping(mapping(declared.get("projects")).get(str(context.repository(folder) or folder)))
        declared = {"mcpServers": mapping(declared.get("mcpServers")) | mapping(local.get("mcpServers"))}
    yield from context.servers(state, declared, "mcpServers")
    for path in (each / ".mcp.json" for each in chain):
        yield from context.servers(path, context.settings(path), "mcpServers")


def _with_imports(load: Load, seen: set[Path], depth: int) -> Iterator[Load]:
    if (real := Path(os.path.realpath(load.path))) in seen:
        return
    seen.add(real)
    yield load
    prose = re.sub("`[^`\n]*`", "", context.without_code(context.read_text(load.path)))
    for name in _IMPORT.findall(prose) if depth < _IMPORT_DEPTH else ():
        name = name.partition("#")[0].rstrip(".,;:)")
        path = Path(os.path.normpath(load.path.parent / os.path.expanduser(name.replace("\0", ""))))
        if os.path.isfile(path) or re.search(
            r"^[.~]|\.(md|txt|json|ya?ml|toml)$", name
        ):  # Not @someone or @scope/package.
            yield from _with_imports(Load("instructions", path, named_by=load.path), seen, depth + 1)
