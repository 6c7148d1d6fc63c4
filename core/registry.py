"""Finds plugins with stevedore and calls them with pluggy. Built-in and outside plugins come the same way."""

from __future__ import annotations

import functools
import importlib.metadata
import threading
from typing import Any

import pluggy
import stevedore

from evx.core import hookspecs
from evx.core.errors import EvxError, describe, suggestion

KINDS = tuple(name.removeprefix("evx_") for name in vars(hookspecs) if name.startswith("evx_"))

_manager = pluggy.PluginManager("evx")
_manager.add_hookspecs(hookspecs)
_loading = threading.RLock()
_loaded: dict[tuple[str, str], Any] = {}


def names(kind: str) -> list[str]:
    """The installed plugins of a kind. Imports none of them."""
    return sorted({entry.name for entry in _entries(kind)})


def packages(kind: str, name: str) -> list[str]:
    """The name and version of each distribution that offers this plugin."""
    return [_package(entry) for entry in _entries(kind) if entry.name == name]


def get(kind: str, name: str) -> Any:
    """What the plugin's hook returned."""
    if (kind, name) not in _loaded:
        with _loading:
            if (kind, name) not in _loaded:
                _loaded[kind, name] = _load(kind, name)
    return _loaded[kind, name]


def every(kind: str) -> list[Any]:
    """All plugins of a kind. One that cannot load is an error, never a gap."""
    return [get(kind, name) for name in names(kind)]


def _load(kind: str, name: str) -> Any:
    offers = [entry for entry in _entries(kind) if entry.name == name]
    if not offers:
        raise EvxError(
            f"unknown_{kind}", f'No {kind} is named "{name}". {suggestion(name, names(kind))}', fix=["evx", "plugins"]
        )
    if len(offers) > 1:
        message = f'The {kind} "{name}" is offered by {" and ".join(packages(kind, name))}.'
        raise EvxError("plugin_duplicate", message, fix="Uninstall all but one of them.")
    try:
        finder = _Finder(f"evx.{kind}", [name], on_load_failure_callback=_raise)
        return _call(finder[name].plugin, f"evx_{kind}", name)
    except Exception as error:
        message = f'The {kind} "{name}" from {_package(offers[0])} does not load: {describe(error)}'
        raise EvxError("plugin_broken", message, fix="Upgrade or uninstall that package.") from error


def _call(module: object, hook: str, name: str) -> Any:
    if not _manager.is_registered(module):
        try:
            _manager.register(module)
            _manager.check_pending()
        except pluggy.PluginValidationError:
            _manager.unregister(module)  # Left in place, its misspelt hook would fail every later plugin too.
            raise
    others = [plugin for plugin in _manager.get_plugins() if plugin is not module]
    found = _manager.subset_hook_caller(hook, others)(name=name)
    if found is None:
        raise LookupError(f"it has no @hookimpl {hook} that returns a value")
    return found


class _Finder(stevedore.NamedExtensionManager[Any]):
    def list_entry_points(self) -> list[importlib.metadata.EntryPoint]:
        """Bypass stevedore's disk cache, which can miss a package that was just installed."""
        return _entries(self.namespace.removeprefix("evx."))


def _raise(manager: object, entrypoint: object, error: BaseException) -> None:
    """stevedore would log a failed import and carry on without the plugin."""
    raise error


def _package(entry: importlib.metadata.EntryPoint) -> str:
    return f"{entry.dist.name} {entry.dist.version}" if entry.dist else entry.module


@functools.cache
def _installed() -> Any:
    return importlib.metadata.entry_points()


@functools.cache
def _entries(kind: str) -> list[importlib.metadata.EntryPoint]:
    return list(_installed().select(group=f"evx.{kind}"))
