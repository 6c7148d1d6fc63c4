"""TargetPacks: can an agent use this product, and on which surface does it fail?"""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

from evx.core.hookspecs import Subcommand, hookimpl
from evx.core.kit.commands import typer_command

if TYPE_CHECKING:
    from evx.core.protocols import Job


@hookimpl
def evx_command(name: str) -> Subcommand:
    return typer_command(name, "Run agents on a product's API, CLI, SDK and MCP server.", f"{__name__}.cli")


class _IssuedTokens:
    renews = True

    def values(self, plan: object) -> set[str]:
        """None was issued unless that module is loaded, and loading it would slow every other kind of run."""
        credentials = sys.modules.get("evx.core.kit.credentials")
        return set(credentials.issued()) if credentials else set()


@hookimpl
def evx_redactor() -> object:
    return _IssuedTokens()


@hookimpl
def evx_job() -> Job:
    from evx.plugins.packs.job import PackJob

    return PackJob()
