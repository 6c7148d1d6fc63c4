"""The public names of evx. Each is imported on first use, which keeps the command quick to start."""

__version__ = "0.1.0"

TYPE_CHECKING = False  # Importing `typing` would double the time of `evx --version`.
if TYPE_CHECKING:
    from evx.core.api import *  # noqa: F403
else:

    def __getattr__(name):
        from importlib import import_module
        from importlib.util import find_spec

        if name in ("Subcommand", "hookimpl"):  # All that a command plugin needs in order to be listed.
            return getattr(import_module("evx.core.hookspecs"), name)
        if not name.startswith("_") and not find_spec(f"{__name__}.{name}"):
            api = import_module("evx.core.api")
            if name in api.__all__:
                return getattr(api, name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
