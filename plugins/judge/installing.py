"""Adds the MCP server to a client's configuration. The rest of the file, comments included, stays as it is."""

import json
import os
import re
import shutil
import sys
from pathlib import Path
from typing import Any

from evx.core.errors import EvxError, suggestion
from evx.core.kit.files import save
from evx.core.kit.foreign import without_comments

NAME = "evx-judge"
CLIENTS = {
    "cursor": (".cursor/mcp.json", "mcpServers"),
    "claude": (".mcp.json", "mcpServers"),
    "vscode": (".vscode/mcp.json", "servers"),
}
_SPACE = re.compile(r"[\s,:]*")


def install(client: str | None, backend: str | None) -> list[str]:
    """Without a client: those that have a file here, or else Cursor. If one file cannot be read, none is changed."""
    if client not in (None, "all", *CLIENTS):
        raise EvxError("usage", f'"{client}" is no client. {suggestion(client or "", [*CLIENTS, "all"])}')
    present = [name for name, (path, _) in CLIENTS.items() if os.path.exists(path)]
    names = list(CLIENTS) if client == "all" else [client] if client else present or ["cursor"]
    command = "evx" if shutil.which("evx") else os.path.abspath(sys.argv[0])
    entry = {"command": command, "args": ["judge", *(["--backend", backend] if backend else []), "mcp"]}
    changed = {Path(CLIENTS[name][0]): _changed(Path(CLIENTS[name][0]), CLIENTS[name][1], entry) for name in names}
    for path, content in changed.items():
        mode = path.stat().st_mode if path.exists() else 0o644
        save(path, content)
        path.chmod(mode)
    return list(map(str, changed))


def _changed(path: Path, key: str, entry: dict[str, Any]) -> bytes:
    try:
        text = path.read_bytes().decode() if path.exists() else ""
        bare = without_comments(text)
        if not bare.strip():
            return (
                text.strip() + "\n" * bool(text.strip()) + json.dumps({key: {NAME: entry}}, indent=2) + "\n"
            ).encode()
        data = json.loads(bare)
        if not isinstance(data, dict) or not isinstance(servers := data.get(key, {}), dict):
            raise ValueError(f"{key} must be an object inside an object")
    except (ValueError, RecursionError) as error:
        fix = "Correct the file. Nothing was changed."
        raise EvxError("config_invalid", f"{path} cannot be read: {error}.", fix=fix) from None
    top = bare.index("{")
    if key not in data:
        return _with(text, bare, top, key, {NAME: entry}, 1).encode()
    old = servers[NAME] if isinstance(servers.get(NAME), dict) else {}
    return _with(text, bare, _members(bare, top)[key][0], NAME, old | entry, 2).encode()


def _members(bare: str, start: int) -> dict[str, tuple[int, int]]:
    """Where each value of the object at `start` begins and ends."""
    decoder, found, at = json.JSONDecoder(), {}, start + 1
    while bare[at := _skipped(bare, at)] != "}":
        key, at = decoder.raw_decode(bare, at)
        begin = _skipped(bare, at)
        _, at = decoder.raw_decode(bare, begin)
        found[key] = (begin, at)
    return found


def _skipped(bare: str, at: int) -> int:
    return space.end() if (space := _SPACE.match(bare, at)) else at


def _with(text: str, bare: str, start: int, key: str, value: Any, depth: int) -> str:
    members, line = _members(bare, start), ("\r\n" if "\r\n" in text else "\n") + "  " * depth
    written = json.dumps(value, indent=2).replace("\n", line)
    if key in members:
        return text[: members[key][0]] + written + text[members[key][1] :]
    return f'{text[: start + 1]}{line}"{key}": {written}{"," if members else line[:-2]}{text[start + 1 :]}'
