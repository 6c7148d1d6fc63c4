"""From a manifest to a plan."""

import random
from collections.abc import Iterator
from pathlib import Path

import attrs

from evx.core import pins, trees
from evx.core.codec import STORED
from evx.core.plan import Arm, Check, Control, Limits, Pin, Plan, Slot, Task
from evx.core.store import Store
from evx.core.text import well_formed
from evx.plugins.experiments.manifest import Manifest

TASK = "task"
VARIANTS = ("baseline", "candidate")
_LEAST_VERIFIER_SECONDS = 10  # A tight limit on the agent should not turn a busy machine into verifier errors.


def make_plan(manifest: Manifest, path: Path, store: Store) -> Plan:
    root, limits = root_of(path), manifest.limits
    files = _frozen(manifest.task.workspace, root, store)
    overlays = {name: _frozen(getattr(manifest.variants, name).overlay, root, store) for name in VARIANTS}
    unchecked = Plan(
        name=manifest.name,
        job="experiment",
        root=str(root),
        seed=manifest.seed,
        limits=Limits(
            timeout_seconds=limits.timeout_seconds,
            concurrency=limits.concurrency,
            retries=limits.retries,
            output_bytes=limits.output_megabytes << 20,
        ),
        tasks=(Task(id=TASK, prompt=well_formed(manifest.task.prompt), files=files, checks=()),),
        arms=tuple(attrs.evolve(make_arm(manifest, name), overlay=overlays[name]) for name in VARIANTS),
        pins=tuple(pins.pin(manifest.agent.argv or (), root, "agent", cwd_is_root=False)),
        slots=tuple(slots(manifest)),
    )
    return with_verifier(unchecked, manifest, path, store)


def with_verifier(plan: Plan, manifest: Manifest, path: Path, store: Store) -> Plan:
    """The plan with the manifest's verifier and controls in place of any that it had."""
    root, verifier = root_of(path), manifest.verifier
    timeout = verifier.timeout_seconds or max(manifest.limits.timeout_seconds, _LEAST_VERIFIER_SECONDS)
    check = Check(name="verifier", verifier="command", options={"argv": list(verifier.argv), "timeoutSeconds": timeout})
    declared = {"positive": verifier.controls.positive, "negative": verifier.controls.negative}
    controls = [
        Control(
            id=name,
            task=TASK,
            passes=name == "positive",
            overlay=_frozen(control.overlay, root, store),
            answer=well_formed(control.answer),
        )
        for name, control in declared.items()
        if control
    ]
    agent_pins: list[Pin] = [pin for pin in plan.pins if pin.role == "agent"]
    return attrs.evolve(
        plan,
        root=str(root),
        source={"file": path.name, "manifest": STORED.plain(manifest)},
        tasks=tuple(attrs.evolve(task, checks=(check,)) for task in plan.tasks),
        controls=tuple(controls),
        pins=(*agent_pins, *pins.pin(verifier.argv, root, "check", cwd_is_root=True)),
    )


def make_arm(manifest: Manifest, name: str) -> Arm:
    agent, options = manifest.agent, dict(manifest.execution)
    return Arm(
        id=name,
        harness=agent.harness.strip().lower(),
        argv=agent.argv or (),
        env=agent.env,
        model=agent.model,
        effort=agent.effort and agent.effort.strip().lower(),
        base_url=agent.base_url,
        api_key_env=agent.api_key_env,
        write=agent.write,
        scripted=agent.scripted,
        sandbox=str(options.pop("kind", "confined" if agent.write else "local")).strip().lower(),
        sandbox_options=options,
    )


def slots(manifest: Manifest) -> Iterator[Slot]:
    """Pair by pair, with a seeded coin for which variant goes first. `random()` is stable across Python versions."""
    coin = random.Random(manifest.seed)
    width = len(str(manifest.repetitions))
    for pair in range(1, manifest.repetitions + 1):
        for name in VARIANTS if coin.random() < 0.5 else reversed(VARIANTS):
            yield Slot(id=f"{pair:0{width}}-{name}", task=TASK, arm=name, repeat=pair)


def root_of(path: Path) -> Path:
    return path.absolute().parent.resolve()


def _frozen(folder: str | None, root: Path, store: Store) -> str | None:
    return trees.freeze(root / folder, store) if folder else None
