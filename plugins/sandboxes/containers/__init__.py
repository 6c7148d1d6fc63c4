"""Sandboxes on Docker or Podman: `docker`, `dockerfile` and `compose`."""

from evx.core.hookspecs import hookimpl
from evx.core.protocols import Sandbox
from evx.plugins.sandboxes.containers.compose import ComposeSandbox
from evx.plugins.sandboxes.containers.sandbox import DockerfileSandbox, ImageSandbox


@hookimpl
def evx_sandbox(name: str) -> Sandbox:
    return {"docker": ImageSandbox, "dockerfile": DockerfileSandbox, "compose": ComposeSandbox}[name]()
