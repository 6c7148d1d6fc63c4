"""The project's Python files. Each is read once, so the code that runs is the code that was hashed."""

import ast
import contextlib
import hashlib
import importlib.machinery
import importlib.util
import os
import re
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import attrs

from evx.plugins.suites import asserts
from evx.plugins.suites.declarations import NEUTRAL

_INSTALLED = re.compile(r"/(site|dist)-packages/")
_STDLIB = sysconfig.get_path("stdlib") + "/"
_DECLARES = re.compile(rf"\b({'|'.join(NEUTRAL)})\s*=".encode())
_PACKAGE = "evx.plugins.suites"
_DECLARATIONS = ("Experiment", "evaluation", "Config", "Judge", "shell", "command")


@attrs.define
class File:
    content: bytes
    digest: str
    imports: list[tuple[int, str]] = attrs.Factory(list)  # Each with its number of leading dots.
    needs: list[str] | None = None  # The project's files that those names lead to.


class Sources:
    """Also the import hook for the project's modules. It keeps no bytecode, which could outlive a quick edit."""

    def __init__(self, root: Path) -> None:
        self.root = str(root)
        self.files: dict[str, File] = {}
        self.helpers: set[str] = set()  # The files that were imported by name.
        self._closures: dict[str, frozenset[str]] = {}
        self._found: dict[tuple[str, str], list[str]] = {}
        self._path = [self.root, f"{root}/evals", f"{root}/experiments"]
        self._added: list[str] = []

    def install(self) -> None:
        """A process holds one project at a time."""
        for earlier in [finder for finder in sys.meta_path if isinstance(finder, Sources)]:
            earlier.uninstall()
        self._added = [entry for entry in self._path if entry not in sys.path]
        for entry in self._added:  # The folders come last, so that `experiments/http.py` hides no library.
            sys.path.insert(0 if entry == self.root else len(sys.path), entry)
        sys.meta_path.insert(sys.meta_path.index(importlib.machinery.PathFinder), self)
        importlib.invalidate_caches()

    def uninstall(self) -> None:
        sys.meta_path.remove(self)
        sys.path[:] = [entry for entry in sys.path if entry not in self._added]
        for name, module in list(sys.modules.items()):
            if isinstance(getattr(module, "__loader__", None), _Loader) or name.split(".")[0] in (
                "evals",
                "experiments",
            ):
                del sys.modules[name]

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> Any:
        if name.partition(".")[0] == "evx":
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, path, target)
        if spec and spec.origin and spec.origin.startswith(f"{self.root}/") and is_own(spec.origin):
            spec.loader = _Loader(name, spec.origin, self)
            self.helpers.add(spec.origin)
        return spec

    def run(self, path: str) -> ModuleType:
        """Import a file by its path, under the name that an `import` would give it."""
        name = ".".join(part.replace(".", "_") for part in self.relative(path).removesuffix(".py").split("/"))
        if getattr(module := sys.modules.get(name), "__file__", None) == path:
            assert module
            return module
        module = sys.modules[name] = ModuleType(name)
        module.__file__, module.__package__ = path, name.rpartition(".")[0]
        module.__loader__ = _Loader(name, path, self)
        exec(self.code(path), vars(module))
        return module

    def relative(self, path: str) -> str:
        return path[len(self.root) + 1 :] if path.startswith(f"{self.root}/") else os.path.relpath(path, self.root)

    def code(self, path: str) -> CodeType:
        tree = self._parsed(path)
        if path.startswith(f"{self.root}/evals/"):
            tree = asserts.counted(tree)
        return compile(tree, path, "exec", dont_inherit=True, optimize=0)

    def file(self, path: str) -> File:
        if path not in self.files:
            with contextlib.suppress(SyntaxError, ValueError):  # Only what imports it will fail.
                self._parsed(path)
        return self.files[path]

    def closure(self, path: str) -> frozenset[str]:
        """The file and every file of the user's own that it may import, inside functions too."""
        if path not in self._closures:
            found, pending = {path}, [path]
            while pending:
                fresh = set(self._needs(pending.pop())) - found
                found |= fresh
                pending += fresh
            self._closures[path] = frozenset(found)
        return self._closures[path]

    def module_files(self, name: str, beside: str = "") -> list[str]:
        """The files of the user's own that importing a dotted name runs."""
        if (name, beside) not in self._found:
            self._found[name, beside] = list(self._search(name.split("."), beside))
        return self._found[name, beside]

    def _search(self, parts: list[str], beside: str) -> Iterator[str]:
        if parts[0] == "evx" or (parts[0] in sys.stdlib_module_names and not beside):
            return
        top = sys.modules.get(parts[0])
        homes = [
            os.path.dirname(each) for each in getattr(top, "__path__", None) or [getattr(top, "__file__", "") or ""]
        ]
        for home in dict.fromkeys([beside, *homes, *self._path, *sys.path]):
            if os.path.isabs(home) and is_own(f"{home}/x.py"):
                yield from _files_of(home, parts)

    def _needs(self, path: str) -> list[str]:
        file, folder = self.file(path), os.path.dirname(path)
        if file.needs is None:
            file.needs = []
            for dots, name in file.imports:
                if dots:
                    package = os.path.normpath(folder + "/.." * (dots - 1))
                    file.needs += _files_of(os.path.dirname(package), [os.path.basename(package), *name.split(".")])
                else:  # A script finds its neighbours too.
                    file.needs += self.module_files(name, "" if path in self.helpers else folder)
        return file.needs

    def _parsed(self, path: str) -> ast.Module:
        if path not in self.files:
            self.files[path] = file = File(b"", "")  # Known from here on, so that reading it is not taken for data.
            file.content = Path(path).read_bytes()
            file.digest = _digest(file.content)
        file = self.files[path]
        tree = ast.parse(file.content, path)
        declares = _DECLARES.search(file.content)
        nested = re.search(rb"(?m)^[ \t]+(import|from) |[:;] *(import|from) |import_module|__import__", file.content)
        nodes = list(ast.walk(tree)) if declares or nested else tree.body
        file.imports = [each for node in nodes for each in _imports(node)]
        if declares:
            file.digest = _digest(_without_neutral(file.content, _declarations(nodes, file)))
        return tree


