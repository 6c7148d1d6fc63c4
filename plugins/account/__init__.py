"""The client of `evx serve`: signing in, the account's resources, and saving runs to it."""

from evx.core.hookspecs import Subcommand, hookimpl
from evx.core.kit.commands import typer_command, typer_group

_SINGLE = {
    "api": ("Send one request to the account service.", f"{__name__}.resources"),
    "vibecheck": ("Have the account service audit a public web page.", f"{__name__}.websites"),
}
_GROUPS = {
    "auth": (
        "Sign in to an account service, and manage its tokens.",
        {
            "login": ("auth", "Approve this machine in a browser, and save its token."),
            "status": ("auth", "Show the account and the token in use."),
            "tokens": ("auth", "List, create or revoke tokens."),
            "logout": ("auth", "Revoke the saved token, and delete it."),
        },
    ),
    "auth tokens": (
        "Manage the account's tokens. No token itself is ever printed.",
        {
            "list": ("auth:list_tokens", "List the live tokens. This is the default."),
            "create": ("auth", "Make a token for another environment."),
            "revoke": ("auth", "End a token at once."),
        },
    ),
    "projects": (
        "List, create and change the account's projects.",
        {
            "list": ("resources:list_projects", "List the projects."),
            "create": ("resources", "Make a private project."),
            "get": ("resources", "Print a project."),
            "update": ("resources", "Change a project's name or description."),
        },
    ),
    "reports": (
        "Read website reports and their action plans.",
        {
            "list": ("websites:list_reports", "List your website reports."),
            "get": ("websites", "Print a report."),
            "fixes": ("websites", "Print a report's action plan, with a brief for a coding agent."),
        },
    ),
    "telemetry": (
        "Send and list the account's telemetry events.",
        {"ingest": ("resources", "Send events from a file."), "list": ("resources:list_events", "List the events.")},
    ),
}


@hookimpl
def evx_command(name: str) -> Subcommand:
    if name in _SINGLE:
        return typer_command(name, *_SINGLE[name])
    return _group(name)._replace(run=_auth) if name == "auth" else _group(name)


def _group(name: str) -> Subcommand:
    summary, verbs = _GROUPS[name]
    return typer_group(name, summary, __name__, verbs)


def _auth(arguments: list[str]) -> int:
    """`auth tokens` is a group of its own, which lists when it is given no verb."""
    if arguments[:1] != ["tokens"]:
        return _group("auth").run(arguments)
    rest = arguments[1:]
    bare = not rest or (rest[0].startswith("-") and rest[0] not in ("--help", "-h"))
    return _group("auth tokens").run(["list"] * bare + rest)
