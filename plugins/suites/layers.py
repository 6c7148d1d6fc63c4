"""Sandbox layers and lifecycle plugins: what is set up around attempts, and in what."""

import os
import shlex
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, TypedDict, Unpack

import attrs

from evx.core.codec import camel
from evx.plugins.suites import fields

Scope = Literal["experiment", "group", "sandbox", "eval"]
Location = str | os.PathLike[str]


@attrs.frozen
class Shell:
    """A step that can be shown without running it. The values of `env`, and `stdin`, never are."""

    argv: tuple[str, ...]
    text: str
    env: Mapping[str, str] = attrs.field(factory=dict, repr=False)
    stdin: str = attrs.field(default="", repr=False)
    timeout_seconds: float = attrs.field(default=600, validator=fields.SECONDS)


Step = Shell | Callable[..., object]
Steps = Step | Iterable[Step]


def shell(script: str, *, env: Mapping[str, str] | None = None, stdin: str = "", timeout_seconds: float = 600) -> Shell:
    return Shell(("sh", "-ec", script), script, dict(env or {}), stdin, timeout_seconds)


def command(*argv: str, env: Mapping[str, str] | None = None, stdin: str = "", timeout_seconds: float = 600) -> Shell:
    if not argv:
        raise ValueError("command() needs a program.")
    return Shell(argv, shlex.join(argv), dict(env or {}), stdin, timeout_seconds)


def steps(given: Steps) -> tuple[Step, ...]:
    found = (given,) if isinstance(given, Shell | str) or callable(given) else tuple(given)
    if wrong := [each for each in found if not (isinstance(each, Shell) or callable(each))]:
        raise TypeError(f"A step is shell(...), command(...) or a function, not {type(wrong[0]).__name__}.")
    return found


@attrs.frozen(kw_only=True)
class Plugin:
    """Setup and teardown at one scope. Teardown runs even when its own setup failed."""

    name: str = attrs.field(kw_only=False, validator=fields.TEXT)
    scope: Scope = attrs.field(validator=fields.one_of("experiment", "group", "sandbox", "eval"))
    setup: tuple[Step, ...] = attrs.field(default=(), converter=steps)
    teardown: tuple[Step, ...] = attrs.field(default=(), converter=steps)
    revision: int | str = 1  # Raise it when something that evx cannot see has changed.
    key: str = "default"  # Tells two uses of one plugin apart.


@attrs.frozen
class Template:
    """What a sandbox is made from: the name of a sandbox plugin, and its options."""

    provider: str
    options: dict[str, Any] = attrs.Factory(dict)
    dir: str | None = None  # Of a local sandbox: files that every workspace starts with.


@attrs.frozen(kw_only=True)
class Layer:
    """`setup` and `teardown` run once in each sandbox, and `prepare` before each attempt."""

    template: Template | None = None
    setup: tuple[Step, ...] = attrs.field(default=(), converter=steps)
    prepare: tuple[Step, ...] = attrs.field(default=(), converter=steps)
    teardown: tuple[Step, ...] = attrs.field(default=(), converter=steps)


class Hooks(TypedDict, total=False):
    setup: Steps
    prepare: Steps
    teardown: Steps


Hosts = Iterable[str]


def docker_image_sandbox(image: str, *, engine: str | None = None, hosts: Hosts = (), **hooks: Unpack[Hooks]) -> Layer:
    return _layer("docker", hooks, image=image, engine=engine, hosts=hosts)


def docker_compose_sandbox(
    file: Location, workspace_service: str, *, engine: str | None = None, hosts: Hosts = (), **hooks: Unpack[Hooks]
) -> Layer:
    return _layer("compose", hooks, file=file, workspace_service=workspace_service, engine=engine, hosts=hosts)


def dockerfile_sandbox(
    context: Location,
    *,
    dockerfile: str | None = None,
    engine: str | None = None,
    hosts: Hosts = (),
    **hooks: Unpack[Hooks],
) -> Layer:
    return _layer("dockerfile", hooks, context=context, dockerfile=dockerfile, engine=engine, hosts=hosts)


def vercel_sandbox(snapshot_id: str, *, hosts: Hosts = (), send_key: bool = False, **hooks: Unpack[Hooks]) -> Layer:
    return _layer("vercel", hooks, snapshot_id=snapshot_id, hosts=hosts, send_key=send_key)


def e2b_sandbox(template: str, *, hosts: Hosts = (), send_key: bool = False, **hooks: Unpack[Hooks]) -> Layer:
    return _layer("e2b", hooks, template=template, hosts=hosts, send_key=send_key)


def local_sandbox(dir: Location | None = None, **hooks: Unpack[Hooks]) -> Layer:
    """No isolation: the agent and the commands run as you. Each attempt still gets a workspace of its own."""
    return Layer(template=Template("local", dir=dir and os.fspath(dir)), **hooks)  # type: ignore[arg-type]


def confined_sandbox(
    *, hosts: Hosts = (), paths: Iterable[Location] = (), observed: bool = False, **hooks: Unpack[Hooks]
) -> Layer:
    return _layer("linux-observed" if observed else "confined", hooks, hosts=hosts, paths=paths)


def _layer(provider: str, hooks: Hooks, **options: Any) -> Layer:
    options |= {key: list(fields.texts(options[key])) for key in ("hosts", "paths") if key in options}
    plain = {key: os.fspath(value) if isinstance(value, os.PathLike) else value for key, value in options.items()}
    return Layer(template=Template(provider, {camel(key): value for key, value in plain.items() if value}), **hooks)
