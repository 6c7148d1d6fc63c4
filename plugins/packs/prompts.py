"""What an agent is told. It never holds a credential or an oracle."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from evx.core import registry
from evx.core.kit import anchors, credentials
from evx.core.kit.pack import PackTask, TargetPack, to_data
from evx.core.kit.templates import Values, variables
from evx.plugins.packs import environment
from evx.plugins.packs.ledger import Entry

ACTION_BUDGET = 40
_DISCOVERY_FORM = {
    "base_url_found": "...",
    "searches": [],
    "urls_visited": [],
    "endpoint_used": "METHOD /path, or the command, function or tool",
    "auth_scheme_found": "...",
    "inspected_local_source": False,
    "notes": "",
}


def prompt(
    pack: TargetPack,
    tasks: Sequence[PackTask],
    surface: str,
    entry: Entry,
    given: Sequence[str],
    results: Path | None = None,
) -> str:
    """`given` names the agent's variables. With `results`, it is the user's own agent, and writes that file."""
    hidden = {name: f"${name}" for name in credentials.secret_names(pack)}
    values = Values({"ns": entry.ns}, {}, pack.connection, hidden)
    way = to_data(pack.surfaces.declared[surface])
    product = (pack.discovery and pack.discovery.product) or pack.product
    parts = [
        f"You are using {product} in a sandbox. Namespace: {entry.ns}",
        f"## Surface: {surface}\n{registry.get('surface', surface).instructions(way, results is None)}",
        "## What you have\n" + "\n".join(f"- {line}" for line in _given(pack, surface, given, values)),
    ]
    if _cold(pack) and pack.discovery and pack.discovery.goal:
        parts.append(f"## First, find your way\n{values.words(pack.discovery.goal).strip()}")
    parts += [
        f"## Task {task.id}\n{values.plus(entry.scopes[task.id]).words(task.prompt or task.title).strip()}"
        for task in tasks
    ]
    return "\n\n".join([*parts, f"## When you are done\n{_report(pack, tasks, results)}"]) + "\n"


def _cold(pack: TargetPack) -> bool:
    return bool(pack.discovery and pack.discovery.product)


def _given(pack: TargetPack, surface: str, given: Sequence[str], values: Values) -> Iterator[str]:
    if (token := environment.token_variable(pack, surface)) in given:
        yield f"The credential is in the environment variable {token}. Never print it."
    for name in environment.address_variables(pack):
        if name in given:
            what = "the product's address" if name in variables(pack.base_url) else "a value that its API needs"
            yield f"The environment variable {name} holds {what}."
    if not _cold(pack):
        way = to_data(pack.surfaces.declared[surface])
        links = pack.docs_urls if surface == "api" else filter(None, (way.get("docs_url"), way.get("reference_url")))
        yield from [f"The API is at {values.words(pack.base_url)}"] if surface == "api" and pack.base_url else ()
        yield from (f"Documentation: {values.words(link)}" for link in links)
    scope = environment.scope(pack)
    yield from (
        f"Work only within {item.name} = {scope[item.env]} ({item.env})."
        for item in pack.sandbox_scope
        if item.env in scope
    )
    yield f"A budget of about {ACTION_BUDGET} actions."
    yield "Use names exactly as given, change nothing else, and leave what you make in place."


def _report(pack: TargetPack, tasks: Sequence[PackTask], results: Path | None) -> str:
    form: dict[str, object] = {
        "results": {task.id: dict.fromkeys(anchors.reported_names(task), "...") for task in tasks}
    }
    if _cold(pack):
        form["discovery"] = _DISCOVERY_FORM | (
            {"completed_gid": "..."} if pack.discovery and pack.discovery.outcome else {}
        )
    where = f"Write this JSON to {results}" if results else "End your last message with this JSON"
    ids = " `gid` is the id that the task asks for; write null for a task that you could not do." * any(
        map(anchors.reported_names, tasks)
    )
    text = f"{where}.{ids}\n{json.dumps(form)}"
    if results:
        step = {
            "step": 1,
            "taskId": "...",
            "action": "the command or call",
            "method": "POST",
            "path": "/...",
            "status": 201,
        }
        text += f"\nList your calls in {results.with_suffix('.trace.json')}:\n{json.dumps([step])}"
    return text
