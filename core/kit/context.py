"""How a harness declares what its agent loads when a user starts it in a folder.

A harness may have `context(folder)`, which yields a Load for each file. It reads files and starts nothing.
"""

import json
import os
import re
import tomllib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Literal

import attrs

from evx.core.kit.files import parse_large
from evx.core.kit.foreign import without_comments
from evx.core.kit.shapes import items, mapping, text

MAX_BYTES = 8 << 20  # Of each file.
_MAX_FOLDERS = 2000  # Under one folder of skills or rules.


@attrs.frozen(kw_only=True)
class Server:
    """An MCP server, without its arguments, address or environment, which may hold credentials."""

    name: str
    program: str | None  # None for a remote one.


@attrs.frozen
class Load:
    kind: Literal["instructions", "skill", "mcp"]
    path: Path
    when: Literal["start", "on-demand", "never"] = "start"  # Of a skill, the name and description load at the start.
    note: str = ""  # Why never, or what is wrong with a configuration.
    named_by: Path | None = None  # The file that asks for it. Then it may not exist.
    max_bytes: int | None = None  # The agent drops the rest.
    servers: tuple[Server, ...] = ()


def upward(folder: Path, *, within_repository: bool = False) -> list[Path]:
    """From the outermost folder down to this one."""
    chain = [folder, *folder.parents]
    top = repository(folder) if within_repository else None
    return chain[: chain.index(top) + 1 if top else None][::-1]


def repository(folder: Path) -> Path | None:
    return next((each for each in (folder, *folder.parents) if os.path.exists(each / ".git")), None)


def present(paths: Iterable[Path]) -> list[Path]:
    """Those that are files, or links that should lead to one."""
    return [path for path in paths if os.path.isfile(path) or (os.path.islink(path) and not os.path.exists(path))]


def first_of(paths: Iterable[Path]) -> Iterator[Load]:
    """Instructions, of which the first that exists hides the others."""
    found = present(paths)
    yield from (Load("instructions", path) for path in found[:1])
    yield from hidden(found[1:], found[:1])


def hidden(paths: list[Path], winners: list[Path]) -> Iterator[Load]:
    return (Load("instructions", path, "never", f"{winners[0].name} takes its place") for path in paths)


def files_under(folder: Path, pattern: str, depth: int = 6) -> Iterator[Path]:
    seen = set[str]()
    for root, folders, names in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(root)) in seen or len(seen) > _MAX_FOLDERS:
            folders.clear()
            continue
        seen.add(real)
        deeper = len(Path(root).relative_to(folder).parts) < depth
        folders[:] = sorted(name for name in folders if deeper and name not in ("node_modules", ".git"))
        yield from present(Path(root, name) for name in sorted(names) if Path(name).match(pattern))


def skills(folders: Iterable[Path], depth: int = 6) -> Iterator[Load]:
    return (Load("skill", path) for folder in folders for path in files_under(folder, "SKILL.md", depth))


def read_text(path: Path) -> str:
    """Empty for what cannot be read."""
    try:
        with path.open("rb") if path.is_file() else open(os.devnull, "rb") as file:
            return file.read(MAX_BYTES).decode("utf-8-sig", "replace").replace("\r\n", "\n")
    except (OSError, ValueError):
        return ""


def front_matter(content: str) -> dict[str, Any]:
    if not (found := re.match(r"---[ \t]*\n(.{0,20000}?)\n---", content, re.S)):
        return {}
    try:
        return mapping(parse_large(found[1].encode()))
    except ValueError:  # Agents forgive a colon in a description that has no quotes.
        return dict(re.findall(r"^(\w+):[ \t]*(.*)", found[1], re.M))


def settings(path: Path) -> dict[str, Any] | None:
    """A TOML or JSON file, comments allowed. Empty when there is none, and None when it cannot be parsed."""
    content = read_text(path)
    try:
        if path.suffix == ".toml" or not content.strip():
            return tomllib.loads(content)
        return mapping(json.loads(without_comments(content)))
    except (ValueError, RecursionError):
        return None


def servers(path: Path, declared: dict[str, Any] | None, key: str) -> Iterator[Load]:
    if declared is None:
        yield Load("mcp", path, "never", "it cannot be parsed")
    elif entries := {name: mapping(each) for name, each in mapping(declared.get(key)).items()}:
        commands = {name: each.get("command") for name, each in entries.items() if each.get("enabled") is not False}
        programs = {name: text((items(command) or [command])[0]) or None for name, command in commands.items()}
        yield Load("mcp", path, servers=tuple(Server(name=name, program=each) for name, each in programs.items()))


def without_code(content: str) -> str:
    """With fenced blocks blanked, and each line where it was."""
    lines, fenced = [], False
    for line in content.split("\n"):
        fence = line.lstrip().startswith(("```", "~~~"))
        lines.append("" if fence or fenced else line)
        fenced ^= fence
    return "\n".join(lines)
