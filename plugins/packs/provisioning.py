"""Gives one trial its namespace, its setup and its one surface."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from urllib.parse import urlsplit

from evx.core import registry
from evx.core.kit.pack import TargetPack, to_data
from evx.core.kit.templates import Values
from evx.core.launch import Provision, Stage
from evx.core.surface import PROGRAMS, Equipment, Offer
from evx.plugins.packs import environment, scopes
from evx.plugins.packs.ledger import Ledger, base_url, new_namespace
from evx.plugins.packs.planning import tasks_of
from evx.plugins.packs.prompts import prompt
from evx.plugins.sandboxes.confined.view import installation


def provision(stage: Stage, pack: TargetPack, offer: Offer, *label: str) -> Provision:
    """For any job whose task came from `compile_task` and whose arm names a surface."""
    surface, tasks, ledger = (
        stage.arm.surface or "api",
        tasks_of(pack, stage.task),
        Ledger.of(stage.store.run_folder),
    )
    entry = scopes.prepare(pack, tasks, new_namespace(pack, *label), ledger)
    equipment = _equipped(stage, pack, surface)
    search = os.environ.get("PATH", os.defpath)
    env = {**environment.scope(pack), **equipment.env, "PATH": f"{stage.folder / PROGRAMS}{os.pathsep}{search}"}
    text = prompt(pack, tasks, surface, entry, list(env))
    stage.keep(f"prompt-{entry.ns}.txt", text.encode(errors="replace"))
    traced = registry.get(
        "harness", stage.arm.harness
    ).can_be_read_only  # evx knows its tools, and so sees their calls.
    facts = {"surface": surface, "baseUrl": base_url(pack), "tools": offer.tools, "traced": traced}
    return Provision(
        prompt=text,
        env=env,
        mcp=equipment.mcp,
        paths=(
            *equipment.paths,
            *(str(path) for program in equipment.programs for path in installation(program, search)),
        ),
        hosts=tuple(dict.fromkeys((*_hosts(pack, surface, equipment), *pack.hosts))),
        facts=ledger.facts(entry) | facts,
    )


def _equipped(stage: Stage, pack: TargetPack, surface: str) -> Equipment:
    for name, way in pack.surfaces.declared.items():
        if name != surface:
            registry.get("surface", name).withhold(to_data(way), stage.folder)
    access = environment.access(pack, surface, Path(stage.plan.root))
    equipment: Equipment = registry.get("surface", surface).provision(access, stage.folder, stage.runner)
    return equipment


def _hosts(pack: TargetPack, surface: str, equipment: Equipment) -> Iterator[str]:
    """The product and its docs. A server that runs elsewhere needs no way from the sandbox to the API."""
    way = to_data(pack.surfaces.declared[surface])
    urls = [pack.site_url, pack.openapi_url, *pack.docs_urls, way.get("docs_url"), way.get("reference_url")]
    urls += equipment.urls or [pack.base_url]
    yield from _authorities(Values(connection=pack.connection).words([url for url in urls if url]))
    for domain in pack.discovery.official_domains if pack.discovery else ():
        yield from (f"{domain}:443", f"*.{domain}:443")


def _authorities(urls: Iterable[str]) -> Iterator[str]:
    for parts in map(urlsplit, urls):
        if host := parts.hostname:
            yield f"{f'[{host}]' if ':' in host else host}:{parts.port or (443 if parts.scheme == 'https' else 80)}"
