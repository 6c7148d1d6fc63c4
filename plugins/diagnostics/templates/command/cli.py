from typing import Annotated

import typer

from evx.core import EvxError
from evx.core.kit.output import JsonFlag, respond


def main(who: Annotated[str, typer.Argument(help="Whom to greet.")] = "world", as_json: JsonFlag = False) -> None:
    """Greet someone."""
    if not who.strip():
        raise EvxError("usage", "The name is empty.", fix="Give a name.")
    respond({"greeted": who}, f"Hello, {who}.", as_json)
