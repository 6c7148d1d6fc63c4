"""What a result depends on. An identity is three digests: of the configuration, of the eval, and of its case."""

import functools
import hashlib
import importlib.metadata
import inspect
import json
import os
import re
import shutil
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import attrs

from evx.core import registry, trees
from evx.core.errors import EvxError
from evx.core.plan import rooted
from evx.plugins.redactors.names import is_secret
from evx.plugins.suites.layers import Plugin, Scope, Shell
from evx.plugins.suites.pairs import Pair, Setup
from evx.plugins.suites.programs import OTHER_CODE, installed, mentioned
from evx.plugins.suites.project import Project

Ingredients = dict[str, str]  # By `config:`, `source:` or `data:`, and a name or path.
UNKNOWN = "unknown"
_SCOPES: tuple[Scope, ...] = ("experiment", "group", "sandbox", "eval")
_DEBRIS = re.compile(r"(^|/)(__pycache__|\.DS_Store|\.evx|\.(pytest|mypy|ruff)_cache)$")
_NOT_CODE = re.compile(r"(^|/)(\.git|\.venv|node_modules)$|\.log$")
_NO_INPUT = re.compile(r"/\.?venv/|/\.env\b|\.log$")


def is_debris(path: str) -> bool:
    """What tools leave in a folder as they pass. It is in no workspace and no identity."""
    return bool(_DEBRIS.search(path))


