"""`$ref`, within a document and across files."""

import collections
import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit

from evx.core.errors import EvxError
from evx.core.kit.files import MAX_LARGE_BYTES, encode_large
from evx.core.kit.operations import Source
from evx.core.kit.shapes import mapping
from evx.core.kit.urls import is_url, origin, public
from evx.surfaces.describe.documents import load, no_spec

MAX_FILES = 5000
_REFERENCE = re.compile(rb'"\$ref":("[^"\\]*(?:\\.[^"\\]*)*")')


class References:
    """A reference is spelt as the root document would spell it, so one text always means one thing."""

    def __init__(self, root: dict[str, Any], location: str, source: Source) -> None:
        self._source, self._location = source, location
        self._base = location if is_url(location) else Path(location).absolute().as_uri()
        self._documents: dict[str, Any] = {"": root, self._base: root}
        self._bytes = 0
        self.gaps: list[str] = []

    def follow(self, value: Any, broken: list[str]) -> dict[str, Any]:
        """What a node stands for, with its own keys on top. A reference that leads nowhere is added to `broken`."""
        node, seen = mapping(value), set[str]()
        while isinstance(reference := node.get("$ref"), str):
            if reference in seen or not isinstance(target := self._target(reference), dict):
                broken.append(reference)
                return {}
            seen.add(reference)
            node = target | {key: value for key, value in node.items() if key != "$ref"} if len(node) > 1 else target
        return node

    def close(self, roots: Iterable[list[str]]) -> tuple[dict[str, Any], dict[str, str]]:
        """Every schema that the roots lead to, and for each reference that leads to a broken one, that one."""
        definitions: dict[str, Any] = {}
        users = collections.defaultdict(list)
        waiting = list(dict.fromkeys(reference for root in roots for reference in root))
        seen, broken = set(waiting), {}
        for reference in waiting:
            if (target := self._target(reference)) is None:
                broken[reference] = reference
                continue
            definitions[reference] = target
            for inner in references_in(target):
                users[inner].append(reference)
                if inner not in seen:
                    seen.add(inner)
                    waiting.append(inner)
        for reference in (spreading := list(broken)):
            for user in users[reference]:
                if user not in broken:
                    broken[user] = broken[reference]
                    spreading.append(user)
        return definitions, broken

    def _target(self, reference: str) -> Any:
        address, _, pointer = reference.partition("#")
        if address not in self._documents:
            self._documents[address] = self._document(address)
        node = self._documents[address]
        for step in unquote(pointer).split("/")[1:] if pointer.startswith("/") else filter(None, [pointer]):
            key = step.replace("~1", "/").replace("~0", "~")
            if isinstance(node, list):
                node = dict(enumerate(node))
            node = mapping(node).get(key, node.get(int(key)) if isinstance(node, dict) and key.isdecimal() else None)
        return node

    def _document(self, address: str) -> Any:
        url = _joined(self._base, address)
        if url in self._documents:
            return self._documents[url]
        if url.lower().startswith("file:") and is_url(self._base):
            message = f"{public(self._location)} is remote and refers to the local file {address}."
            raise EvxError("reference_refused", message, fix="Use a description that refers only to its own server.")
        if len(self._documents) > 2 * MAX_FILES or self._bytes > MAX_LARGE_BYTES:
            raise no_spec(self._location, f"its references pass {MAX_FILES:,} files or {MAX_LARGE_BYTES >> 20} MiB")
        try:
            document = load(self._allowed(url), self._source)
            self._bytes += len(document.content)
            self._documents[url] = _rebased(document.parsed(), url)
        except EvxError as error:
            self.gaps.append(error.message)
            self._documents[url] = None
        return self._documents[url]

    def _allowed(self, url: str) -> str:
        """evx contacts no host that the user did not name."""
        if url.startswith("file:///") and Path(path := unquote(urlsplit(url).path)).is_file():
            return path
        if not is_url(url) or not origin(url):
            raise EvxError("reference_refused", f"{url.removeprefix('file://')} is not a file that can be read.")
        if origin(url) != origin(self._base) and (host := urlsplit(url).hostname) not in self._source.hosts:
            raise EvxError("reference_refused", f"{public(url)} was not fetched. To allow it: --allow-host {host}")
        return url


def references_in(node: Any) -> list[str]:
    """Searching the encoded JSON is many times faster than walking the value."""
    found = dict.fromkeys(_REFERENCE.findall(encode_large(node)))
    return [json.loads(each) if b"\\" in each else each[1:-1].decode() for each in found]


def _rebased(node: Any, base: str) -> Any:
    if isinstance(node, list):
        return [_rebased(each, base) for each in node]
    if not isinstance(node, dict):
        return node
    copy = {key: _rebased(value, base) for key, value in node.items()}
    if isinstance(reference := node.get("$ref"), str):
        address, _, pointer = reference.partition("#")
        copy["$ref"] = f"{_joined(base, address)}#{pointer}"
    return copy


def _joined(base: str, address: str) -> str:
    try:
        return urljoin(base, address)
    except ValueError:
        return address
