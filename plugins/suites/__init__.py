"""Eval suites as code. The names of `api` load on first use, since `evx --help` and pytest both import this."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from evx.plugins.suites.api import *  # noqa: F403
else:

    def __getattr__(name):
        from evx.core import from_api

        return from_api(__name__, name)
