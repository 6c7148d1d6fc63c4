"""TargetPacks: can an agent use this product, and on which surface does it fail?"""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

from evx.core.hookspecs import Subcommand, hookimpl
from evx.core.kit.commands import typer_group

if TYPE_CHECKING:
    from evx.core.protocols import Job

_VERBS = {
    "ingest": ("authoring.cli", "Read a description into one list of operations."),
    "generate": ("authoring.cli", "Draft a pack."),
    "automate-report": ("authoring.cli", "Go from a site to a pack that awaits approval."),
    "review": ("cli:review_pack", "Read what a pack runs, and approve it."),
    "init": ("cli", "Print the lines for .env."),
    "check-env": ("cli", "Say which variables are set."),
    "qualify": ("cli:qualify_pack", "Prove the oracles, with no agent."),
    "run": ("running", "Check, run the matrix, verify, report and clean up."),
    "exec-plan": ("running", "Write each attempt's prompt, or run the agents."),
    "verify-generated": ("cli", "Read the product's state back, and report."),
    "verify": ("cli:verify_generated", ""),
    "render-generated": ("cli", "Write a report again from its snapshot."),
    "reset": ("cli:reset_pack", "Delete what a run made."),
    "records-diff": ("diffing", "Compare two sets of records."),
    "schema": ("cli", "Print the JSON Schema of a pack."),
}


@hookimpl
def evx_command(name: str) -> Subcommand:
    return typer_group(name, "Run agents on a product's API, CLI, SDK and MCP server.", __name__, _VERBS)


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
