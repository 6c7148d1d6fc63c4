"""Decision evals and gates: `evx judge`, and the Python API, whose names are imported on first use."""

from typing import TYPE_CHECKING

from evx.core.hookspecs import Subcommand, hookimpl

if TYPE_CHECKING:
    from evx.plugins.judge.api import *  # noqa: F403
else:

    def __getattr__(name):
        from evx.core import from_api

        return from_api(__name__, name)


def _run(arguments: list[str]) -> int:
    from evx.plugins.judge.dispatch import dispatch

    return dispatch(arguments)


@hookimpl
def evx_command() -> Subcommand:
    return Subcommand("Judge traces with decision evals, and gate what an agent does.", _run)
