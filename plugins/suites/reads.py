"""The files that a suite's code reads, as Python's audit hook reports them. A result stands while they do."""

import contextlib
import contextvars
import dis
import hashlib
import importlib.util
import os
import re
import stat
import sys
import tempfile
import traceback
from collections.abc import Collection, Iterator
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

from evx.plugins.suites.sources import Sources, is_standard

Read = dict[str, str]  # The state of each path. That of a folder's listing ends in a slash.
_STORES = {"STORE_GLOBAL", "STORE_SUBSCR", "STORE_ATTR", "setdefault", "update", "append", "extend"}
_ANYONE = ""  # Stands for the file of a read that a pool's thread made with no code of the user's on its stack.
_EVENTS = frozenset({"open", "os.listdir", "os.scandir", "subprocess.Popen", "sqlite3.connect"})
_NOT_DATA = re.compile(
    r"/(\.evx|\.git|\.env(\.[^/]*)?|(site|dist)-packages|node_modules)(/|$)|\.log$"
    r"|/evx-[0-9a-f]{12}-|/[0-9a-f]{12}/(evidence|sightings)"  # A run's temporary folder, and its record.
)
_own: contextvars.ContextVar[Read | None] = contextvars.ContextVar("own", default=None)
_paused = contextvars.ContextVar("paused", default=False)
_watching: list["Reads"] = []


class Reads:
    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        root = Path(sources.root)
        repository = (each for each in (root, *root.parents) if (each / ".git").exists() and each != Path.home())
        area = next(repository, root)
        self._area = f"{root if Path(tempfile.gettempdir()).resolve().is_relative_to(area) else area}/"
        self._shared: dict[str, Read] = {}  # By the file whose code holds what was read.
        self._keeps: dict[CodeType, bool] = {}
        self._written: set[str] = set()
        self._states: dict[str, tuple[object, str]] = {}
        if not _watching:
            sys.addaudithook(_audit)
        _watching[:] = [self]

    @contextlib.contextmanager
    def attempt(self, own: Read) -> Iterator[None]:
        """What is read in this context, and in copies of it, is one attempt's own."""
        token = _own.set(own)
        try:
            yield
        finally:
            _own.reset(token)

    def of(self, own: Read, files: Collection[str]) -> Read:
        """With what these files have loaded for any attempt to use: at import, in a setup, or into a cache."""
        shared = (self._shared.get(file, {}).copy() for file in (*files, _ANYONE))
        found = {path: state for each in shared for path, state in each.items()} | own
        if any(re.search(rb"import_module|__import__", self._sources.file(file).content) for file in files):
            found |= {self._sources.relative(path): self.state(path) for path in self._sources.helpers - set(files)}
        return dict(sorted(found.items()))

    def changed(self, read: Read) -> list[str]:
        return [path for path, state in read.items() if self.state(os.path.join(self._sources.root, path)) != state]

    def state(self, path: str) -> str:
        with paused():
            try:
                if path.endswith("/"):
                    names = sorted(name for name in os.listdir(path) if not name.startswith((".", "__pycache__")))
                    return hashlib.sha256(repr(names).encode()).hexdigest()
                info = os.stat(path)
                stamp = info.st_ino, info.st_size, info.st_mtime_ns, info.st_ctime_ns
                if stat.S_ISREG(info.st_mode) and self._states.get(path, (None,))[0] != stamp:
                    with open(path, "rb") as file:
                        self._states[path] = stamp, hashlib.file_digest(file, "sha256").hexdigest()
                return self._states[path][1] if stat.S_ISREG(info.st_mode) else "no file"
            except OSError:
                return "absent"

    def hear(self, event: str, arguments: tuple[Any, ...], frame: FrameType) -> None:
        if event == "subprocess.Popen":
            words = [arguments[1]] if isinstance(arguments[1], str | bytes | os.PathLike) else arguments[1]
            named = (part for word in words for part in (os.fsdecode(word), *os.fsdecode(word).split()))
            for path in filter(os.path.isfile, (os.path.join(os.fsdecode(arguments[2] or ""), each) for each in named)):
                self._note(path, frame)
        elif not isinstance(arguments[0], int):
            path = os.fsdecode(arguments[0] or ".")
            if event == "open" and arguments[1] is None and not os.path.isabs(path):
                return  # It may be relative to a descriptor.
            if event == "open" and arguments[2] & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL):
                if arguments[2] & (os.O_TRUNC | os.O_EXCL) and (path := os.path.abspath(path)).startswith(self._area):
                    self._written.add(path)
            else:
                self._note(path, frame, listing=event.startswith("os."))

    def _note(self, path: str, frame: FrameType, listing: bool = False) -> None:
        path = os.path.abspath(path)
        if not f"{path}/".startswith(self._area) or _NOT_DATA.search(path, len(self._area) - 1):
            return
        if "/__pycache__/" in path:
            path = importlib.util.source_from_cache(path)
        if path in self._written or (path.endswith(".py") and _is_machinery(frame)):
            return
        stack = [each.f_code for each, _ in traceback.walk_stack(frame)]
        callers, own = list(self._callers(stack)), _own.get()
        if listing and any(
            "importlib" in code.co_filename for code in stack[: stack.index(callers[0]) if callers else None]
        ):
            return
        keeper = next((code for code in callers if code.co_name == "<module>"), None)
        keeper = keeper or (next(iter(callers), None) if own is None else next(filter(self._may_keep, callers), None))
        readers = [] if own is None else [own]
        if keeper or (own is None and all(map(is_standard, (code.co_filename for code in stack)))):
            readers.append(self._shared.setdefault(keeper.co_filename if keeper else _ANYONE, {}))
        for read in readers:
            read.setdefault(self._sources.relative(path) + "/" * listing, self.state(path + "/" * listing))

    def _callers(self, stack: list[CodeType]) -> Iterator[CodeType]:
        """The user's own functions, from the innermost up to the module that is being imported."""
        for code in stack:
            if code.co_filename in self._sources.files:
                yield code
                if code.co_name == "<module>":
                    return

    def _may_keep(self, code: CodeType) -> bool:
        """Whether a function could hold on to what it reads, for attempts that then read nothing themselves."""
        if code not in self._keeps:
            stores = {each.opname for each in dis.get_instructions(code)} | set(code.co_names)
            source = self._sources.files[code.co_filename].content.split(b"\n", code.co_firstlineno - 1)[-1]
            cached = re.match(rb"(\s*@.*\n)*?\s*@\S*(cache|memo)", source)
            kinds = {"STORE_GLOBAL"} if code.co_name.startswith("test") else _STORES
            self._keeps[code] = bool(cached or stores & kinds)
        return self._keeps[code]


@contextlib.contextmanager
def paused() -> Iterator[None]:
    """For evx's own reading."""
    token = _paused.set(True)
    try:
        yield
    finally:
        _paused.reset(token)


def _is_machinery(frame: FrameType | None) -> bool:
    """Whether source is being read in order to import it, or to show it in a traceback."""
    for _ in range(4):
        if frame and frame.f_globals.get("__name__") in (Sources.__module__, "linecache", "tokenize"):
            return True
        frame = frame and frame.f_back
    return False


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _EVENTS and not _paused.get():
        with contextlib.suppress(ValueError, TypeError, OSError):  # The call itself will report a bad argument.
            _watching[0].hear(event, arguments, sys._getframe(1))
