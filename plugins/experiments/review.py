"""Faults in a manifest that its types do not show. Each would waste trials or bend their outcome."""

import collections
import itertools
import os
import re
import stat
from collections.abc import Iterator
from pathlib import Path

import attrs

from evx.core import registry, trees
from evx.core.errors import EvxError, suggestion
from evx.core.kit.files import invalid
from evx.core.plan import Arm, rooted
from evx.core.process import locate
from evx.plugins.experiments.manifest import INVALID, VARIANTS, Agent, Manifest, VerifierSpec
from evx.plugins.experiments.planning import make_arm, root_of

_SCRIPT = re.compile(r"[^\s-][^\s=]*\.(py|sh|bash|js|mjs|cjs|ts|rb|pl)")
_TAKES_A_VALUE = re.compile(r"--[\w-]+|-[cmo]|touch|cp|mv|tee|echo|printf")
MAX_PAIRS = 50_000
LEAST_TASKS = 6  # Fewer could all move the same way by chance, more often than one time in twenty.


def review(manifest: Manifest, path: Path, *, files: bool = True) -> None:
    root = root_of(path)
    problems = [*_tasks(manifest), *_design(manifest), *_plugins(manifest)]
    if files:
        problems += [*_missing(_folders(manifest), root), *_verifiers(manifest, root), *_agents(manifest, root)]
        problems += [] if problems else _exposed(manifest, path)
    _refuse(path, problems)


def review_verifiers(manifest: Manifest, path: Path) -> None:
    root = root_of(path)
    _refuse(path, [*_tasks(manifest), *_missing(_controls(manifest), root), *_verifiers(manifest, root)])


def review_output(manifest: Manifest, path: Path, output: Path) -> None:
    for key, folder in _folders(manifest).items():
        if output.resolve().is_relative_to((root_of(path) / folder).resolve()):
            message = f"{output} is inside {key}, so the record would be copied into trials."
            raise EvxError("output_invalid", message, fix="Name an output folder outside it.")


def review_programs(manifest: Manifest, path: Path) -> None:
    """What only the machine that runs the experiment can tell. Built-in agents look for their own program."""
    programs = {key: verifier.argv for key, verifier in manifest.keyed_verifiers.items() if verifier.argv}
    if registry.get("sandbox", make_arm(manifest, "baseline").sandbox).uses_host_programs:
        programs |= {
            key: agent.argv for key, (_, agent) in _keyed_agents(manifest).items() if agent.argv and not agent.bin
        }
    for key, argv in programs.items():
        if "/" not in argv[0] and not locate(argv[0], "", os.environ):
            message = f'{path}: {key}.argv[0] is "{argv[0]}", which is not on PATH.'
            fix = "Install it, or give its path. Each argument is an item of its own, and no shell reads them."
            raise EvxError("program_missing", message, fix=fix)


def _refuse(path: Path, problems: list[str]) -> None:
    if problems:
        raise invalid(path, INVALID, problems)


def _keyed_agents(manifest: Manifest) -> dict[str, tuple[str, Agent]]:
    """Each distinct agent, by its place in the file, with a variant that has it."""
    return {
        f"variants.{name}.agent" if variant.agent else "agent": (name, manifest.agent_of(name))
        for name, variant in manifest.named_variants.items()
    }


def _tasks(manifest: Manifest) -> Iterator[str]:
    given = [key for key in ("task", "tasks", "pack") if getattr(manifest, key)]
    if len(given) != 1:
        yield f"{' and '.join(given)} cannot be given together." if given else "task is missing."
    for id, count in collections.Counter(task.id for task in manifest.tasks or ()).items():
        if count > 1:
            yield f'tasks has {count} with the id "{id}". Give each its own `id`.'
    if manifest.pack and manifest.verifier:
        yield "verifier has no effect with a pack, whose oracles decide."
    for name, variant in manifest.named_variants.items():
        if not manifest.pack and (variant.surface or variant.pack):
            yield f"variants.{name}.{'surface' if variant.surface else 'pack'} has no effect without a `pack`."
    if not manifest.verifier and not all(task.verifier for task in manifest.keyed_tasks.values()):
        yield "verifier is missing."
    for key, verifier in manifest.keyed_verifiers.items():
        yield from (f"{key}.{problem}" for problem in _verifier_kind(verifier))
    yield from size_problems(manifest, len(manifest.keyed_tasks))


