"""Finds a project's evals, groups and experiments, by importing the files that declare them."""

import collections
import inspect
import os
import re
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import attrs

from evx.core.errors import EvxError, describe, suggestion
from evx.core.kit.dotenv import load_dotenv
from evx.plugins.suites import declarations
from evx.plugins.suites.cases import named_cases
from evx.plugins.suites.declarations import Config, Evaluation, Experiment, Group
from evx.plugins.suites.layout import CONFIG, GROUP_FILES, is_eval_file, root_above
from evx.plugins.suites.reads import Reads
from evx.plugins.suites.sources import Sources

T = TypeVar("T")
INVALID = "suite_invalid"
_LOOKS_LIKE_EVAL = re.compile(rb"(?m)^(async )?def test\w*\(\s*t\s*[,:)]")
_LOOKS_LIKE_EXPERIMENT = re.compile(rb"(?m)^experiment\s*[:=]|\bExperiment\(")
_TEST = re.compile(rb"(?m)^(?:async )?def (test(?:_\w*)?)\(")
_DEFAULTS = Evaluation()


@attrs.frozen(kw_only=True, eq=False)
class Definition:
    """One eval function. With cases, it is several evals."""

    id: str
    file: str
    function: Callable[..., object]
    options: Evaluation

    def path(self, name: str | os.PathLike[str]) -> Path:
        return Path(self.file).parent / name


@attrs.frozen(kw_only=True, eq=False)
class Band:
    """A group where it is declared."""

    id: str
    file: str
    group: Group


@attrs.define(eq=False)
class Eval:
    """What an experiment's `evals` predicate is given."""

    id: str
    definition: Definition
    case: Any = None
    band: Band | None = None

    @property
    def tags(self) -> tuple[str, ...]:
        return self.definition.options.tags

    @property
    def metadata(self) -> dict[str, Any]:
        return self.definition.options.metadata

    @property
    def description(self) -> str:
        return (
            self.definition.options.description or (self.definition.function.__doc__ or "").strip().partition("\n")[0]
        )


@attrs.frozen(kw_only=True, eq=False)
class Variant:
    """An experiment where it is declared."""

    id: str
    file: str
    experiment: Experiment


