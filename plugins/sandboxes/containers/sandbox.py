"""A container for each trial, with no network and no mount."""

import contextlib
import json
import re
import secrets
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar

import attrs

from evx.core import registry
from evx.core.codec import WRITTEN, Pattern, Range
from evx.core.errors import EvxError
from evx.core.launch import Provider, Stage
from evx.core.plan import Arm
from evx.core.protocols import Session
from evx.plugins.sandboxes.containers import engine as engines
from evx.plugins.sandboxes.containers.engine import Container, Engine
from evx.plugins.sandboxes.containers.relay import SCRIPT, relayed
from evx.plugins.sandboxes.guest import GuestSession, inspect, lifetime
from evx.plugins.sandboxes.network import Host, Network, check_provider

Text = Annotated[str, Range(1), Pattern(r"[^\x00]*", "text without NUL")]
RUN_LABEL, TRIAL_LABEL = "evx.run", "evx.trial"
# Both engines would pass on the user's proxy, with any password in its address.
NO_PROXIES = {case(f"{name}_proxy"): "" for name in ("http", "https", "ftp", "all") for case in (str.lower, str.upper)}
_FROM = re.compile(r"(?im)^\s*FROM\s+(?:--\S+\s+)*(\w\S*)")
_COPIES_ALL = re.compile(r'(?im)^\s*(COPY|ADD)\s+(?!.*--from)(--\S+\s+)*\[?\s*"?(\.|\./|\*|\./\*)"?[\s,]')


@attrs.frozen(kw_only=True)
class Options:
    engine: engines.Name | None = None
    hosts: tuple[Host, ...] = ()


@attrs.frozen(kw_only=True)
class ImageOptions(Options):
    image: Annotated[str, Pattern(r"[A-Za-z0-9][\w.:/-]*(@sha256:[0-9a-f]{64})?", "the name or id of an image")]


@attrs.frozen(kw_only=True)
class DockerfileOptions(Options):
    context: Text
    dockerfile: Text = "Dockerfile"


@attrs.frozen
class Template:
    """What trials start from. It is settled once, so that a tag that moves during a run changes nothing."""

    engine: Engine
    image: str  # The id of the agent's.

    @property
    def neighbours(self) -> tuple[str, ...]:
        """Names that the agent reaches without the proxy."""
        return ()

    @property
    def version(self) -> str:
        return f"image {self.image}"

    def start(self, stage: Stage, labels: Mapping[str, str]) -> contextlib.AbstractContextManager[Container]:
        return self.alone(labels, lifetime(stage))

    def look_over(self, container: Container) -> None:
        """After a command: raise if something that it relied on has stopped."""

    @contextlib.contextmanager
    def alone(self, labels: Mapping[str, str], seconds: int) -> Iterator[Container]:
        name = f"evx-{labels[TRIAL_LABEL]}"
        try:
            self.engine.call(*self.shell(labels, "--detach", f"--name={name}", "--network=none"), "-c", idle(seconds))
            yield Container(self.engine, name)
        finally:
            try:
                self.engine.remove(name)
            except EvxError:
                self.engine.sweep(f"{TRIAL_LABEL}={labels[TRIAL_LABEL]}")

    def shell(self, labels: Mapping[str, str], *flags: str) -> list[str]:
        """The arguments that run `sh` in a new container."""
        common = ["--rm", "--pull=never", "--stop-timeout=0", "--no-healthcheck", "--log-driver=none"]
        common += [f"--label={name}={value}" for name, value in labels.items()]
        return ["run", *common, *(f"--env={name}=" for name in NO_PROXIES), *flags, "--entrypoint=sh", self.image]


