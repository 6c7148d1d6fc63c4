"""An experiment whose tasks, and whose checks, are a TargetPack's."""

import os
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import attrs

from evx.core import registry
from evx.core.codec import STORED
from evx.core.errors import EvxError
from evx.core.kit import credentials
from evx.core.kit.files import invalid
from evx.core.kit.output import print_text
from evx.core.kit.pack import PACK, PackTask, TargetPack, to_data
from evx.core.launch import Provision, Stage
from evx.core.plan import Pin, Plan
from evx.core.record import Record
from evx.core.store import Store, sha256_of
from evx.core.surface import Offer
from evx.plugins.experiments.manifest import INVALID, VARIANTS, Manifest
from evx.plugins.experiments.planning import make_arm, root_of, slots
from evx.plugins.experiments.review import size_problems
from evx.plugins.experiments.workload import Workload
from evx.plugins.packs import approval, environment, job, matrix, planning, provisioning, reset
from evx.plugins.packs.ledger import Ledger
from evx.plugins.packs.loading import PackFile, open_pack
from evx.plugins.packs.qualify import require_qualified


@attrs.frozen(kw_only=True)
class _Way:
    """How one variant reaches the product."""

    surfaces: dict[str, Any]
    root: str  # Relative to the plan's.
    offer: Offer


@attrs.frozen
class _Choice:
    file: PackFile
    variants: dict[str, PackFile]  # Only their `surfaces` are used.
    surfaces: dict[str, str]
    tasks: list[PackTask]  # Those that both variants' surfaces allow.


class PackWorkload(Workload):
    def count_tasks(self, manifest: Manifest, path: Path) -> int:
        return len(_chosen(manifest, path).tasks)

    def complete(self, plan: Plan, manifest: Manifest, path: Path, store: Store) -> Plan:
        """Adds the tasks, after every check of the product that costs nothing."""
        found, root = _chosen(manifest, path), root_of(path)
        pack, files = found.file.pack, {each.path: each for each in (found.file, *found.variants.values())}.values()
        for file in files:
            approval.require_approval(file)
        environment.load_dotenv()
        environment.require(pack)
        matrix.check_health(pack)
        ways = {name: _probed(pack, found.variants[name], found.surfaces[name], root) for name in VARIANTS}
        require_qualified(found.file, [task for task in found.tasks if task.reference])
        source = planning.Source(file=found.file.argument, folder=os.getcwd(), pack=to_data(pack), matrix={}, cells={})
        own = [file.root / name for file in files for name in approval.own_files(file)]
        return attrs.evolve(
            plan,
            source=plan.source | STORED.plain(source) | {"ways": STORED.plain(ways)},
            secrets=(
                *plan.secrets,
                *dict.fromkeys(name for file in files for name in credentials.secret_names(file.pack)),
            ),
            tasks=tuple(planning.compile_task(pack, task.id, [task]) for task in found.tasks),
            pins=(
                *plan.pins,
                *(Pin(path=os.path.relpath(each, root), sha256=sha256_of(each), role="agent") for each in own),
            ),
            slots=tuple(slots(manifest, [task.id for task in found.tasks])),
        )

    def prepare(self, plan: Plan) -> None:
        job.PackJob().policies(plan)

    def provision(self, stage: Stage) -> Provision:
        """The namespace does not name the variant, since the agent reads it."""
        way = STORED.typed(stage.plan.source["ways"][stage.arm.id], _Way)
        pack = PACK.typed(stage.plan.source["pack"] | {"surfaces": way.surfaces}, TargetPack)
        stage = attrs.evolve(
            stage, plan=attrs.evolve(stage.plan, root=os.path.normpath(f"{stage.plan.root}/{way.root}"))
        )
        return provisioning.provision(stage, pack, way.offer, "trial")

    def revise(self, plan: Plan, store: Store, source: Path | None) -> Plan:
        revised = job.PackJob().revise(plan, store, source)
        return attrs.evolve(revised, source=plan.source | revised.source)

    def clean_up(self, record: Record, *, whole: bool) -> None:
        """What an incomplete run made stays, so that it can still be read back."""
        source, pack = planning.source_of(record.run.plan)
        job.note_claims(record)
        command = ["evx", "pack", "reset", "--pack", source.file, "--run-dir", str(record.folder)]
        note = f"What the trials made is still in the product. To delete it: {shlex.join(command)}"
        if whole:
            note = f"Cleanup: {reset.summarize(reset.reset(pack, reset.everything([Ledger.of(record.folder)])))}"
        print_text(credentials.redaction(pack, record.folder).prose(note), err=True)


def _chosen(manifest: Manifest, path: Path) -> _Choice:
    """Reads and checks the packs. Contacts nothing."""
    assert manifest.pack
    file = _opened(manifest.pack.file, path)
    variants = {name: _opened(each.pack, path) if each.pack else file for name, each in manifest.named_variants.items()}
    surfaces = {name: make_arm(manifest, name).surface or "api" for name in VARIANTS}
    for name in VARIANTS:
        for pack in (file.pack, variants[name].pack):
            matrix.chosen_surfaces(pack, [surfaces[name]])
    first, second = (matrix.chosen_tasks(file.pack, manifest.pack.tasks, surfaces[name]) for name in VARIANTS)
    found = _Choice(file, variants, surfaces, [task for task in first if task in second])
    if problems := list(_problems(found, manifest)):
        raise invalid(path, INVALID, problems)
    return found


def _opened(name: str, manifest: Path) -> PackFile:
    beside = root_of(manifest) / name
    return open_pack(name if name in registry.names("target") and not beside.is_file() else beside)


def _problems(found: _Choice, manifest: Manifest) -> Iterator[str]:
    if not found.tasks:
        yield f"pack has no task that runs on {' and '.join(dict.fromkeys(found.surfaces.values()))}."
    yield from size_problems(manifest, len(found.tasks))
    for name, file in found.variants.items():
        if _fixed_part(file.pack) != _fixed_part(found.file.pack):
            yield f"variants.{name}.pack may change only `surfaces`, and must keep the names of the CLI and SDK."
        arm = make_arm(manifest, name)
        if (
            registry.get("surface", arm.surface or "api").needs_mcp
            and not registry.get("harness", arm.harness).attaches_mcp
        ):
            yield f"variants.{name} is on the {arm.surface} surface, and {arm.harness} cannot attach an MCP server."


def _fixed_part(pack: TargetPack) -> object:
    """Both variants are judged by the same checks, which know a surface by its name."""
    cli, sdk = pack.surfaces.cli, pack.surfaces.sdk
    return to_data(pack) | {"surfaces": None}, cli and os.path.basename(cli.bin), sdk and sdk.package


def _probed(pack: TargetPack, variant: PackFile, surface: str, root: Path) -> _Way:
    pack = attrs.evolve(pack, surfaces=variant.pack.surfaces)
    if obstacle := matrix.unmet(pack, surface):
        raise EvxError("variable_missing", f"The {surface} surface cannot be used: {obstacle[1]}")
    offer = registry.get("surface", surface).probe(environment.access(pack, surface, variant.root))
    return _Way(surfaces=to_data(pack.surfaces), root=os.path.relpath(variant.root, root), offer=offer)
