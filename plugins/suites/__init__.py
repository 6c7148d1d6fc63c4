"""Eval suites as code. The names of `api` load on first use, since `evx --help` and pytest both import this."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from evx.plugins.suites.api import *  # noqa: F403
else:

    def __getattr__(name):
        from importlib import import_module
        from importlib.util import find_spec

        if name == "__all__":
            return import_module(f"{__name__}.api").__all__
        if not name.startswith("_") and not find_spec(f"{__name__}.{name}"):
            api = import_module(f"{__name__}.api")
            if name in api.__all__:
                globals().update({each: getattr(api, each) for each in api.__all__})
                return globals()[name]
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
