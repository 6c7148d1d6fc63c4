"""From pairs to a Plan."""

import functools
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import attrs

from evx.core import pins, registry, trees
from evx.core.codec import STORED, to_line
from evx.core.plan import Arm, Limits, Plan, Slot, Task
from evx.core.store import Store
from evx.plugins.suites.history import Decision, History
from evx.plugins.suites.identity import Identities, is_debris
from evx.plugins.suites.pairs import Options, Pair, Setup
from evx.plugins.suites.project import Definition, Project


@attrs.define(eq=False)
class Seat:
    """One slot, with what it is made from and what is to become of it."""

    pair: Pair
    slot: Slot
    decision: Decision

    @property
    def runs(self) -> bool:
        return self.decision.reason not in ("carried", "early-exit")


def seats(
    pairs: Sequence[Pair], identities: Identities, history: History, options: Options, *, explain: bool = False
) -> list[Seat]:
    """Every first attempt comes before any second, except in a lane, which keeps the order of ids."""
    found = []
    for number, pair in enumerate(pairs):
        setup, identity = pair.setup, identities.of(pair)
        own = [
            Seat(
                pair,
                Slot(
                    id=pair.slot_id(n),
                    task=pair.eval.id,
                    arm=setup.arm.id,
                    repeat=n,
                    lane=lane(setup, number),
                    identity=identity,
                ),
                history.decide(pair, n, options, explain=explain),
            )
            for n in range(1, setup.attempts + 1)
        ]
        if setup.early_exit and any(seat.decision.verdict and seat.decision.verdict.status == "passed" for seat in own):
            for seat in own:
                seat.decision = Decision("early-exit", "another attempt has passed") if seat.runs else seat.decision
        found += own
    return sorted(found, key=lambda seat: 1 if seat.slot.lane else seat.slot.repeat)


def lane(setup: Setup, number: int) -> str | None:
    if setup.band:
        return f"{setup.variant.id}:{setup.band.id}"
    return f"{setup.variant.id}:reuse {number % setup.concurrency + 1}" if setup.shares else None


def concurrency(all_seats: Iterable[Seat]) -> tuple[int, dict[str, int]]:
    """For the run, and for each experiment."""
    each: dict[str, int] = {}
    for setup in {seat.pair.setup for seat in all_seats}:
        each[setup.variant.id] = min(setup.concurrency, each.get(setup.variant.id, setup.concurrency))
    return max(each.values()), dict(sorted(each.items()))


def outline(project: Project, own: Sequence[Seat], options: Options) -> Plan:
    """Without tasks, slots or files: enough to ask whether the arms can run."""
    setups = list(dict.fromkeys(seat.pair.setup for seat in own))
    agents = [setup.agent for setup in setups]
    names = {name for agent in agents for each in agent.mcp.values() for name in (*each.env, each.token_env)}
    names |= {setup.judge.api_key_env for setup in setups if setup.judge}
    return Plan(
        name=project.root.name,
        job="suite",
        root=str(project.root),
        seed=0,
        limits=Limits(
            timeout_seconds=max(setup.timeout for setup in setups),
            concurrency=concurrency(own)[0],
            trials_per_minute=options.trials_per_minute or project.config.trials_per_minute,
        ),
        secrets=tuple(sorted(filter(None, names))),
        tasks=(),
        arms=tuple({setup.arm.id: setup.arm for setup in setups}.values()),
        slots=(),
    )


def make_plan(
    project: Project, own: Sequence[Seat], identities: Identities, options: Options, id: str, store: Store
) -> Plan:
    """Only the files of what is to run are frozen. A carried attempt has its own in the run that it comes from."""
    plan, freezer = outline(project, own, options), _Freezer(project, store)
    running = [seat for seat in own if seat.runs]
    active = {seat.slot.arm: seat.pair.setup for seat in running}
    tasks = {seat.slot.task: freezer.task(seat.pair) for seat in running}
    tasks |= {
        each.slot.task: Task(id=each.slot.task, prompt="", checks=()) for each in own if each.slot.task not in tasks
    }
    parts = {part for seat in running for part in (seat.slot.identity or "").split("-")[:2]}
    programs = [
        argv for each in active.values() for argv in (each.agent.argv, *(s.argv for s in each.agent.mcp.values()))
    ]
    variants = {seat.pair.setup.variant for seat in own}
    return attrs.evolve(
        plan,
        source={
            "invocation": id,
            "options": STORED.plain(options),
            "experiments": {
                each.id: {"description": each.experiment.description, "labels": labels(each.experiment.labels)}
                for each in sorted(variants, key=lambda each: each.id)
            },
            "ingredients": {part: identities.parts[part] for part in sorted(parts)},
        },
        tasks=tuple(tasks[id] for id in sorted(tasks)),
        arms=tuple(freezer.arm(active[arm.id]) if arm.id in active else arm for arm in plan.arms),
        pins=tuple(pins.pin(programs, project.root, "agent")),
        slots=tuple(seat.slot for seat in own),
    )


def labels(given: dict[str, str]) -> dict[str, str]:
    return {str(key): str(value) for key, value in given.items()}


class _Freezer:
    def __init__(self, project: Project, store: Store) -> None:
        self._project, self._store = project, store
        self._folder = functools.cache(self._frozen)
        self._about = functools.cache(self._described)

    def task(self, pair: Pair) -> Task:
        definition = pair.setup.definition
        workspace = definition.options.workspace
        files = self._folder(definition.path(workspace), definition.file) if workspace else None
        return Task(id=pair.eval.id, prompt="", checks=(), files=files, options=self._about(definition))

    def arm(self, setup: Setup) -> Arm:
        """Its overlay has a local sandbox's folder, the agent's own overlay, and each skill where this agent looks."""
        agent, root, file = setup.agent, self._project.root, setup.variant.file
        home = getattr(registry.get("harness", agent.name), "skills_folder", ".agents/skills")
        places = [(root / name, "") for name in filter(None, (setup.template.dir, agent.overlay))]
        for skill in (root / name for name in agent.skills):
            if not (skill / "SKILL.md").is_file():
                raise self._project.invalid(file, f"the skill {skill.name} is not a folder with a SKILL.md.")
            places.append((skill, f"{home}/{skill.resolve().name}/"))
        entries = []
        for folder, prefix in places:
            entries += [
                trees.Entry(path=prefix[: end.start()], kind="folder", mode=0o755) for end in re.finditer("/", prefix)
            ]
            found = trees.load(self._folder(folder, file), self._store).entries
            entries += [attrs.evolve(entry, path=prefix + entry.path) for entry in found]
        return attrs.evolve(
            setup.arm, overlay=self._store.put(to_line(trees.Tree(entries=tuple(entries)))) if places else None
        )

    def _frozen(self, folder: Path, declared_in: str) -> str:
        """An eval's own file would show the agent what is checked."""
        if not folder.is_dir():
            raise self._project.invalid(declared_in, f"{folder.name} is not a folder.")
        whole = self._project.root.is_relative_to(folder.resolve())
        own = {
            Path(declared_in).resolve(),
            *(self._project.root / name for name in ("evals", "experiments", ".env", ".venv", ".git") if whole),
        }
        hidden = {str(each.relative_to(folder.resolve())) for each in own if each.is_relative_to(folder.resolve())}
        return trees.freeze(folder, self._store, lambda path: is_debris(path) or path in hidden)

    def _described(self, definition: Definition) -> dict[str, object]:
        sources = self._project.sources
        source = self._store.keep(sources.relative(definition.file), sources.file(definition.file).content)
        return {"source": STORED.plain(source), "tags": list(definition.options.tags)}