def _verifier_kind(verifier: VerifierSpec) -> Iterator[str]:
    name, known = verifier.plugin, registry.names("verifier")
    if not name:
        yield from ["argv is missing. A verifier needs it, `plugin` or `judge`."] * (
            not (verifier.argv or verifier.judge)
        )
        yield from ["options has no effect without `plugin`."] * bool(verifier.options)
    elif verifier.argv or verifier.timeout_seconds:
        yield "plugin takes `options`, and neither argv nor timeoutSeconds."
    elif name not in known:
        yield f'plugin cannot be "{name}". {suggestion(name, known)}'
    elif not hasattr(plugin := registry.get("verifier", name), "validate"):
        yield f'plugin cannot be "{name}", which has no `validate` and so is not for manifests.'
    else:
        try:
            plugin.validate(verifier.options)
        except ValueError as error:
            yield f"options.{error}"


def size_problems(manifest: Manifest, tasks: int) -> Iterator[str]:
    if tasks * manifest.repetitions > MAX_PAIRS:
        yield f"repetitions of all tasks come to over the limit of {MAX_PAIRS:,} pairs."
    if 1 < tasks < LEAST_TASKS and manifest.rule.similar_tasks:
        yield f'scope must be "these-tasks": it takes {LEAST_TASKS} tasks to conclude about others, not {tasks}.'


def _design(manifest: Manifest) -> Iterator[str]:
    if manifest.design == "sequential" and manifest.interval:
        yield "interval is for a fixed design. A sequential one has its own."
    models = [manifest.agent_of(name).model or "" for name in VARIANTS]
    for model in manifest.prices.keys() - models:
        yield f'prices has "{model}", which is not the model of a variant. {suggestion(model, filter(None, models))}'


def _plugins(manifest: Manifest) -> Iterator[str]:
    if "kind" not in manifest.execution and manifest.execution:  # The other keys mean nothing without it.
        yield f'execution.{next(iter(manifest.execution))} is not a known key. Did you mean "kind"?'
        return
    arms = {key: make_arm(manifest, name) for key, (name, _) in _keyed_agents(manifest).items()}
    problems = [problem for key, arm in arms.items() for problem in _plugin("harness", key, "harness", arm)]
    problems += _plugin("sandbox", "execution", "kind", arm := make_arm(manifest, "baseline"))
    yield from problems
    if problems:
        return
    for key, (_, agent) in _keyed_agents(manifest).items():
        if agent.mcp and not registry.get("harness", arms[key].harness).attaches_mcp:
            yield f"{key}.mcp has no effect on {agent.harness}, which cannot attach an MCP server."
        for name, server in (agent.mcp or {}).items():
            if bool(server.argv) == bool(server.url):
                yield f"{key}.mcp.{name} needs either argv or url."
    for name, variant in manifest.named_variants.items():
        if variant.pages and not getattr(registry.get("sandbox", arm.sandbox), "serves_pages", False):
            yield f'variants.{name}.pages needs a sandbox with a proxy, such as "confined", not "{arm.sandbox}".'


def _plugin(kind: str, section: str, key: str, arm: Arm) -> Iterator[str]:
    name = getattr(arm, kind)
    if name not in registry.names(kind):
        yield f'{section}.{key} cannot be "{name}". {suggestion(name, registry.names(kind))}'
        return
    try:
        registry.get(kind, name).validate(arm)
    except ValueError as error:
        yield f"{section}.{error}"


def _starts(manifest: Manifest) -> dict[str, str]:
    """The folders whose files an agent starts with."""
    named = {f"{key}.workspace": task.workspace for key, task in manifest.keyed_tasks.items()}
    named |= {f"variants.{name}.overlay": variant.overlay for name, variant in manifest.named_variants.items()}
    return {key: folder for key, folder in named.items() if folder}


def _controls(manifest: Manifest) -> dict[str, str]:
    return {
        f"{key}.controls.{name}.overlay": control.overlay
        for key, verifier in manifest.keyed_verifiers.items()
        for name, control in attrs.asdict(verifier.controls, recurse=False).items()
        if control and control.overlay
    }


def _bins(manifest: Manifest) -> dict[str, str]:
    agents = _keyed_agents(manifest).items()
    return {f"{key}.bin[{n}]": folder for key, (_, agent) in agents for n, folder in enumerate(agent.bin or ())}


def _pages(manifest: Manifest) -> dict[str, str]:
    variants = manifest.named_variants.items()
    return {
        f"variants.{name}.pages[{url!r}]": file for name, variant in variants for url, file in variant.pages.items()
    }


def _folders(manifest: Manifest) -> dict[str, str]:
    return _starts(manifest) | _controls(manifest) | _bins(manifest) | _pages(manifest)


