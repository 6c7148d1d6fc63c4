"""What agents that evx does not start can use: a skill, and adapters that turn their output into telemetry."""

from evx.core.hookspecs import Subcommand, hookimpl
from evx.core.kit.commands import typer_command

_SUMMARIES = {
    "hooks": "Turn an agent's output or hook event into telemetry.",
    "integrations": "Find the skill and the plugin for Codex and Claude Code.",
}


@hookimpl
def evx_command(name: str) -> Subcommand:
    return typer_command(name, _SUMMARIES[name], f"{__name__}.cli")
