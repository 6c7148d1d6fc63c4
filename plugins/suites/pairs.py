"""An eval in an experiment, with every setting resolved: the flag first, then the files, then the config."""

import functools
import re
from collections.abc import Collection, Iterator, Sequence
from typing import Literal

import attrs

from evx.core import registry
from evx.core.codec import STORED
from evx.core.errors import EvxError, suggestion
from evx.core.plan import Arm
from evx.plugins.suites.declarations import Http, Judge
from evx.plugins.suites.fields import texts
from evx.plugins.suites.layers import Layer, Plugin, Scope, Template
from evx.plugins.suites.project import Band, Definition, Eval, Project, Variant

Which = Literal["failed", "all"]
OWN_AGENTS = ("function", "http")
_CONCURRENCY = {"docker": 10, "dockerfile": 10, "compose": 10, "e2b": 20, "vercel": 1}
_SCOPES = {"experiment": ("experiment", "group", "sandbox", "eval"), "group": ("group", "sandbox", "eval")}


@attrs.frozen(kw_only=True)
class Options:
    """What the flags of one invocation say."""

    attempts: int | None = None
    timeout_seconds: float | None = None
    budget: float | None = None
    max_concurrency: int | None = None
    max_build_concurrency: int = 2
    trials_per_minute: float | None = None
    early_exit: bool | None = None
    strict: bool = False
    rerun: Which | None = None
    keep_sandbox: Which | None = None


class Setup:
    """What all the cases of one eval function have in common in one experiment."""

    def __init__(
        self, project: Project, variant: Variant, definition: Definition, band: Band | None, options: Options
    ) -> None:
        self.project, self.variant, self.definition, self.band = project, variant, definition, band
        experiment, own, config = variant.experiment, definition.options, project.config
        self.experiment, self.agent = experiment, experiment.agent
        self.attempts = options.attempts or experiment.attempts or config.attempts
        self.early_exit = experiment.early_exit if options.early_exit is None else options.early_exit
        self.timeout = (
            options.timeout_seconds or experiment.timeout_seconds or own.timeout_seconds or config.timeout_seconds
        )
        self.budget = next(
            (each for each in (options.budget, experiment.budget, config.budget) if each is not None), None
        )
        owners = {"experiment": experiment, "group": band and band.group, "eval": own}
        self.layers: dict[str, Layer] = {name: each.sandbox for name, each in owners.items() if each and each.sandbox}
        self.plugins = [(name, plugin) for name, each in owners.items() if each for plugin in each.plugins]
        self.shares = bool(band or experiment.sandbox_reuse)
        self.owner, self.template = self._template()
        where = {"group": band and band.id, "eval": definition.id}.get(self.owner)
        self.arm_id = f"{variant.id} in the {self.owner} {where}" if where else variant.id
        stated = options.max_concurrency or experiment.max_concurrency or config.max_concurrency
        self.concurrency = stated or _CONCURRENCY.get(self.template.provider, 4)
        self._check()

    def scope(self, scope: Scope) -> list[tuple[str, Plugin]]:
        """What is set up at a scope, in order, each with its owner. A layer's own steps count as a plugin."""
        found: list[tuple[str, Plugin]] = []
        if not (self.plugins or self.layers or self.experiment.setup or self.experiment.teardown):
            return found
        if scope == "experiment":
            found.append(
                (scope, Plugin("", scope=scope, setup=self.experiment.setup, teardown=self.experiment.teardown))
            )
        for owner, layer in self.layers.items() if scope in ("sandbox", "eval") else ():
            setup, teardown = (layer.setup, layer.teardown) if scope == "sandbox" else (layer.prepare, ())
            found.append((owner, Plugin("", scope=scope, setup=setup, teardown=teardown)))
        found += [(owner, plugin) for owner, plugin in self.plugins if plugin.scope == scope]
        return [each for each in found if (each[1].setup or each[1].teardown) and (self.band or scope != "group")]

    @functools.cached_property
    def source(self) -> bytes:
        sources = self.project.sources
        return b"\n".join(sources.file(path).content for path in sources.closure(self.definition.file))

    @functools.cached_property
    def judge(self) -> Judge | None:
        """None for an eval that asks no judge, so that a change of judge does not rerun it."""
        if not self.definition.options.judge and not re.search(rb"\.\s*judge\b", self.source):
            return None
        found = Judge()
        for each in filter(None, (self.project.config.judge, self.experiment.judge, self.definition.options.judge)):
            found = each.over(found)
        return found

    @functools.cached_property
    def arm(self) -> Arm:
        """All but its files. An experiment has one arm for each template that its evals run on."""
        agent, experiment = self.agent, self.experiment
        servers = {
            name: {"argv": list(each.argv) or None, "env": list(each.env), "url": each.url, "tokenEnv": each.token_env}
            for name, each in agent.mcp.items()
        }
        return Arm(
            id=self.arm_id,
            harness=agent.name,
            argv=agent.argv,
            env=agent.env,
            model=experiment.model,
            effort=experiment.effort and experiment.effort.strip().lower(),
            base_url=agent.harness.url if isinstance(agent.harness, Http) else agent.base_url,
            api_key_env=agent.harness.token_env if isinstance(agent.harness, Http) else agent.api_key_env,
            write=agent.write,
            scripted=agent.scripted,
            price=self.project.config.prices.get(experiment.model or ""),
            options=STORED.plain({"experiment": self.variant.id, "mcp": servers, "bin": agent.bin}),
            sandbox=self.template.provider,
            sandbox_options=self.template.options,
        )

    def validate(self) -> None:
        """Refuse an arm that could run on no machine."""
        agent, arm = self.agent, self.arm
        try:
            harness = registry.get("harness", arm.harness)
            if isinstance(agent.harness, str):
                harness.validate(arm)
            elif unused := [key for key in ("argv", "settings", "bin", "write", "base_url") if getattr(agent, key)]:
                raise ValueError(f"{unused[0]} has no effect on an agent that evx does not start.")
            if agent.mcp and not harness.attaches_mcp:
                raise ValueError(f"the harness {arm.harness} cannot attach MCP servers.")
            registry.get("sandbox", arm.sandbox).validate(arm)
        except (ValueError, EvxError) as error:
            files = {"group": self.band and self.band.file, "eval": self.definition.file}
            raise self.project.invalid(files.get(self.owner) or self.variant.file, str(error)) from None

    def _template(self) -> tuple[str, Template]:
        found = [(owner, layer.template) for owner, layer in self.layers.items() if layer.template]
        if len(found) > 1:
            raise self._invalid(
                f"the {found[0][0]} and the {found[1][0]} both name a sandbox. Leave one as a plain Layer."
            )
        return found[0] if found else ("default", Template("confined" if self.agent.write else "local"))

    def _check(self) -> None:
        if self.band and self.experiment.sandbox_reuse:
            raise self._invalid("a group cannot be combined with sandbox_reuse.")
        if self.shares and (self.owner == "eval" or any(owner == "eval" for owner, _ in self.scope("sandbox"))):
            raise self._invalid("it shares its sandbox, so its own layer may only `prepare`.")
        for owner, plugin in self.plugins:
            if plugin.scope not in _SCOPES.get(owner, ("sandbox", "eval")):
                raise self._invalid(
                    f'the {owner} cannot have the plugin "{plugin.name}", whose scope is {plugin.scope}.'
                )
        keys = [(plugin.name, plugin.key, plugin.scope) for _, plugin in self.plugins]
        if twice := [key[0] for key in keys if keys.count(key) > 1]:
            raise self._invalid(f'the plugin "{twice[0]}" is used twice. Give each use its own `key`.')

    def _invalid(self, problem: str) -> EvxError:
        return self.project.invalid(self.definition.file, f"{self.definition.id} in {self.variant.id}: {problem}")


