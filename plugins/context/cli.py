"""`evx context`."""

from pathlib import Path
from typing import Annotated

import typer

from evx.core.kit.findings import listed
from evx.core.kit.output import JsonFlag, respond
from evx.plugins.context.scanning import Loaded, Scan, scan_folder


def scan(
    folder: Annotated[Path, typer.Argument(help="Where the agent would start.")] = Path("."),
    harness: Annotated[list[str] | None, typer.Option(help="Only this one. May be repeated.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """List what each harness would load here, with its cost, duplicates and dead references. Runs nothing."""
    found = scan_folder(folder, harness or [])
    respond(found, _summary(found), as_json)


def _summary(found: Scan) -> str:
    parts = []
    for each in found.harnesses:
        heading = (
            f"{each.harness}: about {each.start_tokens:,} tokens at the start"
            if each.files
            else f"{each.harness}: nothing"
        )
        parts.append([heading, *map(_line, each.files)])
    parts.append(["Facts", *(listed(found.findings) or ["- No fault was found."])])
    parts.append(["Hypotheses, to test with an experiment", *listed(found.hypotheses)] * bool(found.hypotheses))
    parts.append(["Limits", *(f"- {limit}" for limit in found.limits)])
    return "\n\n".join("\n".join(part) for part in parts if part)


def _line(file: Loaded) -> str:
    cost = "" if file.kind == "mcp" or file.when == "never" else f"{file.start_tokens:,}"
    later = f"{file.tokens:,} on demand" if file.kind == "skill" or file.when == "on-demand" else ""
    note = (
        f"not loaded: {file.note}" if file.when == "never" else ", ".join(each.name for each in file.servers) or later
    )
    return f"  {file.kind:12} {cost:>7}  {file.path}" + f" ({note})" * bool(note)
