"""The cells of a run: every surface with every agent, less those that cannot run here."""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Literal

import attrs

from evx.core import registry
from evx.core.errors import EvxError, suggestion
from evx.core.execution import preflight
from evx.core.kit import credentials
from evx.core.kit.pack import PackTask, TargetPack, tasks_for_surface
from evx.core.kit.templates import Values
from evx.core.plan import Arm, Plan
from evx.core.surface import Offer
from evx.core.trace import Price
from evx.plugins.packs import environment, first_action
from evx.plugins.packs.loading import PackFile
from evx.plugins.packs.results import Blocked, Cell
from evx.plugins.packs.steps import run_step

PROFILES = {
    "low": "low",
    "medium": "medium",
    "high": "high",
    "floor": "low",
    "ceiling": "high",
    "sonnet": "high",
    "gpt5": "high",
}
_PROFILE_MODELS = {"sonnet": "sonnet", "gpt5": "gpt-5.5"}
_PLUGINS = {"claude-code": "claude"}  # Records keep ax-eval's name for it.
_CAUSES = {
    "agent_missing": "missing-harness",
    "agent_broken": "missing-harness",
    "credential_missing": "missing-credential",
    "variable_missing": "missing-credential",
    "oauth_failed": "requires-oauth",
    "surface_missing": "health-check-failed",
    "surface_broken": "health-check-failed",
}


@attrs.frozen(kw_only=True)
class Matrix:
    """What the user chose."""

    surfaces: Sequence[str] = ("api",)
    tasks: Sequence[str] = ()
    harnesses: Sequence[str] = ("claude-code",)
    profiles: Sequence[str] = ("medium",)
    models: Sequence[str] = ()  # Each `MODEL`, or `HARNESS=MODEL`.
    effort: str | None = None
    default_effort: str | None = None  # In place of the profile's, for an agent that has such a setting.
    attempts: int = 1
    mode: Literal["cell", "task"] = "task"
    concurrency: int = 4
    timeout_seconds: float = 900
    first_action_seconds: float = 0  # No limit.
    retries: int = 1
    batch: str | None = None
    budget_usd: float | None = None
    trials_per_minute: float | None = None
    prices: dict[str, Price] = attrs.Factory(dict)  # By model.
    agent: Arm = attrs.Factory(lambda: Arm(id="", harness="", sandbox="confined"))  # What all arms share.


@attrs.frozen
class Roster:
    cells: dict[str, Cell]  # By the id of its arm.
    arms: list[Arm]
    blocked: list[Blocked]
    offers: dict[str, Offer]
    versions: dict[str, str]


def chosen_surfaces(pack: TargetPack, asked: Sequence[str]) -> list[str]:
    declared = list(pack.surfaces.declared)
    names = [name for word in _words(asked) for name in (declared if word == "all" else [word])]
    for name in names:
        if name not in declared:
            message = f'The pack declares no surface "{name}". {suggestion(name, [*declared, "all"])}'
            raise EvxError("unknown_surface", message)
    return list(dict.fromkeys(names))


def chosen_tasks(pack: TargetPack, ids: Sequence[str], surface: str | None = None) -> list[PackTask]:
    known = {task.id for task in pack.tasks}
    for id in ids:
        if id not in known:
            raise EvxError("unknown_task", f'The pack has no task "{id}". {suggestion(id, known)}')
    tasks = tasks_for_surface(pack, surface) if surface else [task for task in pack.tasks if task.counted]
    return [task for task in tasks if not ids or task.id in ids]


def cells(pack: TargetPack, matrix: Matrix, harnesses: Sequence[str | None]) -> dict[str, Cell]:
    """By stem: `[harness-]profile[-surface]`, with the model too where a harness has several."""
    asked = chosen_surfaces(pack, matrix.surfaces)
    surfaces = [name for name in asked if chosen_tasks(pack, matrix.tasks, name)]
    if not surfaces:
        message = f"No chosen task runs on {' or '.join(asked)}."
        raise EvxError("nothing_to_run", message, fix="Check --surface, --task and the tasks' allowed_surfaces.")
    found = {}
    for harness, profile, surface in itertools.product(harnesses, dict.fromkeys(_words(matrix.profiles)), surfaces):
        if profile not in PROFILES and not matrix.default_effort:
            raise EvxError("usage", f'--profile cannot be "{profile}". {suggestion(profile, PROFILES)}')
        models = _models(matrix, harness) or [_PROFILE_MODELS.get(profile)]
        for number, model in enumerate(models, 1):
            named = f"{re.sub('[^A-Za-z0-9]+', '-', model or '')}-{number}" if len(models) > 1 else None
            stem = "-".join(filter(None, (harness, named, profile, surface if asked != ["api"] else None)))
            effort = (matrix.effort or matrix.default_effort or PROFILES[profile]).lower()
            found[stem] = Cell(
                surface=surface,
                harness=harness,
                model=model,
                effort=effort,
                profile=profile,
                scripted=matrix.agent.scripted,
            )
    return found


def check_health(pack: TargetPack) -> None:
    if pack.health:
        try:
            run_step(pack.health, Values(connection=pack.connection), "health")
        except EvxError as error:
            message = credentials.redaction(pack).prose(f"The product failed the pack's health check. {error}")
            raise EvxError("product_unavailable", message, fix="Check the product and its credential.") from None


