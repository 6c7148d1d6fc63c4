"""From the words of a command line to pairs. A word that matches nothing is an error."""

import os
import re
from collections.abc import Sequence

from evx.core.errors import EvxError, suggestion
from evx.plugins.suites.pairs import Options, Pair, covered, nearest, pair_up
from evx.plugins.suites.project import Eval, Project, Variant

_TOP_LEVEL = {"show": ["evx", "show"], "view": ["evx", "view"], "list": ["evx", "suite", "experiments"]}


def select(
    project: Project,
    word: str | None,
    prefixes: Sequence[str],
    tags: Sequence[str],
    options: Options,
    *,
    validated: bool = True,
) -> list[Pair]:
    offered = {variant: covered(project, variant) for variant in variants(project, word)}
    pool = list({each.id: each for evals in offered.values() for each in evals}.values())
    chosen = {each.id for each in narrowed(project, pool, prefixes, tags, word and f" of {word}")}
    return [
        pair
        for variant, evals in offered.items()
        for pair in pair_up(
            project, variant, [each for each in evals if each.id in chosen], options, validated=validated
        )
    ]


def variants(project: Project, word: str | None) -> list[Variant]:
    """An id names one experiment, and a folder all that are in it. Either may be given as a path."""
    name = _as_id(project, word or "", "experiments").rstrip("/")
    if name in project.variants:
        return [project.variants[name]]
    if found := [each for id, each in project.variants.items() if not name or id.startswith(f"{name}/")]:
        return found
    if not project.variants and word not in _TOP_LEVEL:
        fix = "Add a file to experiments/ with `experiment = Experiment(agent=...)`, or: evx suite init --example"
        raise EvxError("experiment_not_found", f"{project.root} has no experiment.", fix=fix)
    message = f'No experiment is named "{word}".'
    if word in _TOP_LEVEL:
        raise EvxError(
            "experiment_not_found", f"{message} `{' '.join(_TOP_LEVEL[word])}` is a command.", fix=_TOP_LEVEL[word]
        )
    if any(id.startswith(_as_id(project, word or "", "evals")) for id in project.evals):
        fix = f"evx suite run {next(iter(project.variants))} {word}"
        raise EvxError("experiment_not_found", f"{message} An eval's id comes after an experiment.", fix=fix)
    message += f" {nearest(name, list(project.variants))}"
    raise EvxError("experiment_not_found", message, fix=["evx", "suite", "experiments"])


def exactly(project: Project, id: str) -> Variant:
    if id not in project.variants:
        message = f'No experiment has the id "{id}". {suggestion(id, project.variants)}'
        raise EvxError("experiment_not_found", message, fix=["evx", "suite", "experiments"])
    return project.variants[id]


def narrowed(
    project: Project, evals: list[Eval], prefixes: Sequence[str], tags: Sequence[str], where: str | None = None
) -> list[Eval]:
    """Those that have any of the prefixes, and any of the tags."""
    starts = tuple(_as_id(project, prefix, "evals") for prefix in prefixes)
    for start in starts:
        if not any(each.id.startswith(start) for each in evals):
            ids = [each.id for each in evals]
            raise _nothing(f'No eval{where or ""} has an id that starts with "{start}". {nearest(start, ids)}')
    known = {tag for each in evals for tag in each.tags}
    for tag in set(tags) - known:
        raise _nothing(f'No eval{where or ""} has the tag "{tag}". {suggestion(tag, known)}')
    found = [each for each in evals if each.id.startswith(starts or "") and (not tags or set(tags) & set(each.tags))]
    if not found:
        raise _nothing(f"No eval{where or ''} matches the selection." if project.evals else "The project has no eval.")
    return found


def _nothing(message: str) -> EvxError:
    return EvxError("eval_not_found", message, fix=["evx", "suite", "list"])


def _as_id(project: Project, word: str, folder: str) -> str:
    """A path, as a shell completes it, stands for its id."""
    known = project.variants if folder == "experiments" else project.evals
    path = os.path.relpath(os.path.realpath(word), project.root / folder) if word and os.path.exists(word) else ".."
    if path.startswith("..") or word in known:
        return word
    is_folder = os.path.isdir(word) and path not in known
    return "" if path == "." else f"{path}/" if is_folder else re.sub(r"([./]eval)?\.py$", "", path)
