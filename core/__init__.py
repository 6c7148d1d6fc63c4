"""The public names of evx. Each is imported on first use, which keeps the command quick to start."""

__version__ = "0.1.0"

TYPE_CHECKING = False  # Importing `typing` would double the time of `evx --version`.
if TYPE_CHECKING:
    from evx.core.api import *  # noqa: F403
else:

    def __getattr__(name):
        if name in ("Subcommand", "hookimpl"):  # All that a command plugin needs in order to be listed.
            from evx.core import hookspecs

            return getattr(hookspecs, name)
        return from_api(__name__, name)


def from_api(package: str, name: str) -> object:
    """For a package's `__getattr__`: a name that its module `api` lists."""
    from importlib import import_module
    from importlib.util import find_spec

    if name == "__all__" or not (name.startswith("_") or find_spec(f"{package}.{name}")):
        api = import_module(f"{package}.api")
        if name in ("__all__", *api.__all__):
            return vars(import_module(package)).setdefault(name, getattr(api, name))
    raise AttributeError(f"module {package!r} has no attribute {name!r}")
