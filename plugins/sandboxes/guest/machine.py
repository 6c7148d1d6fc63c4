"""A running container or cloud machine. All that evx asks of it is a POSIX shell, the basic utilities and tar."""

import re
import shlex
import tempfile
from collections.abc import Callable
from typing import IO, Protocol

from evx.core import registry
from evx.core.errors import EvxError
from evx.core.launch import Stage
from evx.core.plan import Arm, rooted

File = IO[bytes] | None
Sink = Callable[[bytes], None]
_COPYING_SECONDS = 600


class Machine(Protocol):
    def call(self, script: str, *, root: bool = False, stdin: File = None, stdout: File = None) -> None:
        """Run a script of evx's own, or raise an EvxError. The script may show in a process list."""

    def stream(self, script: str, stdout: Sink, stderr: Sink) -> int:
        """Run a script as the image's user, pass on its output as it comes, and return its exit code."""


def lifetime(stage: Stage) -> int:
    """Seconds after which a machine ends by itself, in case evx is killed and never resumed."""
    return int(stage.plan.limits.timeout_seconds) * (stage.place.trials if stage.place else 1) + _COPYING_SECONDS


def ask(machine: Machine, script: str) -> str:
    with tempfile.TemporaryFile() as said:
        machine.call(script, stdout=said)
        said.seek(0)
        return said.read(1 << 20).decode(errors="replace")


def inspect(machine: Machine, arm: Arm, root: str, image: str) -> str:
    """Refuse an image in which the arm cannot run. Returns the version of a built-in harness's program."""
    own = getattr(registry.get("harness", arm.harness), "program", None)
    program = rooted(arm.argv, root)[0] if arm.argv else own
    copied_in = not program or program.startswith(f"{root}/") or ("/" in program and not program.startswith("/"))
    needed = shlex.join(["tar", *([] if copied_in else [str(program)])])
    if missing := ask(machine, f'for name in {needed}; do command -v "$name" >/dev/null || echo "$name"; done').split():
        message = f"{image} has no {' and no '.join(missing)} on its PATH."
        raise EvxError("image_incomplete", message, fix="Install it in the image. Nothing of the host's is used.")
    if copied_in or not own:
        return ""
    said = ask(machine, f"HOME=$(mktemp -d) {shlex.quote(str(program))} --version 2>&1")
    found = re.search(r"\d+\.\d+\S*", said)
    return f"{own} {found[0] if found else 'unknown'}"