def unmet(pack: TargetPack, surface: str) -> tuple[str, str] | None:
    """Why the environment blocks a surface."""
    missing = [need.name for need in environment.needs(pack, [surface]) if need.surface and not need.is_set]
    auth = pack.surfaces.declared[surface].auth
    if auth.kind == "oauth_app" and not (auth.refresh_token_env and auth.token_url):
        return "requires-oauth", "The pack names no refresh_token_env and token_url for it."
    cause = "requires-oauth" if auth.kind == "oauth_app" else "missing-credential"
    return (cause, f"{', '.join(missing)} is not set.") if missing else None


def roster(file: PackFile, matrix: Matrix) -> Roster:
    """Probes each agent and each surface once, before any spend."""
    found = cells(file.pack, matrix, labels(matrix.harnesses))
    if unused := matrix.prices.keys() - {cell.model for cell in found.values()}:
        raise EvxError("usage", f'--price names "{min(unused)}", which is no --model of this run.')
    arms = {stem: _arm(stem, cell, matrix) for stem, cell in found.items()}
    result = Roster({}, [], [], {}, {})
    obstacles: dict[object, tuple[str, str] | None] = {}
    for stem, arm in arms.items():
        cell = attrs.evolve(found[stem], effort=arm.effort)
        if obstacle := next(filter(None, _obstacles(file, arm, result, obstacles)), None):
            result.blocked.append(Blocked(**attrs.asdict(cell), blocked=obstacle[0], reason=obstacle[1]))
        else:
            result.cells[stem] = cell
            result.arms.append(arm)
    result.versions.update({f"surface {name}": offer.version for name, offer in result.offers.items() if offer.version})
    return result


def labels(harnesses: Sequence[str]) -> list[str]:
    """The names that records give these harnesses."""
    known = {plugin: label for label, plugin in _PLUGINS.items()}
    return list(dict.fromkeys(known.get(name, name) for name in _words(harnesses)))


def plugin_of(harness: str) -> str:
    return _PLUGINS.get(harness, harness)


def unsupported(surface: str, harness: str | None) -> tuple[str, str] | None:
    known = harness and plugin_of(harness) in registry.names("harness")
    attaches = not known or registry.get("harness", plugin_of(harness or "")).attaches_mcp
    if registry.get("surface", surface).needs_mcp and not attaches:
        return "unsupported-surface", f"{harness} cannot attach an MCP server."
    return None


def _obstacles(
    file: PackFile, arm: Arm, found: Roster, known: dict[object, tuple[str, str] | None]
) -> Iterator[tuple[str, str] | None]:
    surface, agent = arm.surface or "api", attrs.evolve(arm, id="", surface=None)

    def check_agent() -> None:
        plan = Plan(name="", job="pack", root=str(file.root), seed=0, tasks=(), arms=(agent,), slots=())
        found.versions.update(preflight(plan))

    def probe() -> None:
        found.offers[surface] = registry.get("surface", surface).probe(
            environment.access(file.pack, surface, file.root)
        )

    yield unsupported(surface, arm.harness)
    yield unmet(file.pack, surface)
    for key, check in ((repr(agent), check_agent), (surface, probe)):
        if key not in known:
            known[key] = None
            try:
                check()
            except EvxError as error:
                if error.code not in _CAUSES:
                    raise
                fix = error.fix if isinstance(error.fix, str) else " ".join(["Run:", *error.fix]) if error.fix else ""
                known[key] = _CAUSES[error.code], f"{error.message} {fix}".strip()
        yield known[key]


def _arm(stem: str, cell: Cell, matrix: Matrix) -> Arm:
    name = plugin_of(cell.harness or "")
    arm = attrs.evolve(matrix.agent, id=stem, harness=name, model=cell.model, surface=cell.surface, write=True)
    arm = attrs.evolve(arm, price=matrix.prices.get(cell.model or "", arm.price))
    if matrix.first_action_seconds and not first_action.shows_calls(name):
        message = f"The harness {cell.harness} reports no calls, so a first-action timeout would end every trial."
        raise EvxError("usage", message, fix="Leave --first-action-timeout out, or at 0.")
    try:
        registry.get("sandbox", arm.sandbox).validate(arm)
        registry.get("harness", name).validate(attrs.evolve(arm, effort=matrix.effort and cell.effort))
    except ValueError as error:
        raise EvxError("usage", f"{cell.harness}: {error}", fix=["evx", "pack", "run", "--help"]) from None
    try:
        registry.get("harness", name).validate(arm := attrs.evolve(arm, effort=cell.effort))
    except ValueError:  # The profile's effort is only a default, and this agent has no such setting.
        return attrs.evolve(arm, effort=None)
    return arm


def _models(matrix: Matrix, harness: str | None) -> list[str | None]:
    pairs = [model.rpartition("=") for model in matrix.models]
    known = [plugin_of(name) for name in _words(matrix.harnesses)]
    for owner, _, _ in pairs:
        if owner and plugin_of(owner) not in known:
            raise EvxError("usage", f'--model names "{owner}", which is no --harness of this run.')
    own = [model for owner, _, model in pairs if owner and plugin_of(owner) == plugin_of(harness or "")]
    return list(dict.fromkeys(own or [model for owner, _, model in pairs if not owner]))


def _words(options: Sequence[str]) -> list[str]:
    return [word.strip().lower() for option in options for word in option.split(",") if word.strip()]
