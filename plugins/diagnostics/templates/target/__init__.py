"""Ships a TargetPack, so that its name can follow `--pack`."""

from pathlib import Path

from evx.core import hookimpl


@hookimpl
def evx_target() -> Path:
    return Path(__file__).with_name("pack.yaml")
