"""The client of `evx serve`: signing in, the account's resources, and saving runs to it."""

from evx.core.hookspecs import Subcommand, hookimpl
from evx.core.kit.commands import typer_command

_COMMANDS = {
    "api": ("resources", "Send one request to the account service."),
    "auth": ("auth", "Sign in to an account service, and manage its tokens."),
    "projects": ("resources", "List, create and change the account's projects."),
    "reports": ("websites", "Read website reports and their action plans."),
    "telemetry": ("resources", "Send and list the account's telemetry events."),
    "vibecheck": ("websites", "Have the account service audit a public web page."),
}


@hookimpl
def evx_command(name: str) -> Subcommand:
    module, summary = _COMMANDS[name]
    return typer_command(name, summary, f"{__name__}.{module}")