class Project:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.environment = dict(os.environ)  # Before any setup adds to it.
        self.sources = Sources(root)
        self.sources.install()
        self.reads = Reads(self.sources)
        config = str(root / CONFIG)
        self.config = self._declared(config, "config", Config) if os.path.isfile(config) else Config()
        files = list(_python_files(f"{root}/evals"))
        self.evals = self._evals(files)
        for file in files:
            if os.path.basename(file) in GROUP_FILES:
                self._gather(file)
        self.variants = dict(sorted(self._variants()))

    @classmethod
    def here(cls, folder: Path | None = None) -> "Project":
        """The project that the folder is in. Its `.env` and the current folder's are loaded first."""
        folder = (folder or Path()).resolve()
        root = root_above(folder) or folder
        if not (root / CONFIG).is_file() and not (root / "evals").is_dir():
            message = f"{folder} has no evals/ folder, and no {CONFIG} is in it or above it."
            raise EvxError("suite_not_found", message, fix=["evx", "suite", "init", "--example"])
        load_dotenv()
        load_dotenv(root)
        return cls(root)

    def invalid(self, file: str, problem: str, line: int | None = None) -> EvxError:
        name = self.sources.relative(file)
        message = f"{name}{f':{line}' if line else ''}: {problem}"
        return EvxError(INVALID, message, fix="Correct the file.", details={"file": name, "line": line})

    def guarded(self, file: str, work: Callable[[], T]) -> T:
        """Run code of the user's. A failure is named by the last line of theirs that it passed through."""
        try:
            return work()
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            frames = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
            places: list[tuple[str, int | None]] = [each for each in frames if each[0] in self.sources.files]
            problem = describe(error) + _hint(error)
            if isinstance(error, SyntaxError) and (error.filename or file) in self.sources.files:
                places.append((error.filename or file, error.lineno))
                problem = f"SyntaxError: {error.msg}"
            where, line = places[-1] if places else (file, None)
            if where != file and places[0][0] == file:
                problem += f" (imported from {self.sources.relative(file)}:{places[0][1]})"
            raise self.invalid(where, _redacted(problem), line) from None

    def _declared(self, file: str, name: str, kind: type[T]) -> T:
        found = vars(self.guarded(file, lambda: self.sources.run(file))).get(name)
        if not isinstance(found, kind):
            raise self.invalid(file, f"it must have a line `{name} = {kind.__name__}(...)`.")
        return found

    def _evals(self, files: list[str]) -> dict[str, Eval]:
        found: dict[str, Eval] = {}
        for definition in (each for file in files if is_eval_file(file) for each in self._definitions(file)):
            for name, case in self.guarded(definition.file, lambda: named_cases(definition)):  # noqa: B023
                id = "/".join(filter(None, (definition.id, name)))
                if id in found:
                    other = self.sources.relative(found[id].definition.file)
                    raise self.invalid(definition.file, f'the id "{id}" is also that of an eval in {other}.')
                found[id] = Eval(id, definition, case)
        for file in files:
            if file not in self.sources.files and _LOOKS_LIKE_EVAL.search(Path(file).read_bytes()):
                name = os.path.basename(file).removesuffix(".py")
                raise self.invalid(file, f"it looks like an eval, but would never run. Name it {name}.eval.py.")
        return dict(sorted(found.items()))

    def _definitions(self, file: str) -> Iterator[Definition]:
        module = self.guarded(file, lambda: self.sources.run(file))
        stem = re.sub(r"(?i)[./]eval\.py$", "", self.sources.relative(file))[len("evals/") :]
        written = [name.decode() for name in _TEST.findall(self.sources.file(file).content)]
        tests = {
            name: each
            for name, each in vars(module).items()
            if name in written
            or (inspect.isfunction(each) and (re.match("test(_|$)", name) or hasattr(each, "evx_options")))
        }
        for name in [name for name, count in collections.Counter(written).items() if count > 1]:
            raise self.invalid(file, f"it defines {name} twice, so the first would never run.")
        for name, each in vars(module).items():
            if isinstance(each, type) and name.startswith("Test") and any(key.startswith("test") for key in vars(each)):
                raise self.invalid(file, f"the methods of {name} would never run. An eval is a plain function.")
        if not tests:
            raise self.invalid(file, "it has no function named `test` or `test_...`.")
        for name, function in tests.items():
            options = getattr(function, "evx_options", _DEFAULTS)
            id = "/".join(filter(None, (stem, "" if name == "test" else name.removeprefix("test_")))) or "eval"
            if problem := _unfit(function, options):
                raise self.invalid(file, f"{name} {problem}")
            yield Definition(id=id, file=file, function=function, options=options)

    def _gather(self, file: str) -> None:
        folder = os.path.dirname(self.sources.relative(file))[len("evals/") :]
        band = Band(id=folder or "evals", file=file, group=self._declared(file, "group", Group))
        below = {
            id[len(folder) :].lstrip("/"): each
            for id, each in self.evals.items()
            if each.definition.file.startswith(f"{os.path.dirname(file)}/")
        }
        for member in band.group.members or ("",):
            named = [each for id, each in below.items() if not member or f"{id}/".startswith(f"{member}/")]
            if not named:
                raise self.invalid(file, f'no eval below it is "{member}". {suggestion(member, list(below)[:20])}')
            for each in named:
                if each.band not in (None, band):
                    raise self.invalid(file, f'"{each.id}" is also in the group {each.band and each.band.id}.')
                each.band = band

    def _variants(self) -> Iterator[tuple[str, Variant]]:
        """Only files that say so are imported: the folder may also hold a manifest's scripts."""
        for file in _python_files(f"{self.root}/experiments"):
            id = self.sources.relative(file)[len("experiments/") : -len(".py")]
            if "/_" not in f"/{id}" and _LOOKS_LIKE_EXPERIMENT.search(Path(file).read_bytes().lstrip(b"\xef\xbb\xbf")):
                yield id, Variant(id=id, file=file, experiment=self._declared(file, "experiment", Experiment))


def _python_files(folder: str) -> Iterator[str]:
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__pycache__", "node_modules")))
        yield from (f"{parent}/{name}" for name in sorted(names) if name.endswith(".py") and not name.startswith("."))


def _unfit(function: Callable[..., object], options: Evaluation) -> str | None:
    if not inspect.isfunction(function):
        return "has a decorator that does not return a function."
    if any(mark.name == "parametrize" for mark in getattr(function, "pytestmark", ())):
        return "uses pytest's parametrize. Write @evaluation(cases=...)."
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        return "yields, so its body would never run."
    wanted = ("t",) if options.cases is None else ("t", "case")
    if function.__code__.co_argcount != len(wanted):
        try:
            inspect.signature(function).bind(*wanted)
        except TypeError:
            return f"must take ({', '.join(wanted)}), since it has {'no ' * (options.cases is None)}cases."
    return None


def _hint(error: BaseException) -> str:
    """The nearest name, for a misspelt argument or import."""
    from evx.plugins.suites import api

    if wrong := re.match(r"(\w+)\.__init__\(\) got an unexpected keyword argument '(\w+)'", str(error)):
        kind: Any = getattr(api, wrong[1], None) or getattr(declarations, wrong[1], None)
        return f". {suggestion(wrong[2], attrs.fields_dict(kind))}" if kind and attrs.has(kind) else ""
    if wrong := re.match(r"cannot import name '(\w+)' from 'evx.plugins.suites'", str(error)):
        return f". {suggestion(wrong[1], api.__all__)}"
    return ""


def _redacted(text: str) -> str:
    from evx.core.kit.redaction import Redaction

    return Redaction().prose(text)
