"""Titled blocks of text: rounded panels in a terminal, and the same words unframed anywhere else."""

import os
import shutil
import sys
import textwrap
from collections.abc import Iterable

from evx.core.kit.output import print_text
from evx.core.text import printable

Panel = tuple[str, str]
_NARROWEST, _WIDEST = 60, 120
_STYLES = {
    r"(?m)(?:^|(?<=  ))(passed|PASSED)\b|^\+.*": "green",
    r"(?m)(?:^|(?<=  ))(failed|FAILED)\b|^-.*": "red",
    r"(?m)(?:^|(?<=  ))(errored|skipped|blocked)\b|^SCRIPTED\b": "yellow",
    r"@1[0-9A-Z]{12}": "cyan",
    r"^\d+\. .*": "bold",
}


def print_panels(panels: Iterable[Panel]) -> None:
    """Control characters are spelt out. A panel with no body is left out."""
    shown = [(printable(title).replace("\n", " "), printable(body)) for title, body in panels if body]
    width = shutil.get_terminal_size().columns
    if sys.stdout.isatty() and not os.environ.get("NO_COLOR") and width >= _NARROWEST:
        _framed(shown, min(width, _WIDEST))
    else:
        print_text("\n\n".join(f"{title}\n{textwrap.indent(body, '  ')}" for title, body in shown))


def _framed(panels: list[Panel], width: int) -> None:
    import rich.panel
    from rich.console import Console, Group
    from rich.padding import Padding
    from rich.text import Text

    def line(words: str) -> Padding:
        text = Text(words.lstrip(" "), overflow="fold")
        for pattern, style in _STYLES.items():
            text.highlight_regex(pattern, style)
        return Padding(text, (0, 0, 0, min(len(words) - len(text), width // 2)))

    console = Console(width=width)
    for title, body in panels:
        lines = Group(
            *map(line, body.encode(console.encoding, "backslashreplace").decode(console.encoding).split("\n"))
        )
        console.print(rich.panel.Panel(lines, title=Text(title, "bold"), title_align="left", border_style="dim"))
