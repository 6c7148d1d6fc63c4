"""Commands that say what is installed and whether it works, and that start a new plugin."""

from evx.core.hookspecs import Subcommand, hookimpl
from evx.core.kit.commands import typer_command, typer_group

_VERBS = {
    "list": ("cli:plugins", "List the installed plugins. This is the default."),
    "new": ("scaffold", "Write an installable, tested package for a new plugin."),
}


@hookimpl
def evx_command(name: str) -> Subcommand:
    if name == "doctor":
        return typer_command(name, "Check which agents and sandboxes can run on this machine.", f"{__name__}.cli")
    group = typer_group(name, "List the installed plugins, or start a new one.", __name__, _VERBS)

    def run(arguments: list[str]) -> int:
        return group.run(["list", *arguments] if arguments[:1] in ([], ["--json"]) else arguments)

    return Subcommand(group.summary, run)
