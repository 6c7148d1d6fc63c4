"""Every installed plugin, and whether it loads."""

import attrs

from evx.core import registry
from evx.core.errors import EvxError


@attrs.frozen(kw_only=True)
class Installed:
    kind: str
    name: str
    packages: tuple[str, ...]
    problem: str | None


def inventory() -> list[Installed]:
    return [
        Installed(kind=kind, name=name, packages=tuple(registry.packages(kind, name)), problem=_problem(kind, name))
        for kind in sorted(registry.KINDS)
        for name in registry.names(kind)
    ]


def _problem(kind: str, name: str) -> str | None:
    try:
        registry.get(kind, name)
    except EvxError as error:
        return error.message
    return None
