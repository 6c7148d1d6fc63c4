"""Reads a pack, and refuses the faults that its types do not show."""

import collections
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import attrs

from evx.core import registry
from evx.core.errors import EvxError, suggestion
from evx.core.kit import anchors
from evx.core.kit.files import fitted, invalid, read_data
from evx.core.kit.pack import PACK, Auth, Mcp, Oracle, PackTask, Paging, Refreshable, Step, TargetPack, to_data
from evx.core.kit.templates import names

INVALID = "pack_invalid"
_TEXT_KEYS = ("name", "version", "standard_set_version", "run_id")
_SAME_VARIABLE = {"STRIPE_API_KEY": "STRIPE_TOKEN", "STRIPE_TOKEN": "STRIPE_API_KEY"}  # ax-eval's packs rely on it.


@attrs.frozen
class PackFile:
    pack: TargetPack
    path: Path
    bundled: str | None = None  # Its name, if it ships in a package. Its approval is then kept in the working folder.

    @property
    def root(self) -> Path:
        return self.path.absolute().parent.resolve()

    @property
    def argument(self) -> str:
        """What follows `--pack`."""
        return self.bundled or str(self.path)


def open_pack(where: str | Path) -> PackFile:
    """A file, or the name of a pack that ships with evx or with a plugin."""
    path, targets = Path(where), registry.names("target")
    if not path.is_file() and str(where) in targets:
        path = registry.get("target", str(where))
        return PackFile(read_pack(path), path, bundled=str(where))
    if not os.path.lexists(path):
        fix = f"Give the path of a pack, or one of: {', '.join(targets)}." if targets else "Give the path of a pack."
        raise EvxError("file_unreadable", f"There is no pack at {path}.", fix=fix)
    return PackFile(read_pack(path), path)


def read_pack(path: Path) -> TargetPack:
    return as_pack(read_data(path, INVALID), path)


def as_pack(data: Any, path: Path) -> TargetPack:
    """`path` names the source in errors."""
    pack = fitted(_with_numbers_as_text(data), TargetPack, path, INVALID, PACK)
    if found := list(problems(pack)):
        raise invalid(path, INVALID, found)
    if pack.auth and (alias := _SAME_VARIABLE.get(pack.auth.env)) and alias not in pack.auth.env_aliases:
        return attrs.evolve(pack, auth=attrs.evolve(pack.auth, env_aliases=(*pack.auth.env_aliases, alias)))
    return pack


def problems(pack: TargetPack) -> Iterator[str]:
    """Each starts with its place."""
    try:
        json.dumps(to_data(pack), allow_nan=False)
    except (TypeError, ValueError) as error:
        yield f"the top level holds a value that JSON cannot: {error}"
    if names(pack.base_url) or not re.match(r"(?i)https?://[^/]|\$\{|$", pack.base_url):
        yield "base_url must be an http or https URL, and may hold only ${VARIABLE} placeholders"
    yield from _under("auth", _auth(pack.auth))
    yield from _under("paging", _paging(pack.paging))
    yield from _under("surfaces.mcp", _mcp(pack.surfaces.mcp, pack.auth))
    for name, way in pack.surfaces.declared.items():
        if way.auth.kind == "token" and not way.auth.token_env:
            yield f"surfaces.{name}.auth.token_env is missing"
    for index, item in enumerate(pack.sandbox_scope):
        try:
            re.compile(item.url_pattern or "")
        except re.error as error:
            yield f"sandbox_scope[{index}].url_pattern is no regular expression: {error}"
    if pack.health:
        yield from _under("health", _step(pack.health, pack, set()))
    for index, step in enumerate(pack.cleanup):
        yield from _under(f"cleanup[{index}]", _cleanup(step, pack, {"ns"}))
    uses = collections.Counter(task.id for task in pack.tasks)
    for index, task in enumerate(pack.tasks):
        if uses[task.id] > 1:
            yield f'tasks[{index}].id is "{task.id}", as is that of another task'
        yield from _under(f"tasks[{index}]", _task(task, pack))
        if task.judge:  # It names no file, since an approval would not cover one.
            yield from _under(f"tasks[{index}]", task.judge.problems(None))


def _with_numbers_as_text(data: Any) -> Any:
    """YAML reads `version: 1` and `API-Version: 2` as numbers."""

    def text(value: Any) -> Any:
        return str(value) if type(value) in (int, float) else value

    if not isinstance(data, dict):
        return data
    data = data | {key: text(data[key]) for key in _TEXT_KEYS if key in data}
    if isinstance(data.get("headers"), dict):
        data["headers"] = {key: text(value) for key, value in data["headers"].items()}
    return data


def _under(place: str, found: Iterator[str]) -> Iterator[str]:
    return (f"{place}{problem}" for problem in found)


def _auth(auth: Auth | None) -> Iterator[str]:
    if auth and auth.type != "none" and not (auth.env or auth.verify_env or auth.refresh_token_env):
        yield ".env is missing. It names the variable that holds the credential"
    if auth and auth.refresh_token_env:
        yield from (f".{key} is missing" for key in ("client_id_env", "token_url") if not getattr(auth, key))
    elif auth and any(getattr(auth, key) for key in attrs.fields_dict(Refreshable)):
        yield ".refresh_token_env is missing"


def _paging(paging: Paging | None) -> Iterator[str]:
    if paging and paging.style == "cursor" and not paging.cursor:
        yield ".cursor is missing. It names the field that holds the next cursor"


