"""Makes a subcommand of a typer app, without importing typer until the command runs."""

from importlib import import_module

from evx.core.errors import Cancelled, EvxError
from evx.core.hookspecs import Subcommand


def typer_command(name: str, summary: str, module: str) -> Subcommand:
    """`module` holds, under the command's name, a function or a `typer.Typer` with several."""

    def run(arguments: list[str]) -> int:
        import typer

        app = getattr(import_module(module), name)
        if not isinstance(app, typer.Typer):
            function, app = app, typer.Typer(add_completion=False, rich_markup_mode=None)
            app.command()(function)
        elif not arguments:
            arguments = ["--help"]
        command = typer.main.get_command(app)
        try:
            status = command.main(arguments, f"evx {name}", standalone_mode=False, help_option_names=["--help", "-h"])
        except typer.TyperException as error:
            context = getattr(error, "ctx", None)
            path = context.command_path if context else f"evx {name}"
            raise EvxError("usage", error.format_message(), fix=[*path.split(), "--help"]) from None
        if status == Cancelled.exit_code:
            raise KeyboardInterrupt  # typer swallowed it.
        return int(status or 0)

    return Subcommand(summary, run)