class _Loader(importlib.machinery.SourceFileLoader):
    def __init__(self, name: str, path: str, sources: Sources) -> None:
        super().__init__(name, path)
        self._sources = sources

    def get_code(self, fullname: str) -> CodeType:
        return self._sources.code(self.path)


def is_standard(path: str) -> bool:
    return path.startswith((_STDLIB, "<frozen ")) and not _INSTALLED.search(path)


def is_own(path: str) -> bool:
    """Whether it is Python source that was not installed from a package."""
    return path.endswith(".py") and not path.startswith(_STDLIB) and not _INSTALLED.search(path)


def _files_of(home: str, parts: list[str]) -> Iterator[str]:
    for part in filter(None, parts):
        home = f"{home}/{part}"
        yield from filter(os.path.isfile, (f"{home}.py", f"{home}/__init__.py"))
        if not os.path.isdir(home):
            return


def _imports(node: ast.AST) -> Iterator[tuple[int, str]]:
    match node:
        case ast.Import(names=names):
            yield from ((0, each.name) for each in names)
        case ast.ImportFrom(module=module, names=names, level=dots):
            yield from ((dots, ".".join(filter(None, (module, each.name)))) for each in names)
        case ast.Call(args=[ast.Constant(value=str(name)), *_]) if _called(node) in ("import_module", "__import__"):
            yield 0, name


def _called(call: ast.Call) -> str:
    return getattr(call.func, "id", None) or getattr(call.func, "attr", "")


def _declarations(nodes: Sequence[ast.AST], file: File) -> list[ast.Call]:
    """The calls that are surely of evx's own names, and not of a class of the user's that is named alike."""
    imported = [(name.startswith(f"{_PACKAGE}."), name.rpartition(".")[2]) for _, name in file.imports]
    ours = {each for each in _DECLARATIONS if (True, each) in imported or (True, "*") in imported}
    ours -= {name for own, name in imported if not own} | {
        getattr(node, "name", None) for node in nodes if not isinstance(node, ast.alias)
    }
    spellings = ours | {f"{module}.{each}" for module in ("suites", _PACKAGE) for each in _DECLARATIONS}
    calls = (node for node in nodes if isinstance(node, ast.Call) and _called(node) in _DECLARATIONS)
    return [call for call in calls if ast.unparse(call.func) in spellings]


def _without_neutral(content: bytes, calls: Sequence[ast.Call]) -> bytes:
    """The source with the arguments that bear on no result cut out, each with the comma that it brought."""
    content = importlib.util.decode_source(content).encode()
    starts = [0, *(found.end() for found in re.finditer(b"\n", content))]
    kept = bytearray(content)

    def span(node: Any) -> tuple[int, int, bool]:
        ends = starts[node.lineno - 1] + node.col_offset, starts[node.end_lineno - 1] + node.end_col_offset
        return *ends, getattr(node, "arg", None) in NEUTRAL

    for call in calls:
        spans = sorted(map(span, (*call.args, *call.keywords)))
        for index, (start, end, neutral) in enumerate(spans):
            if not all(each[2] for each in spans[:index]):
                start = content.rindex(b",", spans[index - 1][1], start)
            elif index + 1 < len(spans):
                end = spans[index + 1][0]
            if neutral:
                kept[start:end] = b"\0" * (end - start)
    return bytes(kept).replace(b"\0", b"")


def _digest(content: bytes) -> str:
    return hashlib.sha256(content.replace(b"\r\n", b"\n").removeprefix(b"\xef\xbb\xbf")).hexdigest()
