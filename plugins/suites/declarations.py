"""What the files of a suite declare. Paths in them are relative to the project's root, except an eval's own."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, TypedDict, TypeVar, Unpack
from urllib.parse import urlencode

import attrs

from evx.core.trace import Price
from evx.plugins.redactors.names import is_secret
from evx.plugins.suites import fields
from evx.plugins.suites.fields import FLAG, MAPPING, TEXT, a, texts
from evx.plugins.suites.layers import Layer, Location, Plugin, Step, steps

F = TypeVar("F", bound=Callable[..., object])
# These do not bear on what an attempt does, so a change to one reruns nothing.
NEUTRAL = (
    *("timeout_seconds", "max_concurrency", "attempts", "early_exit", "budget", "trials_per_minute"),
    *("description", "labels", "evals"),
)
_LAYER, _PLUGINS = a(Layer, "a Layer, such as local_sandbox()"), a(Plugin, "a list of Plugin")


def _plugins(given: Iterable[Plugin]) -> tuple[Plugin, ...]:
    return (given,) if isinstance(given, Plugin) else tuple(given)


def _variables(_: object, field: "attrs.Attribute[Any]", value: Any) -> None:
    if not all(re.fullmatch(r"[A-Za-z_]\w*", name) for name in texts(() if value is None else value)):
        raise ValueError(f"{field.name} takes the names of variables, without their values.")


def _names(given: str | Iterable[str]) -> tuple[str, ...]:
    if isinstance(given, Mapping):
        raise TypeError("env takes a list of the names of variables. Fixed values belong in `settings`.")
    return texts(given)


def _harmless(_: object, field: "attrs.Attribute[Any]", value: Mapping[str, str]) -> None:
    for name, text in value.items():
        if is_secret(name):
            raise ValueError(f"{name} looks like a credential, and settings are recorded. Name it in `env` instead.")
        if not isinstance(text, str):
            raise TypeError(f"settings[{name!r}] must be text.")


def _url(_: object, field: "attrs.Attribute[Any]", value: str | None) -> None:
    if value is not None and not re.fullmatch(r"https?://[^\s/@?#]+(/[^\s?#]*)?", str(value)):
        raise ValueError(f"{field.name} must be an http or https URL without password or query.")


@attrs.frozen(kw_only=True)
class Mcp:
    """An MCP server: a command, in which `{root}` is the project's root, or a URL."""

    argv: tuple[str, ...] = attrs.field(default=(), converter=texts, kw_only=False)
    env: tuple[str, ...] = attrs.field(default=(), converter=_names, validator=_variables)
    settings: dict[str, str] = attrs.field(factory=dict, validator=_harmless)  # Variables with fixed values.
    url: str | None = attrs.field(default=None, validator=_url)
    token_env: str | None = attrs.field(default=None, validator=_variables)

    def __attrs_post_init__(self) -> None:
        if bool(self.argv) == bool(self.url):
            raise ValueError("An Mcp takes either a command or a url.")


@attrs.frozen(kw_only=True)
class Http:
    """An agent behind an endpoint. It is sent the fields of a Request as JSON, and answers with those of a Reply."""

    url: str = attrs.field(kw_only=False, validator=_url)
    token_env: str | None = attrs.field(default=None, validator=_variables)


