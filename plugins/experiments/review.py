"""Faults in a manifest that its types do not show. Each would waste trials or bend their outcome."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from evx.core import registry
from evx.core.errors import EvxError, suggestion
from evx.core.kit.files import invalid
from evx.core.plan import rooted
from evx.core.process import locate
from evx.plugins.experiments.manifest import INVALID, Manifest
from evx.plugins.experiments.planning import VARIANTS, make_arm, root_of

_SCRIPT = re.compile(r"[^\s-][^\n=]*\.(py|sh|bash|js|mjs|cjs|ts|rb|pl)")


def review(manifest: Manifest, path: Path, *, files: bool = True) -> None:
    root = root_of(path)
    problems = [*_plugins(manifest)]
    if files:
        problems += [*_missing(_folders(manifest), root), *_verifier(manifest, root), *_agent(manifest, root)]
        problems += [] if problems else _exposed(manifest, path)
    _refuse(path, problems)


def review_verifier(manifest: Manifest, path: Path) -> None:
    controls = {key: folder for key, folder in _folders(manifest).items() if key.startswith("verifier.")}
    _refuse(path, [*_missing(controls, root_of(path)), *_verifier(manifest, root_of(path))])


def review_output(manifest: Manifest, path: Path, output: Path) -> None:
    for key, folder in _folders(manifest).items():
        if output.resolve().is_relative_to((root_of(path) / folder).resolve()):
            message = f"{output} is inside {key}, so the record would be copied into trials."
            raise EvxError("output_invalid", message, fix="Name an output folder outside it.")


def review_programs(manifest: Manifest, path: Path) -> None:
    """What only the machine that runs the experiment can tell. Built-in agents look for their own program."""
    programs = {"verifier.argv": manifest.verifier.argv}
    if manifest.agent.argv and registry.get("sandbox", make_arm(manifest, "").sandbox).uses_host_programs:
        programs["agent.argv"] = manifest.agent.argv
    for key, argv in programs.items():
        if "/" not in argv[0] and not locate(argv[0], "", os.environ):
            message = f'{path}: {key}[0] is "{argv[0]}", which is not on PATH.'
            fix = "Install it, or give its path. Each argument is an item of its own, and no shell reads them."
            raise EvxError("program_missing", message, fix=fix)


def _refuse(path: Path, problems: list[str]) -> None:
    if problems:
        raise invalid(path, INVALID, problems)


def _plugins(manifest: Manifest) -> Iterator[str]:
    arm = make_arm(manifest, "")
    if "kind" not in manifest.execution and manifest.execution:  # The other keys mean nothing without it.
        yield f'execution.{next(iter(manifest.execution))} is not a known key. Did you mean "kind"?'
        return
    for kind, name, section, key in (
        ("harness", arm.harness, "agent", "harness"),
        ("sandbox", arm.sandbox, "execution", "kind"),
    ):
        if name in registry.names(kind):
            try:
                registry.get(kind, name).validate(arm)
            except ValueError as error:
                yield f"{section}.{error}"

        else:
            yield f'{section}.{key} cannot be "{name}". {suggestion(name, registry.names(kind))}'


def _folders(manifest: Manifest) -> dict[str, str]:
    controls = manifest.verifier.controls
    named = {
        "task.workspace": manifest.task.workspace,
        **{f"variants.{name}.overlay": getattr(manifest.variants, name).overlay for name in VARIANTS},
        "verifier.controls.positive.overlay": controls.positive and controls.positive.overlay,
        "verifier.controls.negative.overlay": controls.negative and controls.negative.overlay,
    }
    return {key: folder for key, folder in named.items() if folder}


def _missing(folders: dict[str, str], root: Path) -> Iterator[str]:
    for key, folder in folders.items():
        if not os.path.isdir(root / folder):
            yield f'{key} is "{folder}", which is not a folder. {_nearest(root / folder)}'.strip()


def _verifier(manifest: Manifest, root: Path) -> Iterator[str]:
    for index, word in _files_in(manifest.verifier.argv, root):
        yield from _unusable(f"verifier.argv[{index}]", root / word, program=index == 0)


def _agent(manifest: Manifest, root: Path) -> Iterator[str]:
    """A missing script would fail every trial of both variants, and read as no difference."""
    starts = [root / folder for key, folder in _folders(manifest).items() if not key.startswith("verifier.")]
    for index, word in _files_in(manifest.agent.argv or (), root):
        if Path(word).is_relative_to(root):
            yield from _unusable(f"agent.argv[{index}]", Path(word), program=index == 0)
        elif not os.path.isabs(word) and not any(os.path.exists(start / word) for start in starts):
            yield (
                f'agent.argv[{index}] is "{word}", which is not in the workspace, where the agent starts. '
                f'For a file beside the manifest, write "{{root}}/{word.removeprefix("./")}".'
            )


def _files_in(argv: tuple[str, ...], root: Path) -> Iterator[tuple[int, str]]:
    """The program and its script, where they are given as paths. Later arguments may name files yet to be made."""
    for index, word in enumerate(rooted(argv[:2], str(root))):
        bare = word.removeprefix(str(root))
        if "/" in word if index == 0 else _SCRIPT.fullmatch(bare) and " " not in bare:
            yield index, word


def _unusable(key: str, path: Path, *, program: bool) -> Iterator[str]:
    if not os.path.isfile(path):
        yield f"{key} names {path}, which is not a file. {_nearest(path)}".strip()
    elif program and not os.access(path, os.X_OK):
        yield f"{key} names {path}, which is not executable."


def _exposed(manifest: Manifest, path: Path) -> Iterator[str]:
    """Starting files must not hold the verifier, the known answers or a variant."""
    root = root_of(path)
    folders = {key: (root / folder).resolve() for key, folder in _folders(manifest).items()}
    hidden = [("the manifest", path), *(("the verifier", root / w) for _, w in _files_in(manifest.verifier.argv, root))]
    shown = enumerate(manifest.execution.get("paths", ()))
    starts = folders | {f"execution.paths[{n}]": (root / rooted([path], str(root))[0]).resolve() for n, path in shown}
    for key, start in starts.items():
        held = [name for name, file in hidden if file.resolve().is_relative_to(start)]
        held += [name for name, folder in folders.items() if start in folder.parents]
        held += [name for name, folder in folders.items() if start == folder and key not in folders]
        if held and not key.startswith("verifier."):
            yield f"{key} holds {held[0]}, which the agent could then read. Keep the two apart."


def _nearest(path: Path) -> str:
    try:
        hint = suggestion(path.name, os.listdir(path.parent))
    except OSError:
        return ""
    return hint if hint.startswith("Did") else ""
