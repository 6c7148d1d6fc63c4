"""What commands print."""

import sys
from pathlib import Path
from typing import Annotated, Any

import attrs
import typer

from evx.core.codec import to_document
from evx.core.kit.terminal import print_text as print_text

JsonFlag = Annotated[bool, typer.Option("--json", help="Print JSON, also in a terminal.")]


def print_json(document: object) -> None:
    sys.stdout.writelines(to_document(document))


def respond(document: object, text: str, as_json: bool) -> None:
    """JSON for a program, words for a terminal. When stdout is piped, the words go to stderr."""
    if as_json or not sys.stdout.isatty():
        print_json(document)
    if not as_json:
        print_text(text, err=not sys.stdout.isatty())


def respond_about_run(document: dict[str, Any], text: str, folder: Path, as_json: bool) -> None:
    """`respond` for whatever quotes the run in a folder. It reaches CI logs, so it is redacted."""
    from evx.core.kit.redaction import Redaction

    redaction = Redaction.of(folder)
    own = {key: document[key] for key in ("output", "cloud") if key in document}  # Scripts go on from these.
    quoted = redaction.document({key: value for key, value in document.items() if key not in own})
    respond(quoted | own, redaction.prose(text), as_json)


def respond_with_result(result: Any, summary: str, folder: Path, as_json: bool, **receipts: object) -> None:
    """The result's own fields, where it is kept, and any receipts."""
    document = attrs.asdict(result, recurse=False) | {"output": str(folder)} | receipts
    respond_about_run(document, f"{summary}\n\nResult: {folder / 'result.json'}", folder, as_json)


def dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 0.1 or not amount else f"${amount:.4f}"


def points(change: float) -> str:
    """A change of a rate, in percentage points."""
    return f"{change * 100:+.1f}".removesuffix(".0")


def duration(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min {seconds} s" if minutes else f"{seconds} s"


def share(typed: str, least: float = 0) -> float:
    """Parses an option such as `0.3` or `30%`."""
    text = str(typed).strip()
    try:
        value = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        value = float("nan")
    if not least <= value <= 1:
        raise typer.BadParameter(f'"{text}" is not a share from {least} to 1, such as 0.3 or 30%.')
    return value
