"""Loads plugins and calls them with pluggy. Built-in and outside plugins come the same way."""

from __future__ import annotations

import functools
import importlib
import threading
from typing import Any

import pluggy

from evx.core import discovery, hookspecs
from evx.core.errors import EvxError, describe, suggestion

KINDS = tuple(name.removeprefix("evx_") for name in vars(hookspecs) if name.startswith("evx_"))

_manager = pluggy.PluginManager("evx")
_manager.add_hookspecs(hookspecs)
_loading = threading.RLock()
_loaded: dict[tuple[str, str], Any] = {}


def names(kind: str) -> list[str]:
    """The installed plugins of a kind. Imports none of them."""
    return sorted({offer.name for offer in _offers(kind)})


def packages(kind: str, name: str) -> list[str]:
    """The name and version of each distribution that offers this plugin."""
    return [offer.package for offer in _offers(kind) if offer.name == name]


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
    offers = [offer for offer in _offers(kind) if offer.name == name]
    if not offers:
        raise EvxError(
            f"unknown_{kind}", f'No {kind} is named "{name}". {suggestion(name, names(kind))}', fix=["evx", "plugins"]
        )
    if len(offers) > 1:
        message = f'The {kind} "{name}" is offered by {" and ".join(packages(kind, name))}.'
        raise EvxError("plugin_duplicate", message, fix="Uninstall all but one of them.")
    try:
        module, _, inner = (part.strip() for part in offers[0].target.partition("[")[0].partition(":"))
        plugin = functools.reduce(getattr, filter(None, inner.split(".")), importlib.import_module(module))
        return _call(plugin, f"evx_{kind}", name)
    except (Exception, SystemExit) as error:  # A module that exits as it loads must not end evx with its status.
        message = f'The {kind} "{name}" from {offers[0].package} does not load: {describe(error)}'
        raise EvxError("plugin_broken", message, fix="Upgrade or uninstall that package.") from error


def _call(module: object, hook: str, name: str) -> Any:
    if not _manager.is_registered(module):
        try:
            _manager.register(module)
            _manager.check_pending()
        except pluggy.PluginValidationError:
            if _manager.is_registered(module):
                _manager.unregister(module)  # Left in place, its misspelt hook would fail every later plugin too.
            raise
    others = [plugin for plugin in _manager.get_plugins() if plugin is not module]
    found = _manager.subset_hook_caller(hook, others)(name=name)
    if found is None:
        raise LookupError(f"it has no @hookimpl {hook} that returns a value")
    return found


@functools.cache
def _offers(kind: str) -> list[discovery.Offer]:
    return [offer for offer in discovery.offers(KINDS) if offer.kind == kind]
