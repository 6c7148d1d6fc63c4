"""TargetPacks that ship with evx, and the demo product."""

from pathlib import Path

from evx.core.hookspecs import hookimpl


@hookimpl
def evx_target(name: str) -> Path:
    return Path(__file__).with_name(f"{name}.yaml")
