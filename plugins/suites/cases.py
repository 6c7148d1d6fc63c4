"""Fan-out: one eval for each case. A file of rows is read here, so that each case depends on its own row alone."""

from __future__ import annotations

import csv
import io
import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evx.core.errors import suggestion
from evx.core.kit import files
from evx.core.text import decoded

if TYPE_CHECKING:
    from evx.plugins.suites.project import Definition

MAX_CASES = 100_000
MAX_BYTES = 64 << 20


def named_cases(definition: Definition) -> list[tuple[str, Any]]:
    """Each case with the last part of its id. An eval without cases has one with no name."""
    cases, ids = definition.options.cases, definition.options.ids
    if cases is None:
        return [("", None)]
    if isinstance(cases, str | os.PathLike):
        cases = _rows(definition.path(cases))
    if not 0 < len(cases) <= MAX_CASES:
        raise ValueError(f"{definition.id} has {len(cases):,} cases. It needs from 1 to {MAX_CASES:,}.")
    if isinstance(cases, Mapping):
        named = [(str(name), case) for name, case in cases.items()]
    else:
        named = [(f"{index:04}" if ids is None else _name(case, ids), case) for index, case in enumerate(cases)]
    for name, _ in named:
        if not (name.strip() and name.isprintable() and len(name) <= 200):
            raise ValueError(f"{name[:80]!r} cannot name a case. It must be printable text of 1 to 200 characters.")
    return named


def _name(case: Any, ids: Any) -> str:
    if callable(ids):
        return str(ids(case))
    if isinstance(case, Mapping) and ids not in case:
        raise ValueError(f'A case has no field "{ids}". {suggestion(ids, map(str, case))}')
    return str(case[ids] if isinstance(case, Mapping) else getattr(case, ids)).strip()


def _rows(path: Path) -> Any:
    kind = path.suffix.lower()
    if kind in (".json", ".yaml", ".yml"):
        found = files.read_data(path, "suite_invalid", max_bytes=MAX_BYTES)
        if not isinstance(found, list | dict):
            raise ValueError(f"{path.name} must hold a list of cases, or a mapping from ids to cases.")
        return found
    if kind not in (".jsonl", ".ndjson", ".csv", ".tsv"):
        raise ValueError(f"{path.name} is not a .jsonl, .csv, .tsv, .json or .yaml file.")
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"{path.name} is over the limit of {MAX_BYTES >> 20} MiB.")
    try:
        text = decoded(path.read_bytes())
    except UnicodeError:
        raise ValueError(f"{path.name} is not UTF-8. Save it as UTF-8.") from None
    return list(_table(text, path.name) if kind in (".csv", ".tsv") else _lines(text, path.name))


def _lines(text: str, name: str) -> Iterator[Any]:
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        try:
            if line.strip():
                yield json.loads(line, object_pairs_hook=files.unique_keys)
        except (ValueError, RecursionError) as error:
            raise ValueError(f"line {number} of {name} is not valid JSON: {getattr(error, 'msg', error)}.") from None


def _table(text: str, name: str) -> Iterator[dict[str, str]]:
    """The heading tells the separator. Its names are taken in lower case, and values stay text."""
    lines = list(io.StringIO(text, newline=None))
    stated = lines[0][4] if lines and len(lines[0].strip("\n")) == 5 and lines[0].lower().startswith("sep=") else None
    first = next((line for line in lines if line.strip()), "")
    separator = stated or max(",;\t|", key=lambda each: len(next(csv.reader([first], delimiter=each), ())))
    csv.field_size_limit(MAX_BYTES)
    reader = csv.reader(
        ["\n", *lines[1:]] if stated else lines, delimiter=separator, skipinitialspace=True, strict=True
    )
    heading: list[str] = []
    try:
        for row in (row for row in reader if any(cell.strip() for cell in row)):
            if not heading:
                heading = [cell.strip().lower() for cell in row]
                files.unique_keys([(cell, None) for cell in heading if cell])
            elif any(cell.strip() for key, cell in zip([*heading, *[""] * len(row)], row, strict=False) if not key):
                raise ValueError("it has a value under no heading. The first row must name every column")
            else:
                yield {key: cell for key, cell in zip(heading, [*row, *[""] * len(heading)], strict=False) if key}
    except (csv.Error, ValueError) as error:
        raise ValueError(f"line {reader.line_num} of {name}: {error}.") from None
