"""Plain text for a terminal. It loads neither typer nor attrs, for commands that must start at once."""

import sys
from collections.abc import Sequence

from evx.core.text import printable


def print_text(text: str, *, err: bool = False) -> None:
    stream = sys.stderr if err else sys.stdout
    encoding = stream.encoding or "utf-8"  # A progress bar puts a stream without one in the place of stderr.
    print(printable(text).encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)


def aligned(rows: Sequence[Sequence[str]], *, figures: bool = False, sparse: bool = False) -> str:
    """Rows of equal length, as columns.

    With `figures`, all but the first are aligned right. `sparse` leaves out those with nothing under their heading.
    """
    cells = ([printable(" ".join(cell.split())) for cell in row] for row in rows)
    columns = [column for column in zip(*cells, strict=True) if not sparse or any(column[1:])]
    padded = []
    for number, column in enumerate(columns):
        pad, width = str.rjust if figures and number else str.ljust, max(map(len, column))
        padded.append([pad(cell, width) for cell in column])
    return "\n".join("  ".join(row).rstrip() for row in zip(*padded, strict=True))
