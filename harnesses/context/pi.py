"""Pi."""

from collections.abc import Iterator
from pathlib import Path

from evx.core.kit import context
from evx.core.kit.context import Load
from evx.harnesses.base import user_folder

_NAMES = ("AGENTS.md", "AGENTS.MD", "CLAUDE.md", "CLAUDE.MD")


def loads(folder: Path) -> Iterator[Load]:
    home = user_folder("PI_CODING_AGENT_DIR", ".pi/agent")
    for name in ("SYSTEM.md", "APPEND_SYSTEM.md"):
        yield from context.first_of([folder / ".pi" / name, home / name])
    for each in (home, *context.upward(folder)):
        yield from context.first_of(each / name for name in _NAMES)
    own, project = [home / "skills", folder / ".pi/skills"], context.upward(folder, within_repository=True)
    yield from context.skills([*own, *(each / ".agents/skills" for each in (Path.home(), *project))])
    yield from (Load("skill", path) for each in own for path in context.files_under(each, "*.md", depth=0))
