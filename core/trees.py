"""Folders as data: freezing starting files, laying out a workspace, and finding what an agent changed."""

import json
import os
import shutil
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Literal

import attrs

from evx.core.codec import STORED, to_line
from evx.core.errors import EvxError, out_of_space
from evx.core.store import Store

MAX_ENTRIES = 500_000
MAX_BYTES = 4 << 30
MAX_CHANGED_ENTRIES = 100_000
MAX_CHANGED_BYTES = 1 << 30
_CACHED_BYTES = 16 << 20
# Starting files all get this time, so that a write shows even within one tick of the file system's clock.
_START_NS = 10**18

Stamp = tuple[int, ...]


@attrs.frozen(kw_only=True)
class Entry:
    path: str
    kind: Literal["file", "folder", "link", "deleted"]
    mode: int = 0
    content: str = ""  # A file's digest, or a link's target.
    modified_ns: int | None = None  # Of a file that an agent wrote. Tools such as make go by it.


@attrs.frozen(kw_only=True)
class Tree:
    schema: Literal["evx.tree/v1"] = "evx.tree/v1"
    entries: tuple[Entry, ...] = ()
    omitted: str | None = None  # Why the list is not whole.


def freeze(folder: Path, store: Store, leaves_out: Callable[[str], bool] | None = None) -> str:
    """Keep a folder and return its digest. What a link leads to outside it is copied, so no trial writes there."""
    entries = []
    for path, source, info in _bounded(folder, list(_sources(folder.resolve(), "", (), leaves_out))):
        entries.append(_entry(path, source, info, store))
    return store.put(to_line(Tree(entries=tuple(entries))))


def load(sha256: str, store: Store) -> Tree:
    return STORED.typed(json.loads(store.read(sha256)), Tree)


class Layout:
    """Trees laid one on another, checked once and then written into any number of workspaces."""

    def __init__(self, store: Store, layers: Iterable[str | None]) -> None:
        self._store = store
        self._entries = _merged(load(layer, store) for layer in layers if layer)
        self._contents: dict[str, bytes | Path] = {}
        room = _CACHED_BYTES
        store.gather(digests := {entry.content for entry in self._entries.values() if entry.kind == "file"})
        for digest in digests:
            path = store.checked(digest)
            size = path.stat().st_size
            self._contents[digest] = path.read_bytes() if size <= room else path
            room -= size if size <= room else 0

    def write(self, workspace: Path) -> dict[str, Stamp]:
        """Make the workspace, and return the stamps by which `changes` knows an untouched file."""
        workspace.mkdir()
        stamps = {}
        for path, entry in self._entries.items():
            target = f"{workspace}/{path}"
            if entry.kind == "file":
                stamps[path] = self._write_file(target, entry)
            elif entry.kind == "link":
                os.symlink(entry.content, target)
            else:
                os.mkdir(target)
                os.chmod(target, entry.mode)
        return stamps

    def changes(self, workspace: Path, stamps: Mapping[str, Stamp]) -> Tree:
        """Keep what differs from the start. Follows no link."""
        changed: list[Entry] = []
        gone, size = dict.fromkeys(self._entries), 0
        try:
            for path, info in walk(workspace):
                gone.pop(path, None)
                if stamps.get(path) == stamp(info):
                    continue
                size += info.st_size
                if size > MAX_CHANGED_BYTES or len(changed) >= MAX_CHANGED_ENTRIES:
                    return Tree(omitted=f"over {MAX_CHANGED_ENTRIES:,} files or {MAX_CHANGED_BYTES >> 20} MiB changed")
                entry = _entry(path, f"{workspace}/{path}", info, self._store)
                if entry.kind == "file":
                    changed.append(attrs.evolve(entry, modified_ns=info.st_mtime_ns))
                elif entry != self._entries.get(path):
                    changed.append(entry)
        except OSError as error:
            if out_of_space(error):
                raise
            return Tree(omitted=f"part of the workspace could not be read: {error.strerror}")
        changed += [Entry(path=path, kind="deleted") for path in gone]
        return Tree(entries=tuple(sorted(changed, key=lambda entry: entry.path)))

    def _write_file(self, target: str, entry: Entry) -> Stamp:
        content = self._contents[entry.content]
        descriptor = os.open(target, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        try:
            if isinstance(content, Path):
                shutil.copyfile(content, target)
            else:
                while content:
                    content = content[os.write(descriptor, content) :]
            os.fchmod(descriptor, entry.mode)
            os.utime(descriptor, ns=(_START_NS, _START_NS if entry.modified_ns is None else entry.modified_ns))
            return stamp(os.fstat(descriptor))
        finally:
            os.close(descriptor)


def walk(folder: Path, leaves_out: Callable[[str], bool] | None = None) -> Iterator[tuple[str, os.stat_result]]:
    """The files, folders and links below a folder, at any depth, without following links."""
    pending = [""]
    while pending:
        prefix = pending.pop()
        with os.scandir(f"{folder}/{prefix}") as found:
            for item in found:
                if leaves_out and leaves_out(prefix + item.name):
                    continue
                info = item.stat(follow_symlinks=False)
                if stat.S_ISDIR(info.st_mode):
                    pending.append(f"{prefix}{item.name}/")
                if stat.S_IFMT(info.st_mode) in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK):
                    yield prefix + item.name, info


