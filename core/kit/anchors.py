"""What ties a task's oracles to one trial, so that neither an old resource nor a made-up id can pass."""

import re

from evx.core.kit.pack import Listing, Oracle, PackTask, Step
from evx.core.kit.templates import names


def read_names(oracle: Oracle) -> set[str]:
    """The placeholders that decide what an oracle reads."""
    plain = names([oracle.read_path_template, oracle.read_body_template, oracle.sql_query])
    return plain | names(oracle.read_query_template, graphql=True)


def step_names(step: Step | Listing) -> set[str]:
    more = [step.form, step.variables, step.sql] if isinstance(step, Step) else []
    return names([step.path, step.json, *more]) | names(step.query, graphql=True)


def method_of(step: Step) -> str:
    return step.method or ("GET" if step.json is None and step.form is None else "POST")


def writes(step: Step) -> bool:
    if step.path:
        return method_of(step) != "GET"
    return not re.match(r"(?i)\s*(select\b|query\b|\{)", step.query or step.sql or "")


def own_names(task: PackTask) -> set[str]:
    """Placeholders that evx fills before the agent starts."""
    return {"ns", *(name for step in task.setup for name in step.capture)}


def reported_names(task: PackTask) -> list[str]:
    """What the agent must report."""
    known = own_names(task) | {name for oracle in task.oracles for name in oracle.capture}
    live = [oracle for oracle in task.oracles if not oracle.unsupported]
    wanted = {name for oracle in live for name in (*read_names(oracle), oracle.auth_field) if name}
    return sorted(wanted - known)


def denies(oracle: Oracle) -> bool:
    """Whether it would pass on a thing that never existed."""
    return oracle.absent or oracle.count == 0 or oracle.assert_outcome == "error"


def anchored(oracle: Oracle, task: PackTask) -> bool:
    """Whether it names something that only this trial has."""
    fresh = {"ns"}
    for step in task.setup:
        if writes(step) or step_names(step) & fresh:
            fresh |= set(step.capture)
    for each in task.oracles:
        tied = bool((read_names(each) | names([each.accepted, each.where])) & fresh)
        if each is oracle:
            return tied
        fresh |= set(each.capture if tied else ())
    return False


def loose_names(task: PackTask) -> set[str]:
    """Reported ids that no oracle proves to be of this trial."""
    proven = {name for each in task.oracles if anchored(each, task) and not denies(each) for name in read_names(each)}
    read = {name for oracle in task.oracles for name in read_names(oracle)}
    return (set(reported_names(task)) & read) - proven


def marks(task: PackTask) -> bool:
    """Whether the prompt has the agent put the namespace on what it makes."""
    return "ns" in names(task.prompt)


def creates(task: PackTask) -> bool:
    return marks(task) or bool(task.create_path or re.search(r"(?i)\bcreate\b", task.prompt))
