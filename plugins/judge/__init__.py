"""Decision evals and gates: `evx judge`, and the Python API, whose names are imported on first use."""

from typing import TYPE_CHECKING

from evx.core.hookspecs import Subcommand, hookimpl

if TYPE_CHECKING:
    from evx.plugins.judge.api import *  # noqa: F403
else:

    def __getattr__(name):
        from importlib import import_module
        from importlib.util import find_spec

        if name == "__all__" or not (name.startswith("_") or find_spec(f"{__name__}.{name}")):
            api = import_module(f"{__name__}.api")
            if name in ("__all__", *api.__all__):
                return getattr(api, name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def _run(arguments: list[str]) -> int:
    from evx.plugins.judge.dispatch import dispatch

    return dispatch(arguments)


@hookimpl
def evx_command() -> Subcommand:
    return Subcommand("Judge traces with decision evals, and gate what an agent does.", _run)
