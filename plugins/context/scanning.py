"""Gathers what each harness declares that it loads."""

import os
from pathlib import Path
from typing import Literal

import attrs

from evx.core import registry
from evx.core.errors import EvxError
from evx.core.kit.context import MAX_BYTES, Load, Server
from evx.core.kit.findings import Finding, ranked
from evx.core.kit.tokens import METHOD, tokens
from evx.plugins.context.faults import Faults, Files

_LIMITS = (
    "MCP servers were not started, so their tools are not counted. `evx smells --mcp` counts them.",
    "Plugins, hooks, memory, managed policy and the files of subfolders were not read.",
    "Each agent's own prompt and tools are not counted. Flags and other versions may change what it loads.",
    f"Only the first {MAX_BYTES >> 20} MiB of a file is read.",
    METHOD,
)


@attrs.frozen(kw_only=True)
class Loaded:
    kind: str
    path: str
    when: str
    tokens: int | None  # Of the whole file. None for MCP configuration, which no model is shown.
    start_tokens: int
    note: str = ""
    servers: tuple[Server, ...] = ()


@attrs.frozen(kw_only=True)
class Context:
    harness: str
    start_tokens: int
    files: tuple[Loaded, ...]


@attrs.frozen(kw_only=True)
class Scan:
    schema: Literal["evx.context/v1"] = "evx.context/v1"
    folder: str
    harnesses: tuple[Context, ...]
    findings: tuple[Finding, ...]  # Facts.
    hypotheses: tuple[Finding, ...]
    limits: tuple[str, ...]


def scan_folder(folder: Path, names: list[str]) -> Scan:
    if not folder.is_dir():
        raise EvxError("file_unreadable", f"{folder} is not a folder.", fix="Name the folder where the agent starts.")
    files, loads, silent = Files(folder.resolve()), dict[str, list[Load]](), list[str]()
    for name in dict.fromkeys(names) or registry.names("harness"):
        if declare := getattr(registry.get("harness", name), "context", None):
            loads[name] = _each_once(list(declare(files.folder)))
        else:
            silent.append(name)
    contexts = []
    for name, declared in loads.items():
        rows = tuple(_row(load, files) for load in declared if os.path.isfile(load.path))
        contexts.append(Context(harness=name, start_tokens=sum(row.start_tokens for row in rows), files=rows))
    found = ranked(Faults(files, loads).every({each.harness: each.start_tokens for each in contexts}))
    return Scan(
        folder=str(files.folder),
        harnesses=tuple(contexts),
        findings=tuple(each for each in found if each.basis == "fact"),
        hypotheses=tuple(each for each in found if each.basis == "hypothesis"),
        limits=(*[f"Harnesses that declare no context: {', '.join(silent)}."] * bool(silent), *_LIMITS),
    )


def _each_once(loads: list[Load]) -> list[Load]:
    """A link to a file that is loaded anyway is no second file."""
    kept: dict[str, Load] = {}
    for load in sorted(loads, key=lambda load: load.when == "never"):
        kept.setdefault(os.path.realpath(load.path) + load.kind, load)
    return list(kept.values())


def _row(load: Load, files: Files) -> Loaded:
    whole = files.text(load.path).encode() if load.kind != "mcp" else None
    shown = " ".join(files.skill(load.path)).encode() if load.kind == "skill" else (whole or b"")[: load.max_bytes]
    return Loaded(
        kind=load.kind,
        path=files.shown(load.path),
        when=load.when,
        tokens=None if whole is None else tokens(whole),
        start_tokens=tokens(shown) if load.when == "start" else 0,
        note=load.note,
        servers=load.servers,
    )