@attrs.frozen(eq=False)
class Pair:
    eval: Eval
    setup: Setup

    @property
    def experiment_id(self) -> str:
        return self.setup.variant.id

    def slot_id(self, ordinal: int) -> str:
        return f"{self.experiment_id}:{self.eval.id}:{ordinal}"


def pair_up(
    project: Project, variant: Variant, evals: Sequence[Eval], options: Options, *, validated: bool = True
) -> Iterator[Pair]:
    setups: dict[tuple[Definition, Band | None], Setup] = {}
    arms: dict[str, Arm] = {}
    for each in evals:
        if not (setup := setups.get(key := (each.definition, each.band))):
            setup = setups[key] = Setup(project, variant, each.definition, each.band, options)
            if setup.arm_id in arms:
                setup.arm = arms[setup.arm_id]
            elif validated:
                setup.validate()
                arms[setup.arm_id] = setup.arm
        yield Pair(each, setup)


def covered(project: Project, variant: Variant) -> list[Eval]:
    """The evals that an experiment's `evals` selects."""
    wanted, evals = variant.experiment.evals, list(project.evals.values())
    if callable(wanted):
        return project.guarded(variant.file, lambda: [each for each in evals if wanted(each)])
    prefixes = tuple(prefix.removesuffix("*") for prefix in project.guarded(variant.file, lambda: texts(wanted)))
    for prefix in prefixes:
        if prefix and not any(each.id.startswith(prefix) for each in evals):
            raise project.invalid(
                variant.file, f'no eval\'s id starts with "{prefix}". {nearest(prefix, project.evals)}'
            )
    return [each for each in evals if each.id.startswith(prefixes)]


def nearest(name: str, ids: Collection[str]) -> str:
    """A suggestion among ids and their folders, which stays short when there are thousands."""
    depth = name.count("/") + 1
    known = list(dict.fromkeys("/".join(id.split("/")[:depth]) for id in ids))
    if inside := [id for id in ids if name.lower() in id.lower().split("/")]:
        return f'Did you mean "{inside[0]}"?'
    said = suggestion(name, known[:5000])
    return said if len(said) < 300 else suggestion(name, known[:10]).removesuffix(".") + ", and more."
