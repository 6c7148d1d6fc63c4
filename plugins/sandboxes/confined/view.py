"""Which of the host's files a confined agent sees. All of them are read-only."""

import functools
import glob
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

import attrs

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store")
# Not all of /etc, which holds keys and passwords that root can read.
_ETC = (
    *("alternatives", "ld.so.cache", "passwd", "group", "nsswitch.conf", "hosts", "localtime", "os-release"),
    *("ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "ca-certificates", "pki/tls/certs", "pki/ca-trust"),
    *("crypto-policies", "protocols", "services", "mime.types", "fonts", "python3*", "java*", "perl"),
)
_PREFIX_MARKS = ("pyvenv.cfg", "conda-meta", "include/node", "include/python3*")
_PREFIX_PARTS = ("bin", "lib", "lib64", "libexec", "include", "ssl", "pyvenv.cfg")


@attrs.frozen
class View:
    """The deeper path wins, so a project under /usr is hidden, and a script in that project can be shown."""

    shown: tuple[Path, ...]
    hidden: tuple[Path, ...]
    links: tuple[tuple[Path, str], ...]

    @classmethod
    def of(cls, paths: Iterable[Path], hidden: Iterable[Path]) -> "View":
        links: dict[Path, str] = {}
        real = {_resolve(path, links) for path in (*_system(), *paths)}
        whole = cls(
            tuple(sorted(path for path in real if path.exists())), tuple(sorted({p.resolve() for p in hidden})), ()
        )
        return cls(
            shown=tuple(path for path in whole.shown if path not in whole.hidden and not whole.shows(path.parent)),
            hidden=tuple(path for path in whole.hidden if path.is_dir() and whole.shows(path.parent)),
            links=tuple((link, target) for link, target in links.items() if not whole.shows(link.parent)),
        )

    def shows(self, path: Path) -> bool:
        for folder in (path, *path.parents):
            if folder in self.hidden or folder in self.shown:
                return folder not in self.hidden
        return False

    def arguments(self) -> list[str]:
        mounts = {path: ["--ro-bind", str(path), str(path)] for path in self.shown}
        mounts |= {path: ["--tmpfs", str(path)] for path in self.hidden}
        mounts |= {link: ["--symlink", target, str(link)] for link, target in self.links}
        return [word for path in sorted(mounts) for word in mounts[path]]


def installation(program: str, search_path: str, depth: int = 0) -> Iterator[Path]:
    """A program, what it was installed with, and the same for its interpreter."""
    found = shutil.which(program, path=search_path)
    if not found or depth > 4:
        return
    yield Path(found).absolute()
    for path in {Path(found).absolute(), Path(found).resolve()}:
        prefix = path.parent.parent
        if "node_modules" in path.parts:
            yield Path(*path.parts[: path.parts.index("node_modules") + 1])
        elif path.parent.name == "shims":  # pyenv and its like.
            yield prefix
        elif path.parent.name == "bin" and any(any(prefix.glob(mark)) for mark in _PREFIX_MARKS):
            yield from (prefix / part for part in _PREFIX_PARTS)
    with open(found, "rb") as file:
        shebang = re.match(rb"#! *(?:\S*/env +(?:-\S+ +)*)?(\S+)", file.read(256))
    if shebang:
        yield from installation(os.fsdecode(shebang[1]), search_path, depth + 1)


def files_named(argv: Iterable[str]) -> Iterator[Path]:
    """Files given by their full path, alone or as `--option=PATH`. Never a folder, which could hold anything."""
    for word in argv:
        path = word.partition("=")[2] if word.startswith("-") else word
        if path.startswith("/") and os.path.isfile(path):
            yield Path(path)


@functools.cache
def _system() -> tuple[Path, ...]:
    return tuple(map(Path, [*_SYSTEM, *(path for name in _ETC for path in glob.glob(f"/etc/{name}"))]))


def _resolve(path: Path, links: dict[Path, str], hops: int = 0) -> Path:
    """As `Path.resolve`, noting each link on the way, since the sandbox needs those too."""
    real = Path("/")
    for part in path.parts[1:]:
        real = real.parent if part == ".." else real / part
        if real.is_symlink() and hops < 40:
            links[real] = os.readlink(real)
            real = _resolve(real.parent / links[real], links, hops + 1)
    return real
