"""Audits that need no agent: of a docs site, and of a product's description of itself."""

from evx.core.hookspecs import Subcommand, hookimpl
from evx.core.kit.commands import typer_command

_SUMMARIES = {
    "audit": "Check a docs site for the files that agents look for.",
    "discover": "Crawl a docs site as an agent would from a cold start.",
    "smells": "Find what makes an API, MCP server or CLI hard for an agent.",
}


@hookimpl
def evx_command(name: str) -> Subcommand:
    return typer_command(name, _SUMMARIES[name], f"{__name__}.cli")
