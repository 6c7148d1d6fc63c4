"""A way in to a product through one general client, such as grpcurl. The pack names it in `options.program`."""

import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from evx.core import Access, Conduct, Equipment, EvxError, Offer, Runner, Surface, Use, hookimpl


def _program(options: Mapping[str, Any]) -> str:
    return str(options.get("options", {}).get("program", "grpcurl"))


class MyPluginSurface:
    needs_mcp = False

    def probe(self, access: Access) -> Offer:
        if not shutil.which(program := _program(access.options)):
            raise EvxError("surface_missing", f"{program} is not installed.", fix="Install it, and put it on PATH.")
        return Offer()

    def instructions(self, options: Mapping[str, Any], signed_in: bool) -> str:
        return f"Do everything through `{_program(options)}`."

    def provision(self, access: Access, folder: Path, runner: Runner) -> Equipment:
        return Equipment(env=access.env, programs=(_program(access.options),))

    def withhold(self, options: Mapping[str, Any], folder: Path) -> None:
        """A trial of another surface that uses the program fails by `uses`."""

    def uses(self, conduct: Conduct, options: Mapping[str, Any]) -> Iterator[Use]:
        for action in conduct.actions:
            if action.argv[0] == _program(options):
                helps = "--help" in action.argv
                operation, event = " ".join(action.argv[:2]), action.event
                yield Use(operation=operation, writes=not helps, explores=helps, failed=event.failed, event=event)


@hookimpl
def evx_surface() -> Surface:
    return MyPluginSurface()
