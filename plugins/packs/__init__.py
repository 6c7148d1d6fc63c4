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
    """`ingest` goes around the other commands, whose imports would take longer than its work."""
    summary = "Run agents on a product's API, CLI, SDK and MCP server."
    whole, part = (typer_command(name, summary, f"{__name__}.{module}") for module in ("cli", "authoring.cli"))
    return Subcommand(summary, lambda arguments: (part if arguments[:1] == ["ingest"] else whole).run(arguments))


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
