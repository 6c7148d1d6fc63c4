"""The plan's root folder, which verifiers and scripted agents read where it lies, as a worker gets it."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import attrs

from evx.core import pins, trees
from evx.core.errors import EvxError
from evx.core.plan import Plan
from evx.core.store import Store, sha256_of

IGNORE_FILE = ".evxignore"
_STAYING = (
    ".git",
    ".env",
    ".env.*",
    ".envrc",
    ".netrc",
    ".npmrc",
    ".pypirc",
    "__pycache__",
    ".*_cache",
    ".evx",
    ".evx-draft-*",
)
_STAYING_MARKS = ("journal.jsonl", "pyvenv.cfg", "conda-meta")  # Of runs, and of environments, which cannot be moved.


@attrs.frozen
class Project:
    tree: str
    outside: tuple[trees.Entry, ...]  # Files beyond the root that the plan names, by their full paths.


def freeze(plan: Plan, store: Store) -> Project:
    """The whole root, not only what is pinned: a verifier that lacked its expected answer could pass anything."""
    root = Path(plan.root)
    if root.resolve() in (Path("/"), *_private()):
        message = f"Workers get a copy of the project's folder, and that would be all of {root}."
        raise EvxError("project_too_wide", message, fix="Move the project into a folder of its own.")
    try:
        tree = trees.freeze(root, store, _staying(root))
    except EvxError as error:
        raise EvxError(error.code, error.message, fix=f"If trials do not need it, name it in {IGNORE_FILE}.") from None
    named = {*plan.pins, *pins.pin([arm.argv for arm in plan.arms], root, "agent")}
    paths = {path for pin in named if (path := Path(os.path.normpath(root / pin.path))).is_file()}
    sent = {root / entry.path for entry in trees.load(tree, store).entries}
    for path in sorted(path for path in paths - sent if path.is_relative_to(root) and path.resolve() not in sent):
        message = f"The plan names {path}, which is among the files that workers do not get."
        raise EvxError("file_not_sent", message, fix="Name a program on the workers' PATH, or move the file.")
    return Project(tree, tuple(_entry(path, store) for path in sorted(paths) if not path.is_relative_to(root)))


def lay_out(project: Project, plan: Plan, store: Store, mirror: Path) -> Plan:
    """Write the files under their full paths below `mirror`, and give the plan that uses them there."""
    root = Path(f"{mirror}{plan.root}")
    root.parent.mkdir(parents=True)
    trees.Layout(store, [project.tree]).write(root)
    installed = set()  # The worker has the very file, and with it whatever lies around it.
    for entry in project.outside:
        (copy := Path(f"{mirror}{entry.path}")).parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(store.read(entry.content))
        copy.chmod(entry.mode)
        if os.path.isfile(entry.path) and sha256_of(Path(entry.path)) == entry.content:
            installed.add(entry.path)
    copied = {entry.path for entry in project.outside} - installed

    def moved(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: moved(each) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return type(value)(map(moved, value))
        if not isinstance(value, str):
            return value
        path = value.partition("=")[2] if value.startswith("-") else value
        own = f"{path}/".startswith(f"{plan.root}/") or path in copied
        return f"{value.removesuffix(path)}{mirror}{path}" if own else value

    return attrs.evolve(_with_commands(plan, moved), root=str(root))


def _with_commands(plan: Plan, change: Callable[[Any], Any]) -> Plan:
    """Elsewhere in a plan, what looks like a path of this machine may be one of a URL or of a container."""
    arms = [
        attrs.evolve(
            arm,
            argv=change(arm.argv),
            options=change(arm.options),
            sandbox_options=_changed(arm.sandbox_options, change, "paths", "context", "dockerfile", "file"),
        )
        for arm in plan.arms
    ]
    tasks = [
        attrs.evolve(
            task,
            checks=tuple(attrs.evolve(each, options=_changed(each.options, change, "argv")) for each in task.checks),
        )
        for task in plan.tasks
    ]
    return attrs.evolve(plan, arms=tuple(arms), tasks=tuple(tasks))


def _changed(options: dict[str, Any], change: Callable[[Any], Any], *keys: str) -> dict[str, Any]:
    return options | {key: change(options[key]) for key in keys if key in options}


def _entry(path: Path, store: Store) -> trees.Entry:
    with path.open("rb") as file:
        return trees.Entry(path=str(path), kind="file", mode=path.stat().st_mode & 0o777, content=store.put(file))


def _private() -> tuple[Path, Path]:
    return Path.home().resolve(), Path(tempfile.gettempdir()).resolve()


def _staying(root: Path) -> Callable[[str], bool]:
    import pathspec

    file, private = root / IGNORE_FILE, _private()
    own = file.read_text("utf-8-sig", "replace").splitlines() if file.is_file() else []
    rules = pathspec.GitIgnoreSpec.from_lines([*_STAYING, *own])

    def stays(path: str) -> bool:
        if not (place := root / path).is_dir():
            return rules.match_file(path)
        marked = any(os.path.exists(place / mark) for mark in _STAYING_MARKS)
        said = rules.check_file(f"{path}/").include
        return marked or place.resolve() in private if said is None else said

    return stays