@attrs.frozen(kw_only=True)
class Agent:
    """`harness` is the name of one, an `Http` endpoint, or a function from a prompt to a reply."""

    harness: str | Http | Callable[..., object] = attrs.field(kw_only=False)
    argv: tuple[str, ...] = attrs.field(default=(), converter=texts)
    env: tuple[str, ...] = attrs.field(default=(), converter=_names, validator=_variables)
    settings: dict[str, str] = attrs.field(factory=dict, validator=_harmless)
    base_url: str | None = attrs.field(default=None, validator=_url)
    api_key_env: str | None = attrs.field(default=None, validator=_variables)
    write: bool = attrs.field(default=False, validator=FLAG)
    skills: tuple[str, ...] = attrs.field(default=(), converter=texts)  # Folders with a SKILL.md.
    mcp: dict[str, Mcp] = attrs.field(factory=dict, validator=MAPPING)
    bin: tuple[str, ...] = attrs.field(default=(), converter=texts)  # Folders to put first on PATH.
    overlay: Location | None = None  # A folder to lay over each workspace, such as one with AGENTS.md.
    files: tuple[str, ...] = attrs.field(default=(), converter=texts)  # Others that it, or a server, is made of.
    version: str | None = attrs.field(default=None, validator=TEXT)  # For what evx cannot see, such as a deployment.
    scripted: bool = attrs.field(default=False, validator=FLAG)

    def __attrs_post_init__(self) -> None:
        if not (isinstance(self.harness, str | Http) or callable(self.harness)):
            raise TypeError("An agent is the name of a harness, an Http endpoint or a function.")
        for name, server in self.mcp.items():
            if not (re.fullmatch(r"[A-Za-z0-9][\w-]*", name) and isinstance(server, Mcp)):
                raise ValueError(f"mcp[{name!r}] must be an Mcp, under a name of letters, digits and dashes.")

    @property
    def name(self) -> str:
        if isinstance(self.harness, str):
            return self.harness.strip().lower()
        return "http" if isinstance(self.harness, Http) else "function"


def _agent(given: Agent | str | Http | Callable[..., object]) -> Agent:
    return given if isinstance(given, Agent) else Agent(given)


@attrs.frozen(kw_only=True)
class Judge:
    """A model behind an OpenAI-compatible endpoint, or any `backend` as `evx judge --backend` spells it."""

    model: str | None = attrs.field(default=None, kw_only=False, validator=TEXT)
    base_url: str | None = attrs.field(default=None, validator=_url)
    api_key_env: str | None = attrs.field(default=None, validator=_variables)
    timeout_seconds: float | None = attrs.field(default=None, validator=fields.SECONDS)
    backend: str | None = attrs.field(default=None, validator=TEXT)

    def over(self, other: "Judge") -> "Judge":
        """Field by field. A key is named for one endpoint, so it does not pass to another."""
        own = {key: value for key, value in attrs.asdict(self).items() if value is not None}
        reset: dict[str, Any] = {"backend": None} if self.model else {}
        reset |= {"api_key_env": None} if other.base_url and self.base_url not in (None, other.base_url) else {}
        return attrs.evolve(other, **(reset | own))

    @property
    def spec(self) -> str | None:
        if self.backend or not self.model:
            return self.backend
        settings = {
            "baseUrl": self.base_url or "https://api.openai.com/v1",
            "timeoutSeconds": self.timeout_seconds or 180,
        }
        return f"llm:{self.model}?{urlencode(settings | ({'apiKeyEnv': self.api_key_env} if self.api_key_env else {}))}"


_JUDGE = a(Judge, "a Judge")


@attrs.frozen(kw_only=True)
class Experiment:
    """One configuration to run evals in. Assign it to `experiment` in a file below `experiments/`."""

    agent: Agent = attrs.field(converter=_agent)
    model: str | None = attrs.field(default=None, validator=TEXT)
    effort: str | None = attrs.field(default=None, validator=TEXT)
    flags: dict[str, Any] = attrs.field(factory=dict, validator=MAPPING)  # For evals and own agents to read.
    labels: dict[str, str] = attrs.field(factory=dict, validator=MAPPING)
    description: str = attrs.field(default="", validator=TEXT)
    evals: str | Iterable[str] | Callable[[Any], object] = "*"  # Prefixes of ids, or a predicate.
    attempts: int | None = attrs.field(default=None, validator=fields.ATTEMPTS)
    early_exit: bool = attrs.field(default=False, validator=FLAG)
    timeout_seconds: float | None = attrs.field(default=None, validator=fields.SECONDS)
    budget: float | None = attrs.field(default=None, validator=fields.DOLLARS)
    max_concurrency: int | None = attrs.field(default=None, validator=fields.CONCURRENCY)
    sandbox: Layer | None = attrs.field(default=None, validator=_LAYER)
    sandbox_reuse: bool = attrs.field(default=False, validator=FLAG)
    shared_state: str | None = attrs.field(default=None, validator=TEXT)  # Experiments with one key take turns.
    judge: Judge | None = attrs.field(default=None, validator=_JUDGE)
    plugins: tuple[Plugin, ...] = attrs.field(default=(), converter=_plugins, validator=_PLUGINS)
    setup: tuple[Step, ...] = attrs.field(default=(), converter=steps)
    teardown: tuple[Step, ...] = attrs.field(default=(), converter=steps)


