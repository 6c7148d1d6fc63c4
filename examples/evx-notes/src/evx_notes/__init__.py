"""Ships a TargetPack, so that `--pack notes` finds it."""

from pathlib import Path

from evx.core import hookimpl


@hookimpl
def evx_target() -> Path:
    return Path(__file__).with_name("pack.yaml")
