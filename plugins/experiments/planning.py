"""From a manifest to a plan."""

import random
from collections.abc import Iterator, Sequence
from pathlib import Path

import attrs

from evx.core import pins, trees
from evx.core.codec import STORED
from evx.core.kit.budget import require_prices
from evx.core.plan import Arm, Check, Control, Limits, Pin, Plan, Slot, Task
from evx.core.store import Store
from evx.core.text import well_formed
from evx.plugins.experiments import treatment
from evx.plugins.experiments.manifest import VARIANTS, Manifest, TaskSpec, VerifierSpec

_LEAST_VERIFIER_SECONDS = 10  # A tight limit on the agent should not turn a busy machine into verifier errors.


def make_plan(manifest: Manifest, path: Path, store: Store) -> Plan:
    """Without checks, and for a pack without tasks. A `Workload` adds them."""
    root, limits = root_of(path), manifest.limits
    specs = manifest.keyed_tasks.values()
    frozen = {folder: _frozen(folder, root, store) for folder in {task.workspace for task in specs}}
    tasks = tuple(Task(id=t.id, prompt=well_formed(t.prompt), files=frozen[t.workspace], checks=()) for t in specs)
    arms = tuple(
        attrs.evolve(
            make_arm(manifest, name),
            overlay=_frozen(variant.overlay, root, store),
            pages=treatment.freeze_pages(variant.pages, root, store),
        )
        for name, variant in manifest.named_variants.items()
    )
    servers = [server for name in VARIANTS for server in (manifest.agent_of(name).mcp or {}).values()]
    plan = Plan(
        name=manifest.name,
        job="experiment",
        root=str(root),
        seed=manifest.seed,
        limits=Limits(
            timeout_seconds=limits.timeout_seconds,
            concurrency=limits.concurrency,
            trials_per_minute=limits.trials_per_minute,
            retries=limits.retries,
            budget_usd=limits.budget_usd,
            output_bytes=limits.output_megabytes << 20,
        ),
        secrets=tuple(sorted({name for server in servers for name in (*server.env, server.token_env) if name})),
        source=_source(manifest, path),
        tasks=tasks,
        arms=arms,
        pins=tuple(_agent_pins(manifest, root)),
        slots=tuple(slots(manifest, [task.id for task in tasks])),
    )
    require_prices(plan)
    return plan


def with_verifiers(plan: Plan, manifest: Manifest, path: Path, store: Store) -> Plan:
    """The plan with the manifest's verifiers and controls in place of any that it had."""
    root = root_of(path)
    verifiers = {task.id: _verifier_of(task, manifest) for task in manifest.keyed_tasks.values()}
    controls = [
        Control(
            id=name if manifest.task else f"{id}-{name}",
            task=id,
            passes=name == "positive",
            overlay=_frozen(control.overlay, root, store),
            answer=well_formed(control.answer),
        )
        for id, verifier in verifiers.items()
        for name, control in attrs.asdict(verifier.controls, recurse=False).items()
        if control
    ]
    named = [verifier.argv for verifier in verifiers.values() if verifier.argv]
    named += [("", *_below(root / name)) for name in {name for each in verifiers.values() for name in each.files}]
    return attrs.evolve(
        plan,
        root=str(root),
        source=_source(manifest, path),
        tasks=tuple(
            attrs.evolve(task, checks=_checks(task, verifiers[task.id], manifest, root)) for task in plan.tasks
        ),
        controls=tuple(controls),
        pins=(*(pin for pin in plan.pins if pin.role == "agent"), *pins.pin(sorted(named), root, "check")),
    )


def make_arm(manifest: Manifest, name: str) -> Arm:
    """All of a variant but its files."""
    agent, options = manifest.agent_of(name), dict(manifest.execution)
    isolated = any(manifest.agent_of(each).write or variant.pages for each, variant in manifest.named_variants.items())
    return Arm(
        id=name,
        harness=agent.harness.strip().lower(),
        argv=agent.argv or (),
        env=agent.env or (),
        model=agent.model,
        effort=agent.effort and agent.effort.strip().lower(),
        base_url=agent.base_url,
        api_key_env=agent.api_key_env,
        write=bool(agent.write or manifest.pack),
        surface=(manifest.named_variants[name].surface or manifest.pack.surface).strip().lower()
        if manifest.pack
        else None,
        scripted=bool(agent.scripted),
        price=manifest.prices.get(agent.model or ""),
        options={key: STORED.plain(value) for key, value in (("bin", agent.bin), ("mcp", agent.mcp)) if value},
        sandbox=str(options.pop("kind", "confined" if isolated or manifest.pack else "local")).strip().lower(),
        sandbox_options=options,
    )


def slots(manifest: Manifest, tasks: Sequence[str]) -> Iterator[Slot]:
    """Round by round, with a seeded coin for which of a pair goes first. `random()` is the same in every Python."""
    coin = random.Random(manifest.seed)
    width = len(str(manifest.repetitions))
    for repeat in range(1, manifest.repetitions + 1):
        for task in tasks:
            pair = f"{repeat:0{width}}" if manifest.task else f"{repeat:0{width}}-{task}"
            for name in VARIANTS if coin.random() < 0.5 else reversed(VARIANTS):
                yield Slot(id=f"{pair}-{name}", task=task, arm=name, repeat=repeat)


def root_of(path: Path) -> Path:
    return path.absolute().parent.resolve()


def _source(manifest: Manifest, path: Path) -> dict[str, object]:
    return {"manifestFile": path.name, "manifest": STORED.plain(manifest)}


def _verifier_of(task: TaskSpec, manifest: Manifest) -> VerifierSpec:
    verifier = task.verifier or manifest.verifier
    assert verifier, "`review` refuses a task without one."
    return verifier


def _checks(task: Task, verifier: VerifierSpec, manifest: Manifest, root: Path) -> tuple[Check, ...]:
    evals = verifier.judge.checks(task.prompt, str(root)) if verifier.judge else ()
    if verifier.plugin:
        return (Check(name="verifier", verifier=verifier.plugin, options=verifier.options), *evals)
    if not verifier.argv:
        return evals
    timeout = verifier.timeout_seconds or max(manifest.limits.timeout_seconds, _LEAST_VERIFIER_SECONDS)
    options = {"argv": list(verifier.argv), "env": {"EVX_TASK": task.id}, "timeoutSeconds": timeout}
    return (Check(name="verifier", verifier="command", options=options), *evals)


def _agent_pins(manifest: Manifest, root: Path) -> list[Pin]:
    named: list[Sequence[str]] = []
    for agent in map(manifest.agent_of, VARIANTS):
        named += [agent.argv or (), *(server.argv or () for server in (agent.mcp or {}).values())]
        named += [("", *map(str, sorted((root / folder).iterdir()))) for folder in agent.bin or ()]
    return pins.pin(named, root, "agent")


def _below(path: Path) -> list[str]:
    return sorted(str(file) for file in (path, *path.rglob("*")) if "__pycache__" not in file.parts)


def _frozen(folder: str | None, root: Path, store: Store) -> str | None:
    return trees.freeze(root / folder, store) if folder else None