class ContainerSandbox:
    uses_host_programs = False
    serves_pages = True
    options: ClassVar[type[Options]]

    def __init__(self) -> None:
        self._templates: dict[str, Template] = {}
        self._settling: dict[str, threading.Lock] = {}

    def template(self, engine: Engine, options: Any, root: Path) -> Template:
        raise NotImplementedError

    def parts(self, engine: Engine, options: Any, root: Path) -> Iterator[tuple[str, str | Path]]:
        raise NotImplementedError

    def validate(self, arm: Arm) -> None:
        WRITTEN.typed(arm.sandbox_options, self.options)

    def check(self, arm: Arm, root: str) -> str:
        if not arm.sandbox_options:
            return self.readiness(engines.find(None))
        check_provider(arm)
        template = self._settled(arm, root, afresh=True)
        image = "The image " + str(arm.sandbox_options.get("image", "for the agent"))
        try:
            with template.alone({TRIAL_LABEL: secrets.token_hex(8)}, 600) as container:
                agent = inspect(container, arm, root, image)
                if _reaches_out(arm, registry.get("harness", arm.harness).provider(arm)):
                    container.call(SCRIPT)
        except EvxError as error:
            if error.fix:
                raise
            fix = "It needs sh and tar. To reach a model or a host it also needs perl, python3 or BusyBox."
            raise EvxError("image_unusable", f"{image} cannot be used. {error}", fix=fix) from None
        return ", ".join(filter(None, (f"{template.engine.name} {template.engine.version}", template.version, agent)))

    def readiness(self, engine: Engine) -> str:
        return f"{engine.name} {engine.version}"

    @contextlib.contextmanager
    def open(self, stage: Stage) -> Iterator[Session]:
        template = self._settled(stage.arm, stage.plan.root)
        labels = {RUN_LABEL: stage.run_id, TRIAL_LABEL: secrets.token_hex(8)}
        machine = stage.holding("machine", lambda: template.start(stage, labels))
        with Network(stage) as network, machine as container, contextlib.ExitStack() as stack:
            if stage.provision.hosts or _reaches_out(stage.arm, stage.provider):
                flags = "--interactive", "--detach-keys=", "--user=0:0", f"--network=container:{container.id}"
                shell = template.shell(labels, *flags)
                stack.enter_context(relayed([template.engine.name, *shell], network))
            setting = network.setting(stage.setting())
            direct = ",".join((setting.env["NO_PROXY"], *template.neighbours))
            setting = attrs.evolve(setting, env={**setting.env, "NO_PROXY": direct, "no_proxy": direct})
            yield GuestSession(stage, container, setting, network.observation)
            template.look_over(container)

    def sources(self, arm: Arm, root: str) -> dict[str, str | Path]:
        """What a trial's image is made from, by name: image ids and paths. Builds and starts nothing."""
        options = WRITTEN.typed(arm.sandbox_options, self.options)
        return dict(self.parts(engines.find(options.engine), options, Path(root)))

    def preserve(self, stage: Stage, name: str) -> tuple[list[str], list[str]] | None:
        """Save the container that the stage's place holds. Returns commands that enter it and that remove it."""
        container: Container | None = stage.place.held.get("machine") if stage.place else None
        if container is None:
            return None
        engine, image = container.engine, f"localhost/evx-kept:{name}"
        labels = f"--change=LABEL {RUN_LABEL}=kept {TRIAL_LABEL}=kept"  # Or clearing the run would end its visitors.
        engine.call("commit", labels, container.id, image)
        flags = ["--rm", "-it", "--network=none", f"--workdir={stage.folder}/workspace", "--entrypoint=sh"]
        return [engine.name, "run", *flags, image], [engine.name, "rmi", image]

    def clear(self, arm: Arm, run_id: str) -> None:
        engines.find(WRITTEN.typed(arm.sandbox_options, self.options).engine).sweep(f"{RUN_LABEL}={run_id}")

    def _settled(self, arm: Arm, root: str, *, afresh: bool = False) -> Template:
        key = json.dumps([arm.sandbox_options, root], sort_keys=True)
        with self._settling.setdefault(key, threading.Lock()):
            if afresh or key not in self._templates:
                options = WRITTEN.typed(arm.sandbox_options, self.options)
                self._templates[key] = self.template(engines.find(options.engine), options, Path(root))
            return self._templates[key]


class ImageSandbox(ContainerSandbox):
    options = ImageOptions

    def template(self, engine: Engine, options: ImageOptions, root: Path) -> Template:
        return Template(engine, engine.image_id(options.image))

    def parts(self, engine: Engine, options: ImageOptions, root: Path) -> Iterator[tuple[str, str | Path]]:
        yield "image", engine.image_id(options.image)


class DockerfileSandbox(ContainerSandbox):
    options = DockerfileOptions

    def template(self, engine: Engine, options: DockerfileOptions, root: Path) -> Template:
        context = (root / options.context).resolve()
        refuse_copy_of_all(context, context / options.dockerfile, root)
        return Template(engine, engine.build(context, context / options.dockerfile, None, {}))

    def parts(self, engine: Engine, options: DockerfileOptions, root: Path) -> Iterator[tuple[str, str | Path]]:
        yield from build_parts(engine, "image", root / options.context, options.dockerfile)


def build_parts(engine: Engine, name: str, context: Path, dockerfile: str) -> Iterator[tuple[str, str | Path]]:
    """The files of a build, and the ids of the base images that the engine has."""
    yield f"{name} context", context
    yield f"{name} Dockerfile", (file := context / dockerfile)
    for base in _FROM.findall(file.read_text(errors="replace") if file.is_file() else ""):
        with contextlib.suppress(EvxError):  # An earlier stage, or one that the build will pull.
            yield f"{name} base {base}", engine.image_id(base)


def _reaches_out(arm: Arm, provider: Provider) -> bool:
    return bool(provider.key or provider.login or arm.sandbox_options.get("hosts"))


def idle(seconds: int) -> str:
    """A container's first process. It reaps orphans, and outlives an agent's `pkill sleep`."""
    return f"sleep {seconds}; while [ $? -gt 128 ]; do sleep {seconds}; done"


def refuse_copy_of_all(context: Path, dockerfile: Path, root: Path) -> None:
    exposed = root.is_relative_to(context) and not (context / ".dockerignore").exists()
    if exposed and dockerfile.is_file() and _COPIES_ALL.search(dockerfile.read_text(errors="replace")):
        message = f"{dockerfile} copies all of {context} into the agent's image, the verifier included."
        fix = "Move the image's files to a folder of their own, or list the rest in .dockerignore."
        raise EvxError("image_leaks", message, fix=fix)
