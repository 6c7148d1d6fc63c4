"""Shell completion for every installed command."""

from evx.core.hookspecs import Subcommand, hookimpl


@hookimpl
def evx_command(name: str) -> Subcommand:
    def run(arguments: list[str]) -> int:
        if arguments[:1] == ["--after"]:  # What the scripts call on each Tab, so it goes around typer.
            from evx.plugins.completion.helps import candidates

            print(*candidates(arguments[1:]), sep="\n")
            return 0
        from evx.core.kit.commands import typer_command

        return typer_command(name, "", f"{__name__}.cli").run(arguments)

    return Subcommand("Print the completion script for bash, zsh or fish.", run)
