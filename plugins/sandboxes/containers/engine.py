"""Docker or Podman, through its own client, so that the user's contexts, machines and logins all apply."""

import contextlib
import functools
import logging
import os
import selectors
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Literal

import attrs

from evx.core.errors import EvxError
from evx.core.text import clip
from evx.plugins.sandboxes.guest import File, Sink

Name = Literal["docker", "podman"]
_PATIENCE_SECONDS = 600
_BUILD_SECONDS = 3600
_VERSION = {"docker": "{{.Server.Version}}", "podman": "{{.Version.Version}}"}
_LISTED = {"container": ("--all",), "network": (), "volume": ()}  # In the order in which they can be removed.


@attrs.frozen
class Engine:
    name: Name
    version: str

    def call(self, *arguments: str, stdin: File = None, stdout: File = None) -> str:
        return output((self.name, *arguments), stdin=stdin, stdout=stdout)

    def image_id(self, image: str) -> str:
        try:
            found = self.call("image", "inspect", "--format", "{{.Id}}", image)
        except EvxError:
            message = f"{self.name} does not have the image {image}, and evx pulls none."
            raise EvxError("image_missing", message, fix=[self.name, "pull", image]) from None
        return f"sha256:{found.removeprefix('sha256:')}"

    def build(self, context: Path, dockerfile: Path, target: str | None, arguments: Mapping[str, str]) -> str:
        """The id of the image. Build arguments go by name, with their values in the environment."""
        if not dockerfile.is_file():
            raise EvxError("dockerfile_missing", f"{dockerfile} does not exist.", fix="Correct `context`.")
        argv = [self.name, "build", "--force-rm", "--file", str(dockerfile), *(["--target", target] if target else [])]
        argv += [f"--build-arg={name}" for name in arguments]
        with tempfile.TemporaryDirectory(prefix="evx-build-") as folder:
            try:
                output([*argv, f"--iidfile={folder}/id", str(context)], env=arguments, seconds=_BUILD_SECONDS)
            except EvxError as error:
                raise EvxError("image_build_failed", error.message, fix=[*argv, str(context)]) from None
            return self.image_id(Path(folder, "id").read_text().strip())

    def remove(self, *containers: str) -> None:
        self.call("container", "rm", "--force", "--volumes", *containers)

    def sweep(self, label: str) -> None:
        """Remove all that has the label. What resists is reported, and does not cost a finished trial."""
        for kind, flags in _LISTED.items():
            listing = functools.partial(self.call, kind, "ls", "--quiet", *flags, f"--filter=label={label}")
            for tries_left in (2, 1, 0):  # One may depend on another, or be on its way out.
                try:
                    if found := listing().split():
                        self.remove(*found) if kind == "container" else self.call(kind, "rm", *found)
                    break
                except EvxError as error:
                    if not tries_left:
                        logging.getLogger(__name__).warning("A %s with the label %s remains: %s", kind, label, error)


@attrs.frozen
class Container:
    engine: Engine
    id: str

    def call(self, script: str, *, root: bool = False, stdin: File = None, stdout: File = None) -> None:
        flags = [*(["--user=0:0"] if root else []), *(["--interactive", "--detach-keys="] if stdin else [])]
        self.engine.call("exec", *flags, self.id, "sh", "-c", script, stdin=stdin, stdout=stdout)

    def stream(self, script: str, stdout: Sink, stderr: Sink) -> int:
        argv, pipe = (self.engine.name, "exec", self.id, "sh", "-c", script), subprocess.PIPE
        with (
            subprocess.Popen(
                argv, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, start_new_session=True
            ) as client,
            selectors.DefaultSelector() as streams,
        ):
            assert client.stdout and client.stderr
            streams.register(client.stdout, selectors.EVENT_READ, stdout)
            streams.register(client.stderr, selectors.EVENT_READ, stderr)
            while streams.get_map():
                for stream, _ in streams.select():
                    if data := os.read(stream.fd, 1 << 16):
                        stream.data(data)
                    else:
                        streams.unregister(stream.fileobj)
        return client.returncode


def find(wanted: Name | None) -> Engine:
    """The first that answers. A Docker client is often installed where no Docker engine runs."""
    names: tuple[Name, ...] = (wanted,) if wanted else ("docker", "podman")
    problems = []
    for name in filter(shutil.which, names):
        asking = "version" if name == "docker" else "info"
        try:
            return Engine(name, output((name, asking, "--format", _VERSION[name]), seconds=60))
        except EvxError as error:
            problems.append(error.message)
    if problems:
        fix = "Start Docker Desktop or the Docker service, or run `podman machine start`."
        raise EvxError("engine_unavailable", f"No container engine answers. {' '.join(problems)}", fix=fix)
    message = f"Containers need {' or '.join(names)}, which is not on PATH."
    raise EvxError("engine_missing", message, fix="Install Docker Desktop, or on Linux: apt-get install podman.")


def output(
    argv: Sequence[str],
    *,
    stdin: File = None,
    stdout: File = None,
    env: Mapping[str, str] | None = None,
    seconds: float = _PATIENCE_SECONDS,
    meanwhile: Callable[[], None] = lambda: None,
) -> str:
    """Not through the Runner, which would kill what a client starts to keep a container running.

    The client has its own session, so that Ctrl-C cannot stop it halfway through a removal.
    """
    deadline = time.monotonic() + seconds
    title = f"`{' '.join(argv[:2]).partition(' -')[0]}`"
    with subprocess.Popen(
        argv,
        stdin=stdin or subprocess.DEVNULL,
        stdout=stdout or subprocess.PIPE,
        stderr=subprocess.PIPE,
        env={**os.environ, **(env or {})},
        start_new_session=True,
    ) as process:
        try:
            while time.monotonic() < deadline:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    said, complaint = process.communicate(timeout=0.2)
                    break
                meanwhile()
            else:
                raise EvxError("engine_failed", f"{title} did not finish in {seconds:g} s.")
        finally:
            process.kill()
    if process.returncode:
        last_words = "\n".join(complaint.decode(errors="replace").strip().splitlines()[-8:])
        raise EvxError("engine_failed", clip(f"{title} exited with status {process.returncode}: {last_words}"))
    return (said or b"").decode(errors="replace").strip()