class Identities:
    """With `lenient`, what this machine cannot tell, such as the version of an agent that it lacks, is UNKNOWN."""

    def __init__(self, project: Project, *, lenient: bool = False) -> None:
        self._project, self._lenient = project, lenient
        self.parts: dict[str, Ingredients] = {}  # By digest.
        self._stems: dict[Setup, str] = {}
        self._configurations: dict[str, str] = {}
        self._version = functools.cache(self._probed)
        self._folder = functools.cache(self._files)
        self._arms: dict[str, Any] = {}

    def of(self, pair: Pair) -> str:
        setup = pair.setup
        if setup not in self._stems:
            if setup.arm.id not in self._configurations:
                self._configurations[setup.arm.id] = self._kept(self._configuration(setup))
            self._stems[setup] = f"{self._configurations[setup.arm.id]}-{self._kept(self._eval(setup))}"
        return f"{self._stems[setup]}-{digest(pair.eval.case)}"

    @property
    def blind(self) -> bool:
        """Whether some ingredient is UNKNOWN, so that equal things may have other digests."""
        return any(UNKNOWN in self.parts[key].values() for key in set(self._configurations.values()))

    def _kept(self, found: Iterable[tuple[str, str]]) -> str:
        ingredients = dict(found)
        self.parts[key := digest(ingredients)] = ingredients
        return key

    def _configuration(self, setup: Setup) -> Iterator[tuple[str, str]]:
        agent, experiment, arm, root = setup.agent, setup.experiment, setup.arm, self._project.root
        values: dict[str, object] = {
            "agent": [arm.harness, arm.argv, arm.env, agent.settings, arm.base_url, arm.write, arm.scripted],
            "model": arm.model,
            "effort": arm.effort,
            "flags": experiment.flags,
            "skills": agent.skills,
            "sandbox": [setup.template, experiment.sandbox_reuse, experiment.shared_state],
        }
        values |= {f"mcp.{name}": server for name, server in agent.mcp.items()}
        yield from ((f"config:{name}", digest(value)) for name, value in values.items())
        self._arms[key := digest([arm.harness, arm.argv, arm.sandbox])] = arm
        yield "config:agent.version", self._version(key)
        yield from [("config:agent.release", digest(agent.version))] if agent.version else []
        for name in filter(None, (*agent.skills, agent.overlay, *agent.bin, *agent.files, setup.template.dir)):
            yield from self._existing(root / name, setup.variant.file)
        for argv in (agent.argv, *(server.argv for server in agent.mcp.values())):
            yield from self._program(rooted(argv, str(root)))
        if callable(agent.harness):
            yield "config:agent.function", digest([_name(agent.harness), _release(agent.harness)])
            yield from self._source([setup.variant.file, *_homes(agent.harness, self._project)])
        yield from self._variables({*agent.env, *(name for server in agent.mcp.values() for name in server.env)})
        yield from self._image(setup)

    def _eval(self, setup: Setup) -> Iterator[tuple[str, str]]:
        definition, options = setup.definition, setup.definition.options
        yield from self._source([definition.file, *([setup.band.file] if setup.band else []), *_step_files(setup)])
        if options.tags or options.metadata:
            yield "config:eval", digest([options.tags, options.metadata])
        if setup.judge:
            yield "config:judge", digest(re.sub(r"&?(timeoutSeconds|apiKeyEnv)=[^&]*", "", setup.judge.spec or ""))
        for scope in _SCOPES:
            if plugins := [plugin for _, plugin in setup.scope(scope)]:
                yield f"config:{scope}.setup", digest([_described(plugin) for plugin in plugins])
                steps = (step for plugin in plugins for step in plugin.setup if isinstance(step, Shell))
                for step in steps:
                    words = rooted(re.findall(r"[^\s'\";|&<>]+", step.text), str(self._project.root))
                    base = self._project.root if scope in ("experiment", "group") else Path("/")
                    yield from self._named([str(base / word) for word in words])
        for name in filter(None, (options.workspace, *options.data)):
            yield from self._existing(definition.path(name), definition.file)

    def _variables(self, names: set[str]) -> Iterator[tuple[str, str]]:
        """A variable that is passed on may be a setting. What looks like a credential is left out, even as a hash."""
        for name in sorted(names):
            value = self._project.environment.get(name)
            if not is_secret(name) and not re.search(r"@|[A-Za-z0-9+=_]{20}", value or ""):
                yield f"config:env.{name}", UNKNOWN if value is None and self._lenient else digest(value)

    def _source(self, files: Iterable[str]) -> Iterator[tuple[str, str]]:
        sources = self._project.sources
        for path in {each for file in files for each in sources.closure(file)}:
            yield f"source:{sources.relative(path)}", sources.file(path).digest[:32]

    def _existing(self, path: Path, declared_in: str) -> Iterable[tuple[str, str]]:
        if not path.exists():
            raise self._project.invalid(declared_in, f"{self._project.sources.relative(str(path))} does not exist.")
        return self._folder(os.path.normpath(path), False)

    def _files(self, path: str, code: bool) -> list[tuple[str, str]]:
        """A file, or all that is in a folder: content and the right to execute, never the time."""
        name, state = f"data:{self._project.sources.relative(path)}", self._project.reads.state
        if not os.path.isdir(path):
            return [(name, state(path)[:32] + "x" * os.access(path, os.X_OK))]
        found = []
        for each, info in trees.walk(Path(path), lambda each: is_debris(each) or bool(code and _NOT_CODE.search(each))):
            real = os.path.realpath(f"{path}/{each}") if stat.S_ISLNK(info.st_mode) else ""
            if real and os.path.exists(real) and not f"{real}/".startswith(f"{path}/") and not path.startswith(real):
                found.append((f"{name}/{each}", digest(self._files(real, code))))
            elif real:
                found.append((f"{name}/{each}", digest(os.readlink(f"{path}/{each}"))))
            else:
                found.append((f"{name}/{each}", state(f"{path}/{each}")[:32] + "x" * bool(info.st_mode & 0o100)))
        return sorted(found) if len(found) <= 200 else [(name, digest(sorted(found)))]

    def _program(self, argv: tuple[str, ...]) -> Iterator[tuple[str, str]]:
        """An agent's or a server's command: the project's files that it names, and the program that it starts."""
        yield from self._named(argv)
        if "-m" in argv[:-1]:
            module = argv[argv.index("-m") + 1]
            yield from self._source(self._project.sources.module_files(f"{module}.__main__"))
        program = shutil.which(argv[0]) if argv else None
        if program and not re.fullmatch(r"(python|node|sh|bash|env)[\d.]*", os.path.basename(program)):
            stamp, modules = installed(program)
            yield f"config:program.{os.path.basename(program)}", digest(stamp)
            yield from self._source(each for name in modules for each in self._project.sources.module_files(name))

    def _named(self, words: Iterable[str]) -> Iterator[tuple[str, str]]:
        """The project's files among the words, what those import, and the files that any of them names.

        A script of a language whose imports evx does not follow brings the folder that it has to itself.
        """
        root = str(self._project.root)
        pending, seen = [os.path.normpath(word.rpartition("=")[2]) for word in words], set[str]()
        while pending:
            path = pending.pop()
            if path in seen or not path.startswith(f"{root}/") or not os.path.isfile(path) or _NO_INPUT.search(path):
                continue
            seen.add(path)
            folder = os.path.dirname(path)
            if path.endswith(".py"):
                yield from self._source([path])
                pending += self._project.sources.closure(path)
            else:
                shared = folder == root or folder.startswith((f"{root}/evals", f"{root}/experiments"))
                yield from self._folder(folder if OTHER_CODE.search(path) and not shared else path, True)
            pending += [os.path.normpath(f"{base}/{name}") for name in mentioned(path) for base in (folder, root)]

    def _image(self, setup: Setup) -> Iterator[tuple[str, str]]:
        if sources := getattr(registry.get("sandbox", setup.arm.sandbox), "sources", None):
            try:
                parts: Mapping[str, str | Path] = sources(setup.arm, str(self._project.root))
            except EvxError:
                if not self._lenient:
                    raise
                yield "config:sandbox.image", UNKNOWN
                return
            pieces = {
                key: self._folder(os.path.normpath(each), True) if isinstance(each, Path) else each
                for key, each in parts.items()
            }
            yield "config:sandbox.image", digest(pieces)

    def _probed(self, key: str) -> str:
        """An agent inside an image has the image's identity."""
        arm = self._arms[key]
        if not registry.get("sandbox", arm.sandbox).uses_host_programs:
            return ""
        try:
            return str(registry.get("harness", arm.harness).check(attrs.evolve(arm, env=()), str(self._project.root)))
        except EvxError:
            if self._lenient:
                return UNKNOWN
            raise


