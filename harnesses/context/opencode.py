"""OpenCode."""

import glob
import itertools
import os
from collections.abc import Iterator
from pathlib import Path

from evx.core.kit import context
from evx.core.kit.context import Load
from evx.core.kit.shapes import items, text
from evx.core.kit.urls import is_url
from evx.harnesses.base import user_folder

_CONFIGS = ("opencode.json", "opencode.jsonc")
_SKILLS = (".claude/skills", ".agents/skills")
_MAX_MATCHES = 1000


def loads(folder: Path) -> Iterator[Load]:
    home, chain = user_folder("XDG_CONFIG_HOME", ".config") / "opencode", context.upward(folder, within_repository=True)
    yield from context.first_of([home / "AGENTS.md", Path.home() / ".claude/CLAUDE.md"])
    shared, fallback = (context.present(each / name for each in chain) for name in ("AGENTS.md", "CLAUDE.md"))
    yield from (Load("instructions", path) for path in shared or fallback)
    yield from context.hidden(fallback if shared else [], shared)
    own = [home, *(each / ".opencode" for each in chain)]
    yield from context.skills(each / name for each in own for name in ("skill", "skills"))
    yield from context.skills(each / name for each in (Path.home(), *chain) for name in _SKILLS)
    for path in (each / name for each in (*own, *chain) for name in _CONFIGS):
        declared = context.settings(path)
        yield from context.servers(path, declared, "mcp")
        for pattern in map(text, items((declared or {}).get("instructions"))):
            if pattern and not is_url(pattern):
                yield from (Load("instructions", each, named_by=path) for each in _matches(pattern, chain))


def _matches(pattern: str, chain: list[Path]) -> list[Path]:
    """A pattern is tried in each folder of the project. One that matches nothing is returned as it is."""
    pattern = os.path.expanduser(pattern.replace("\0", ""))
    found = (each / name for each in chain for name in glob.iglob(pattern, root_dir=each, recursive=True))
    return sorted(context.present(itertools.islice(found, _MAX_MATCHES))) or [chain[-1] / pattern]
