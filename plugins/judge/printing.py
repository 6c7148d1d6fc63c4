"""Output without the kit's, which loads typer and attrs."""

import json
import sys
from typing import Any

from evx.core.text import printable


def say(text: str, *, err: bool = False) -> None:
    stream = sys.stderr if err else sys.stdout
    print(printable(text).encode(stream.encoding, "backslashreplace").decode(stream.encoding), file=stream, flush=True)


def respond(document: Any, text: object, as_json: bool) -> None:
    """The keys are spelt as jevals spells them."""
    if as_json:
        print(json.dumps(document, indent=2, default=str))
    else:
        say(str(text))


def table(rows: list[list[str]], left: int = 1) -> str:
    """The first `left` columns are aligned left, and the others right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    cells = ([f"{cell:{'<' if n < left else '>'}{widths[n]}}" for n, cell in enumerate(row)] for row in rows)
    return "\n".join("  ".join(row).rstrip() for row in cells)