@attrs.frozen(kw_only=True)
class Group:
    """Evals that share one sandbox and run one at a time. Assign it to `group` in `evals/<folder>/eval_group.py`."""

    on_unavailable: Literal["stop-group", "replace-sandbox"] = attrs.field(
        validator=fields.one_of("stop-group", "replace-sandbox")
    )
    members: tuple[str, ...] = attrs.field(default=(), converter=texts)  # Ids below the folder. Default: all there.
    sandbox: Layer | None = attrs.field(default=None, validator=_LAYER)
    plugins: tuple[Plugin, ...] = attrs.field(default=(), converter=_plugins, validator=_PLUGINS)


@attrs.frozen(kw_only=True)
class Config:
    """The project's defaults. Assign it to `config` in `evx.config.py`."""

    attempts: int = attrs.field(default=1, validator=fields.ATTEMPTS)
    timeout_seconds: float = attrs.field(default=600, validator=fields.SECONDS)
    budget: float | None = attrs.field(default=None, validator=fields.DOLLARS)  # For each experiment.
    max_concurrency: int | None = attrs.field(default=None, validator=fields.CONCURRENCY)
    trials_per_minute: float | None = attrs.field(default=None, validator=fields.number(0.001, 1e9))
    judge: Judge | None = attrs.field(default=None, validator=_JUDGE)
    prices: dict[str, Price] = attrs.field(factory=dict, validator=MAPPING)
    pytest: tuple[str, ...] = attrs.field(default=(), converter=texts)  # The experiments that plain pytest runs.


class EvalOptions(TypedDict, total=False):
    description: str
    tags: Iterable[str]
    cases: Location | Iterable[Any]
    ids: str | Callable[[Any], object]
    workspace: Location
    data: Iterable[Location]
    metadata: dict[str, Any]
    timeout_seconds: float
    sandbox: Layer
    judge: Judge
    plugins: Iterable[Plugin]


def _cases(given: Any) -> Any:
    if isinstance(given, set | frozenset):
        raise TypeError("cases must have an order, which a set lacks.")
    return given if given is None or isinstance(given, str | os.PathLike | Mapping) else list(given)


@attrs.frozen(kw_only=True)
class Evaluation:
    """The options of one eval function. Its paths are relative to its file."""

    description: str = attrs.field(default="", validator=TEXT)
    tags: tuple[str, ...] = attrs.field(default=(), converter=texts)
    cases: Any = attrs.field(default=None, converter=_cases)  # A list, a dict by id, or a file of rows.
    ids: str | Callable[[Any], object] | None = None  # The field or function that names a case.
    workspace: Location | None = None
    data: tuple[str, ...] = attrs.field(default=(), converter=texts)  # What it reads in ways that evx cannot see.
    metadata: dict[str, Any] = attrs.field(factory=dict, validator=MAPPING)
    timeout_seconds: float | None = attrs.field(default=None, validator=fields.SECONDS)
    sandbox: Layer | None = attrs.field(default=None, validator=_LAYER)
    judge: Judge | None = attrs.field(default=None, validator=_JUDGE)
    plugins: tuple[Plugin, ...] = attrs.field(default=(), converter=_plugins, validator=_PLUGINS)


def evaluation(**options: Unpack[EvalOptions]) -> Callable[[F], F]:
    """Give options to a function `test(t)`, or with `cases` to `test(t, case)`."""
    declared = Evaluation(**options)

    def mark(function: F) -> F:
        function.__dict__["evx_options"] = declared
        return function

    return mark
