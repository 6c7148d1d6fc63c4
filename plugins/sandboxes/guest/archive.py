"""Tar archives to and from a guest. One that comes back is the agent's word, and is trusted in nothing."""

import os
import shutil
import tarfile
from collections.abc import Iterable
from pathlib import Path
from typing import IO

from evx.core import trees
from evx.core.errors import EvxError
from evx.plugins.sandboxes.guest.scripts import STATUS

Owner = tuple[int, int] | None  # None for what root keeps, and all may read.


def pack(file: IO[bytes], items: Iterable[tuple[Path, Path, Owner]]) -> None:
    """Each item is a file or folder of the host, its path in the guest, and its owner there."""
    with tarfile.open(fileobj=file, mode="w", format=tarfile.GNU_FORMAT) as archive:
        for source, target, owner in items:

            def owned(member: tarfile.TarInfo, owner: Owner = owner) -> tarfile.TarInfo:
                member.uid, member.gid = owner or (0, 0)
                member.uname = member.gname = ""
                if not owner:
                    member.mode |= 0o555 if member.mode & 0o100 else 0o444
                return member

            archive.add(source, str(target), filter=owned)
    file.seek(0)


def unpack(file: IO[bytes], folder: Path) -> str:
    """Fill an empty folder, and return the status. An entry goes only into a folder that the archive itself made."""
    folders, files, size = {""}, set[str](), 0
    file.seek(0)
    with tarfile.open(fileobj=file, mode="r:") as archive:
        for count, member in enumerate(archive):
            size += member.size
            if count > trees.MAX_ENTRIES or size > trees.MAX_BYTES:
                limit = f"{trees.MAX_ENTRIES:,} files or {trees.MAX_BYTES >> 30} GiB"
                raise EvxError("files_too_large", f"the workspace is over the limit of {limit}")
            content = archive.extractfile(member) if member.isreg() else None
            if member.name == STATUS:
                return content.read(64).decode(errors="replace").strip() if content else ""
            parent, _, name = member.name.rpartition("/")
            if member.name.startswith("/") or parent not in folders or name in ("", ".", ".."):
                raise EvxError("archive_invalid", "the workspace came back with an entry that lies outside it")
            target = folder / member.name
            if content:
                _write(target, content, member)
                files.add(member.name)
            elif member.isdir():
                target.mkdir()
                target.chmod(member.mode & 0o777 | 0o700)
                folders.add(member.name)
            elif member.issym():
                target.symlink_to(member.linkname)
            elif member.islnk() and member.linkname in files:
                os.link(folder / member.linkname, target)
    raise EvxError("archive_invalid", "the workspace came back cut short")


def _write(target: Path, content: IO[bytes], member: tarfile.TarInfo) -> None:
    with target.open("xb") as file:
        shutil.copyfileobj(content, file)
    target.chmod(member.mode & 0o777)
    os.utime(target, (member.mtime, member.mtime))
