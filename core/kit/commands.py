"""Makes subcommands of typer functions. Neither typer nor a function's module is imported until it runs."""

from collections.abc import Mapping
from importlib import import_module

from evx.core.errors import Cancelled, EvxError
from evx.core.hookspecs import Subcommand
from evx.core.main import menu, unknown_command


def typer_command(name: str, summary: str, module: str) -> Subcommand:
    """`module` holds a function or a `typer.Typer` under the command's name, or is given as `module:attribute`."""

    def run(arguments: list[str]) -> int:
        import typer

        path, _, attribute = module.partition(":")
        app = getattr(import_module(path), attribute or name.split()[-1].replace("-", "_"))
        if not isinstance(app, typer.Typer):
            function, app = app, typer.Typer(add_completion=False, rich_markup_mode=None)
            app.command(help=function.__doc__ or summary)(function)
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


def typer_group(name: str, summary: str, package: str, verbs: Mapping[str, tuple[str, str]]) -> Subcommand:
    """`verbs` has, for each verb, its module inside `package` and its summary. One with no summary is hidden."""

    def run(arguments: list[str]) -> int:
        verb = arguments[0] if arguments else "--help"
        if verb in ("--help", "-h"):
            print(menu(f"evx {name}", summary, {each: about for each, (_, about) in verbs.items() if about}))
            return 0
        if verb not in verbs:
            raise unknown_command(f"evx {name}", verb, verbs)
        module, about = verbs[verb]
        return typer_command(f"{name} {verb}", about, f"{package}.{module}").run(arguments[1:])

    return Subcommand(summary, run)