def _missing(folders: dict[str, str], root: Path) -> Iterator[str]:
    for key, folder in folders.items():
        if not os.path.isdir(root / folder) and not (".pages[" in key and os.path.isfile(root / folder)):
            what = "does not exist" if ".pages[" in key else "is not a folder"
            yield f'{key} is "{folder}", which {what}. {_nearest(root / folder)}'.strip()


def _verifiers(manifest: Manifest, root: Path) -> Iterator[str]:
    for key, verifier in manifest.keyed_verifiers.items():
        for index, name in enumerate(verifier.files):
            if not os.path.exists(root / name):
                yield f'{key}.files[{index}] is "{name}", which does not exist. {_nearest(root / name)}'.strip()
        yield from (key + problem for problem in (verifier.judge.problems(str(root)) if verifier.judge else ()))
        for index, word in _files_in(verifier.argv or (), root):
            yield from _unusable(f"{key}.argv[{index}]", root / word, program=index == 0)


def _agents(manifest: Manifest, root: Path) -> Iterator[str]:
    """A missing script would fail every trial of both variants, and read as no difference."""
    starts = [root / folder for folder in _starts(manifest).values()]
    for key, (_, agent) in _keyed_agents(manifest).items():
        commands = {key: agent.argv} | {f"{key}.mcp.{name}": server.argv for name, server in (agent.mcp or {}).items()}
        for place, argv in commands.items():
            for index, word in _files_in(argv or (), root):
                if Path(word).is_relative_to(root):
                    yield from _unusable(f"{place}.argv[{index}]", Path(word), program=index == 0)
                elif not os.path.isabs(word) and not any(os.path.exists(start / word) for start in starts):
                    yield (
                        f'{place}.argv[{index}] is "{word}", which is not in the workspace, where the agent starts. '
                        f'For a file beside the manifest, write "{{root}}/{word.removeprefix("./")}".'
                    )


def _files_in(argv: tuple[str, ...], root: Path) -> Iterator[tuple[int, str]]:
    """The program and its script, where they are given as paths. Other arguments may name files yet to be made."""
    words = rooted(argv, str(root))
    if words and "/" in words[0]:
        yield 0, words[0]
    for index, (before, word) in enumerate(itertools.pairwise(words), 1):
        if _SCRIPT.fullmatch(word.removeprefix(str(root))) and not _TAKES_A_VALUE.fullmatch(before):
            yield index, word
            return


def _unusable(key: str, path: Path, *, program: bool) -> Iterator[str]:
    if not os.path.isfile(path):
        yield f"{key} names {path}, which is not a file. {_nearest(path)}".strip()
    elif program and not os.access(path, os.X_OK):
        yield f"{key} names {path}, which is not executable."


def _exposed(manifest: Manifest, path: Path) -> Iterator[str]:
    """What an agent is given must not hold the verifier, the known answers or a variant."""
    root = root_of(path)
    scripts = [
        word for verifier in manifest.keyed_verifiers.values() for _, word in _files_in(verifier.argv or (), root)
    ]
    hidden = {(root / word).resolve(): "the verifier" for word in scripts} | {path.resolve(): "the manifest"}
    secret = {key: name for key, name in _folders(manifest).items() if not key.endswith(".workspace")}
    folders = {(root / name).resolve(): key for key, name in secret.items()}
    shown = {
        f"execution.paths[{n}]": name for n, name in enumerate(rooted(manifest.execution.get("paths", []), str(root)))
    }
    for key, name in (_starts(manifest) | _bins(manifest) | shown).items():
        start = (root / name).resolve()
        held = [what for file, what in hidden.items() if file.is_relative_to(start)][::-1]
        held += [
            what for folder, what in folders.items() if start in folder.parents or (start == folder and key in shown)
        ]
        for target in _linked(start) if key in _starts(manifest) else ():
            held += [f"a link to {what}" for file, what in (hidden | folders).items() if _overlap(file, target)]
        if held:
            yield f"{key} holds {held[0]}, which the agent could then read. Keep the two apart."


def _linked(folder: Path) -> Iterator[Path]:
    """What links lead to outside a folder. It would be copied in."""
    targets = (os.path.realpath(folder / path) for path, info in trees.walk(folder) if stat.S_ISLNK(info.st_mode))
    return (Path(target) for target in targets if not Path(target).is_relative_to(folder))


def _overlap(one: Path, other: Path) -> bool:
    return one.is_relative_to(other) or other.is_relative_to(one)


def _nearest(path: Path) -> str:
    try:
        hint = suggestion(path.name, os.listdir(path.parent))
    except OSError:
        return ""
    return hint if hint.startswith("Did") else ""
