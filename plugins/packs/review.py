"""What a reviewer is shown: all that a pack runs or sends, and oracles that look weak."""

import re
import shlex
from collections.abc import Iterator
from typing import Any

import attrs

from evx.core.kit import anchors, credentials
from evx.core.kit.fields import shown
from evx.core.kit.pack import Oracle, PackTask, TargetPack, to_data
from evx.core.kit.templates import Values, names, texts, variables
from evx.plugins.packs.approval import Approval, as_yaml, own_files
from evx.plugins.packs.loading import PackFile
from evx.plugins.packs.steps import label

_READ_KEYS = ("type", "description", "readMethod", "readPathTemplate", "readQueryTemplate", "sqlQuery")


@attrs.frozen
class Concern:
    code: str
    task: str
    message: str


def concerns(pack: TargetPack) -> list[Concern]:
    return [Concern(code, task.id, text) for task in pack.tasks if task.counted for code, text in _concerns(task, pack)]


def describe(file: PackFile, approval: Approval) -> str:
    pack = file.pack
    lines = [f"{pack.name}: {len(pack.tasks)} tasks", *filter(None, [pack.notice.strip()]), ""]
    lines += [f"Sends {', '.join(credentials.secret_names(pack)) or 'no credential'} to {pack.base_url or 'no URL'}"]
    lines += [f"Also reads {', '.join(used)}" for used in [variables(to_data(pack))] if used]
    lines += [f"Runs {shlex.join(own_files(file))} from the pack's folder"] * bool(own_files(file))
    shown_whole = ("auth", "headers", "hosts", "sql_conn", "surfaces", "health", "cleanup")
    if declared := {key: value for key, value in to_data(pack).items() if key in shown_whole}:
        lines += as_yaml(declared)
    for task in pack.tasks:
        surfaces = ", ".join(task.allowed_surfaces) or "all surfaces"
        lines += [
            "",
            f"{task.id} ({task.difficulty}; {surfaces}{'' if task.counted else '; not run'})",
            f"  {' '.join(task.prompt.split())}",
        ]
        lines += [f"  setup: {label(step, Values())} {_body(step.json or step.form)}".rstrip() for step in task.setup]
        lines += [f"  {'T2' if oracle.unsupported else 'T1'} {_oracle(oracle)}" for oracle in task.oracles]
        lines += [f"  judge: {_body(to_data(task.judge))}"] if task.judge else []
        for key in ("reference", "cleanup"):
            lines += [
                f"  {key}: {label(step, Values())} {_body(step.json or step.form)}".rstrip()
                for step in getattr(task, key)
            ]
    if found := concerns(pack):
        lines += ["", "Warnings", *(f"  {each.task} [{each.code}]: {each.message}" for each in found)]
    if approval.changes:
        lines += ["", "Changes since approval", *approval.changes]
    return "\n".join([*lines, "", f"The pack {approval.sentence}."])


def _body(data: Any) -> str:
    return shown(data, 2000) if data else ""


def _oracle(oracle: Oracle) -> str:
    path = oracle.read_path_template
    read = (
        f"{oracle.read_method} {path}"
        if path
        else " ".join((oracle.read_query_template or oracle.sql_query or oracle.type).split())
    )
    return f"{read} {_body({key: value for key, value in to_data(oracle).items() if key not in _READ_KEYS})}"


def _concerns(task: PackTask, pack: TargetPack) -> Iterator[tuple[str, str]]:
    live = [oracle for oracle in task.oracles if not oracle.unsupported]
    for reason in {oracle.unsupported for oracle in task.oracles if oracle.unsupported} or (
        [] if live else ["it has no oracle"]
    ):
        yield "no-working-oracle", f"{reason[0].upper()}{reason[1:]}."
    if live and anchors.creates(task) and not any(anchors.anchored(oracle, task) for oracle in live):
        yield (
            "unanchored-oracle",
            "No oracle names {ns}, so evx must find other proof that the resource is this trial's.",
        )
    if live and all(anchors.denies(oracle) for oracle in live) and not task.setup:
        yield "final-state-fragile-oracle", "It checks only that something is absent, which is so before any work."
    expected = [text for oracle in live for text in texts([oracle.accepted, oracle.where])]
    for text in expected:
        if "ns" in names(text) and text not in " ".join(task.prompt.split()) and not task.setup:
            yield "literal-constraint-mismatch", f'An oracle expects "{text}", which the prompt does not spell out.'
    if re.search(r"(?i)\b(of your (own )?choice|any name|whatever)\b", task.prompt) and expected:
        yield "free-choice-bound-oracle", "The prompt leaves a choice to the agent, and an oracle expects one value."
    if "gid" in anchors.reported_names(task) and not re.search(r"(?i)\b(report|return|give)\b", task.prompt):
        yield "ambiguous-reported-id", "An oracle needs an id, and the prompt does not say which to report."
    made = (task.create_path or "").rstrip("/").rpartition("/")[2]
    paths = [each.read_path_template for each in live if each.read_path_template and "{gid}" in each.read_path_template]
    if made and paths and not any(made in path for path in paths):
        yield "prompt-oracle-resource-mismatch", f"It creates at {task.create_path}, and no oracle reads from there."
    if absent := [name for name in task.allowed_surfaces if name != "docs" and name not in pack.surfaces.declared]:
        yield "surface-risk", f"It allows {', '.join(absent)}, which the pack does not declare."