def code_files(setup: Setup) -> set[str]:
    """The user's Python files whose code an attempt may run."""
    project, agent = setup.project, setup.agent.harness
    files = [setup.definition.file, *([setup.band.file] if setup.band else []), *_step_files(setup)]
    files += [setup.variant.file, *_homes(agent, project)] if callable(agent) else []
    return {each for file in files for each in project.sources.closure(file)}


def differences(now: Ingredients, then: Ingredients) -> list[str]:
    return sorted(key for key in {*now, *then} if now.get(key) != then.get(key) and now.get(key) != UNKNOWN)


def digest(value: object) -> str:
    try:
        text = json.dumps(value, sort_keys=True, default=_plain)
    except (TypeError, ValueError):  # Keys that JSON lacks, or that cannot be sorted.
        text = _plain(repr(value))
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:24]


def _plain(value: Any) -> Any:
    """The same in every process, so without addresses and with sets in order."""
    if isinstance(value, set | frozenset):
        return sorted(map(digest, value))
    if inspect.isroutine(value) or isinstance(value, type):
        return _name(value)
    if attrs.has(type(value)):
        return attrs.asdict(value, recurse=False)
    if hasattr(value, "tolist"):  # The repr of an array leaves most of it out.
        return value.tolist()
    if " object at 0x" in repr(value) and hasattr(value, "__dict__"):
        return [_name(type(value)), vars(value)]
    return re.sub(r" at 0x[0-9a-f]+", "", value if isinstance(value, str) else repr(value))


def _described(plugin: Plugin) -> object:
    def step(each: Any) -> object:
        if not isinstance(each, Shell):
            return _name(each)
        return [each.argv, each.stdin, {name: "" if is_secret(name) else value for name, value in each.env.items()}]

    return [plugin.name, plugin.revision, plugin.key, [*map(step, plugin.setup)], [*map(step, plugin.teardown)]]


def _step_files(setup: Setup) -> list[str]:
    """A function may use anything in the file that names it."""
    owners = {"experiment": setup.variant.file, "group": setup.band and setup.band.file, "eval": setup.definition.file}
    found: list[str] = []
    for scope in _SCOPES:
        for owner, plugin in setup.scope(scope):
            if any(map(callable, (*plugin.setup, *plugin.teardown))):
                found.append(owners[owner] or "")
    return found


def _unwrapped(function: Any) -> Any:
    while isinstance(function, functools.partial):
        function = function.func
    return inspect.unwrap(function if inspect.isroutine(function) else type(function))


def _name(function: Callable[..., object]) -> str:
    found = function if isinstance(function, type) else _unwrapped(function)
    return f"{getattr(found, '__module__', '')}.{getattr(found, '__qualname__', '')}"


def _homes(function: Callable[..., object], project: Project) -> list[str]:
    return project.sources.module_files(getattr(_unwrapped(function), "__module__", None) or "evx")


def _release(function: Callable[..., object]) -> str:
    """For an agent that comes from an installed package."""
    found = _unwrapped(function)
    if "-packages/" not in (getattr(inspect.getmodule(found), "__file__", None) or ""):
        return ""
    names = importlib.metadata.packages_distributions().get(found.__module__.partition(".")[0], [])
    return " ".join(map(importlib.metadata.version, names))