Source = tuple[str, str, os.stat_result]


def _sources(
    folder: Path, prefix: str, followed: tuple[Path, ...], leaves_out: Callable[[str], bool] | None
) -> Iterator[Source]:
    for count, (path, info) in enumerate(walk(folder, leaves_out and (lambda path: leaves_out(prefix + path)))):
        if count > MAX_ENTRIES:
            return
        source = folder / path
        if stat.S_ISLNK(info.st_mode) and not _stays_inside(folder, source):
            real = Path(os.path.realpath(source))
            if not (real.is_file() or real.is_dir()) or any(p.is_relative_to(real) for p in (source, *followed)):
                problem = f"{source} links to {real}, which is missing, is no file, or contains the link."
                raise EvxError("files_invalid", problem, fix="Remove the link, or replace it with a copy.")
            source, info = real, real.stat()
            if real.is_dir():
                yield from _sources(real, f"{prefix}{path}/", (*followed, folder), leaves_out)
        yield prefix + path, str(source), info


def _stays_inside(folder: Path, link: Path) -> bool:
    """Whether the link would still lead into a copy of the folder."""
    spelled = os.path.normpath(os.path.join(link.parent.relative_to(folder), os.readlink(link)))
    return not os.path.isabs(spelled) and spelled.split("/")[0] != ".."


def _bounded(folder: Path, sources: list[Source]) -> list[Source]:
    if len(sources) > MAX_ENTRIES or sum(info.st_size for _, _, info in sources) > MAX_BYTES:
        message = f"{folder} is over the limit of {MAX_ENTRIES:,} files or {MAX_BYTES >> 30} GiB."
        raise EvxError("files_too_large", message, fix="Leave out what the task does not need.")
    return sorted(sources, key=lambda source: source[0])


def _entry(path: str, source: str, info: os.stat_result, store: Store) -> Entry:
    if stat.S_ISLNK(info.st_mode):
        return Entry(path=path, kind="link", content=os.readlink(source))
    if stat.S_ISDIR(info.st_mode):
        return Entry(path=path, kind="folder", mode=info.st_mode & 0o777 | 0o700)
    with open(os.open(source, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb", buffering=0) as file:
        return Entry(path=path, kind="file", mode=info.st_mode & 0o777, content=store.put(file))


def _merged(trees: Iterable[Tree]) -> dict[str, Entry]:
    """Later entries win. An entry stays only inside a folder that stays, so nothing is written through a link."""
    latest = {entry.path: entry for tree in trees for entry in tree.entries}
    kept: dict[str, Entry] = {}
    for path, entry in sorted(latest.items()):
        parent, slash, name = path.rpartition("/")
        inside = not slash or (parent in kept and kept[parent].kind == "folder")
        if inside and entry.kind != "deleted" and name not in ("", ".", ".."):
            kept[path] = entry
    return kept


def stamp(info: os.stat_result) -> Stamp:
    return info.st_ino, info.st_size, info.st_mode, info.st_mtime_ns, info.st_ctime_ns