def _mcp(mcp: Mcp | None, auth: Auth | None) -> Iterator[str]:
    if mcp and mcp.transport == "stdio":
        if not re.fullmatch(r"(\.{0,2}/)?[A-Za-z0-9][A-Za-z0-9._/@+-]*", mcp.server):
            yield ".server must be one program. Put its arguments in args; for a URL, add transport: http"
        if mcp.auth.kind == "oauth_app":
            yield ".auth.kind cannot be oauth_app on stdio"
    elif mcp:
        if not re.match(r"(?i)https?://|\$\{", mcp.server):
            yield ".server must be a URL, since the transport is http"
        if mcp.args:
            yield ".args have no effect over http"
        if mcp.auth.kind == "inherit" and auth and auth.type not in ("bearer", "oauth", "none"):
            yield f".auth cannot inherit a credential of the type {auth.type}: MCP over http sends a bearer token"


def _task(task: PackTask, pack: TargetPack) -> Iterator[str]:
    surfaces = ["api", "cli", "sdk", "mcp", "docs", *pack.surfaces.custom]
    for index, surface in enumerate(task.allowed_surfaces):
        if surface not in surfaces:
            yield f'.allowed_surfaces[{index}] cannot be "{surface}". {suggestion(surface, surfaces)}'
    known = {"ns"}
    for key in ("setup", "reference"):
        for index, step in enumerate(getattr(task, key)):
            yield from _under(f".{key}[{index}]", _step(step, pack, known))
            known |= set(step.capture)
    for index, step in enumerate(task.cleanup):
        allowed = anchors.own_names(task) | set(anchors.reported_names(task))
        yield from _under(f".cleanup[{index}]", _cleanup(step, pack, allowed))
    for index, oracle in enumerate(task.oracles):
        if not oracle.unsupported:
            yield from _under(f".oracles[{index}]", _oracle(oracle, task, pack))


def _oracle(oracle: Oracle, task: PackTask, pack: TargetPack) -> Iterator[str]:
    reads = [oracle.read_path_template, oracle.read_query_template, oracle.sql_query]
    yield from _request(reads, "readPathTemplate, readQueryTemplate and sqlQuery", pack)
    yield from _under(".paging", _paging(oracle.paging))
    if oracle.assert_outcome == "error":
        if oracle.sql_query or oracle.counts or oracle.absent:
            yield ".assertOutcome cannot be error together with sqlQuery, where, count or absent"
    elif oracle.expected_http_statuses:
        yield ".expectedHttpStatuses needs assertOutcome: error"
    elif not (oracle.accepted or oracle.counts or oracle.absent):
        yield " has nothing to compare. Give it expected, expectedAny, where, count or absent"
    if oracle.accepted and (oracle.counts or oracle.absent):
        yield ".expected cannot go with where, count or absent. Put the field and its value in where"
    elif oracle.accepted and not oracle.assert_field:
        yield ".assertField is missing. It names the field to compare; $ is the whole reply"
    if oracle.absent and (oracle.count or oracle.min_count):
        yield ".absent contradicts count and minCount"
    if isinstance(oracle.read_body_template, str):
        yield ".readBodyTemplate must be a mapping or a list, not text"
    if oracle.where == {}:
        yield ".where is empty, so it has nothing to compare"
    if oracle.absent and oracle.read_query_template and not oracle.assert_field:
        yield ".assertField is missing. It names the field that must be null"
    compared = [*oracle.accepted, *(oracle.where or {}).values()]
    if any(isinstance(value, dict | list) for value in compared):
        yield " compares with a list or a mapping, which never matches. Compare one field at a time"
    if oracle.match_mode == "contains" and "" in compared:
        yield " looks for an empty text, which everything contains"
    if own := names(compared) & set(anchors.reported_names(task)):
        yield f" expects {{{min(own)}}}, which the agent reports. The agent may not choose what is expected"
    if "ns" in oracle.capture:
        yield ".capture cannot set ns"


def _step(step: Step, pack: TargetPack, known: set[str]) -> Iterator[str]:
    yield from _request([step.path, step.query, step.sql], "path, query and sql", pack)
    if step.json is not None and step.form is not None:
        yield " has both json and form"
    if "ns" in step.capture:
        yield ".capture cannot set ns"
    used = anchors.step_names(step)
    if step.each:
        yield from _under(".each", _request([step.each.path, step.each.query, None], "path and query", pack))
        yield from _under(".each.paging", _paging(step.each.paging))
        used = {name for name in used if name.partition(".")[0] != "item"} | anchors.step_names(step.each)
    for name in sorted(used - known):
        yield f" uses {{{name}}}, which nothing before it captures. {suggestion(name, known)}"


def _cleanup(step: Step, pack: TargetPack, known: set[str]) -> Iterator[str]:
    yield from _step(step, pack, known)
    if not anchors.step_names(step):
        yield " names nothing of the run, so it could delete anything. Use {ns}, a captured id, or each with {item.id}"


def _request(kinds: list[str | None], keys: str, pack: TargetPack) -> Iterator[str]:
    path, query, sql = kinds
    if sum(map(bool, kinds)) != 1:
        yield f" needs exactly one of {keys}"
    elif sql and not pack.sql_conn:
        yield " has SQL, and the pack has no sql_conn"
    elif (origin := re.match(r"(?i)https?://[^/]*|\$\{\w+\}[^/]*", path or "")) and names(origin[0]):
        yield " has a placeholder in its host"
    elif (query or (path and not origin)) and not pack.base_url:
        yield " needs the pack's base_url, which is missing"
