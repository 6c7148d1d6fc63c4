"""`confined` and `linux-observed`: bubblewrap, on a plain Linux machine."""

from evx.core.hookspecs import hookimpl
from evx.core.protocols import Sandbox
from evx.plugins.sandboxes.confined.observed import ObservedSandbox
from evx.plugins.sandboxes.confined.sandbox import ConfinedSandbox


@hookimpl
def evx_sandbox(name: str) -> Sandbox:
    return ObservedSandbox() if name == "linux-observed" else ConfinedSandbox()
