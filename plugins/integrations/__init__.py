"""What agents that evx does not start can use: a skill, and adapters that turn their output into telemetry."""

from evx.core.hookspecs import Subcommand, hookimpl
from evx.core.kit.commands import typer_group


@hookimpl
def evx_command(name: str) -> Subcommand:
    if name == "integrations":
        verbs = {"path": ("cli", "Print where the plugin is installed.")}
        return typer_group(name, "Find the skill and the plugin for Codex and Claude Code.", __name__, verbs)
    verbs = {
        "adapt": ("cli", "Print the events that a capture gives. It contacts nothing."),
        "ingest": ("cli", "Send a capture's events to the account."),
    }
    return typer_group(name, "Turn an agent's output or hook event into telemetry.", __name__, verbs)
