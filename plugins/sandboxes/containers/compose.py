"""A Compose project for each trial. Its services reach each other and nothing else."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

import attrs

from evx.core.errors import Cancelled, EvxError, suggestion
from evx.core.launch import Stage
from evx.core.process import Stop
from evx.plugins.sandboxes.containers import project
from evx.plugins.sandboxes.containers.engine import Container, Engine, output
from evx.plugins.sandboxes.containers.project import Json
from evx.plugins.sandboxes.containers.sandbox import (
    TRIAL_LABEL,
    ContainerSandbox,
    Options,
    Template,
    Text,
    build_parts,
    refuse_copy_of_all,
)
from evx.plugins.sandboxes.guest import lifetime

_START_SECONDS = 300


@attrs.frozen(kw_only=True)
class ComposeOptions(Options):
    file: Text
    workspace_service: Text


@attrs.frozen
class ComposeTemplate(Template):
    program: tuple[str, ...]
    model: Json = attrs.field(repr=False)  # The file as Compose has resolved it, with an image's id in each service.
    service: str

    @property
    def neighbours(self) -> tuple[str, ...]:
        return project.names(self.model)

    @property
    def version(self) -> str:
        return ", ".join(f"{name} {service['image']}" for name, service in self.model["services"].items())

    @contextlib.contextmanager
    def start(self, stage: Stage, labels: Mapping[str, str]) -> Iterator[Container]:
        label, name = f"{TRIAL_LABEL}={labels[TRIAL_LABEL]}", f"evx-{labels[TRIAL_LABEL]}"
        try:
            # On stdin, since it holds the values of the services' variables.
            with tempfile.TemporaryFile() as file, _api(self.engine) as env:
                file.write(json.dumps(project.for_trial(self.model, self.service, labels, lifetime(stage))).encode())
                file.seek(0)
                watch = _Watch(self.engine, label, stage.runner.stop)
                up = ["--project-name", name, "--project-directory", str(stage.folder), "--file", "-", "up", "--wait"]
                output([*self.program, *up], stdin=file, env=env, seconds=_START_SECONDS, meanwhile=watch.look)
            yield Container(self.engine, f"{name}-{self.service}-1")
        finally:
            self.engine.sweep(label)

    def look_over(self, container: Container) -> None:
        filters = f"--filter=label={TRIAL_LABEL}={container.id.split('-')[1]}", "--filter=status=exited"
        listing = self.engine.call("ps", "--all", *filters, "--format={{.Names}}: {{.Status}}")
        if died := [line for line in listing.splitlines() if "(0)" not in line]:
            raise EvxError("sandbox_failed", f"a service stopped during the trial. {died[0]}")


class ComposeSandbox(ContainerSandbox):
    options = ComposeOptions

    def readiness(self, engine: Engine) -> str:
        return f"{super().readiness(engine)} with {' '.join(_program(engine))}"

    def template(self, engine: Engine, options: ComposeOptions, root: Path) -> Template:
        program, file, own = _program(engine), root / options.file, options.workspace_service
        model = _resolved(program, file)
        if own not in model["services"]:
            message = f'{file} has no service "{own}". {suggestion(own, model["services"])}'
            raise EvxError(project.INVALID, message, fix="Correct `workspaceService`.")
        if problems := list(project.leaks(model, root)):
            raise EvxError(project.INVALID, f"{file}: {' '.join(problems)}", fix="Correct the file.")
        for name, service in model["services"].items():
            if build := project.unescaped(service.pop("build", None)):
                context = Path(build["context"]).resolve()
                dockerfile = context / build.get("dockerfile", "Dockerfile")
                if name == own:
                    refuse_copy_of_all(context, dockerfile, root)
                arguments = {key: value for key, value in build.get("args", {}).items() if value is not None}
                service["image"] = engine.build(context, dockerfile, build.get("target"), arguments)
            else:
                service["image"] = engine.image_id(service["image"])
        return ComposeTemplate(engine, model["services"][own]["image"], program, model, own)

    def parts(self, engine: Engine, options: ComposeOptions, root: Path) -> Iterator[tuple[str, str | Path]]:
        yield "file", root / options.file
        for name, service in project.unescaped(_resolved(_program(engine), root / options.file))["services"].items():
            if build := service.get("build"):
                yield from build_parts(engine, name, Path(build["context"]), build.get("dockerfile", "Dockerfile"))
            else:
                yield name, engine.image_id(service["image"])
            mounts = (mount for mount in service.get("volumes", ()) if mount["type"] == "bind")
            yield from ((f"{name} mount {mount['target']}", Path(mount["source"])) for mount in mounts)


def _resolved(program: tuple[str, ...], file: Path) -> Json:
    try:
        model: Json = json.loads(output([*program, "--file", str(file), "config", "--format", "json"]))
    except EvxError as error:
        raise EvxError(project.INVALID, f"{file} cannot be used. {error}", fix="Correct the file.") from None
    return model


def _program(engine: Engine) -> tuple[str, ...]:
    """Docker's own Compose, version 2 or later. `podman compose` calls it too, and knows its machine's socket."""
    candidates: list[tuple[str, ...]] = [("docker", "compose"), ("docker-compose",)]
    for program in [("podman", "compose")] if engine.name == "podman" and sys.platform != "linux" else candidates:
        with contextlib.suppress(EvxError):
            if shutil.which(program[0]) and not output([*program, "version", "--short"]).startswith("1."):
                return program
    message = "Neither `docker compose` nor a `docker-compose` of version 2 or later is installed."
    raise EvxError("compose_missing", message, fix="Install Docker Compose. It also drives Podman.")


@contextlib.contextmanager
def _api(engine: Engine) -> Iterator[dict[str, str]]:
    """Compose speaks Docker's API. Podman serves it on a private socket, and stops by itself if evx is killed."""
    if engine.name != "podman" or sys.platform != "linux":
        yield {}
        return
    with tempfile.TemporaryDirectory(prefix="evx-api-", dir="/tmp") as folder:  # A socket's path must be short.
        address, quiet = f"unix://{folder}/socket", subprocess.DEVNULL
        argv = ["podman", "system", "service", "--time=60", address]
        with subprocess.Popen(argv, stdin=quiet, stdout=quiet, stderr=quiet, start_new_session=True) as service:
            try:
                while not os.path.exists(f"{folder}/socket"):
                    if service.poll() is not None:
                        raise EvxError("engine_failed", "`podman system service`, which Compose needs, did not start.")
                    time.sleep(0.01)
                yield {"DOCKER_HOST": address, "DOCKER_CONTEXT": "", "DOCKER_TLS_VERIFY": ""}
            finally:
                service.terminate()


@attrs.define
class _Watch:
    """While services start: obey a cancellation, and run the health checks that Podman would leave to systemd."""

    engine: Engine
    label: str
    stop: Stop
    due: dict[str, float] = attrs.Factory(dict)

    def look(self) -> None:
        if self.stop.requested:
            raise Cancelled("cancelled", "Cancelled.")
        if self.engine.name != "podman" or sys.platform != "linux" or os.path.isdir("/run/systemd/system"):
            return
        call = self.engine.call
        for id in call("ps", "--quiet", f"--filter=label={self.label}", "--filter=health=starting").split():
            if self.due.get(id, 0) <= time.monotonic():
                interval = json.loads(call("inspect", "--format={{json .Config.Healthcheck}}", id)).get("Interval")
                self.due[id] = time.monotonic() + (interval or 30e9) / 1e9
                with contextlib.suppress(EvxError):  # Not healthy yet.
                    call("healthcheck", "run", id)
