"""Reading the JSON and YAML files that users write."""

import json
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from evx.core.codec import WRITTEN, Codec, ShapeError
from evx.core.errors import EvxError
from evx.core.text import clip

T = TypeVar("T")
MAX_BYTES = 16 << 20
MAX_DEPTH = 100
MAX_VALUES = 1_000_000  # With YAML aliases expanded.


def read_data(path: Path, code: str, *, max_bytes: int = MAX_BYTES, max_values: int = MAX_VALUES) -> Any:
    """A file named `.json` is read as JSON, any other as YAML 1.2. `code` is that of the error for a bad file."""
    try:
        with path.open("rb") as file:
            content = file.read(max_bytes + 1)
    except OSError as error:
        raise EvxError("file_unreadable", f"{path} cannot be read: {error.strerror}.") from None
    try:
        if len(content) > max_bytes:
            raise ValueError(f"it is over the limit of {max_bytes >> 20} MiB")
        parse: Callable[[bytes], Any] = _json if path.suffix.lower() == ".json" else _yaml
        return _bounded(parse(content), max_values)
    except RecursionError:
        raise EvxError(code, f"{path}: it is nested deeper than the limit of {MAX_DEPTH}.") from None
    except ValueError as error:
        raise EvxError(code, f"{path}: {clip(str(error), 500)}") from None


def fitted(data: object, kind: type[T], path: Path, code: str, codec: Codec = WRITTEN) -> T:
    try:
        return codec.typed(data, kind)
    except ShapeError as error:
        raise invalid(path, code, error.problems) from None


def invalid(path: Path, code: str, problems: list[str], fix: str = "Correct the file.") -> EvxError:
    """One error for all that is wrong with a file. Each problem starts with its key."""
    shown = problems[:20]
    message = f"{path}: {shown[0]}" if len(shown) == 1 else "\n  ".join([f"{path}:", *shown])
    return EvxError(code, message, fix=fix, details={"file": str(path), "problems": shown})


def unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """For `object_pairs_hook`. Left alone, JSON lets the last of two equal keys win silently."""
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f'the key "{key}" appears twice')
        found[key] = value
    return found


def _json(content: bytes) -> Any:
    try:
        return json.loads(content, object_pairs_hook=unique_keys)
    except json.JSONDecodeError as error:
        raise ValueError(f"line {error.lineno}, column {error.colno} is not valid JSON: {error.msg}") from None


def _yaml(content: bytes) -> Any:
    import ruamel.yaml

    class Constructor(ruamel.yaml.constructor.SafeConstructor):
        """YAML 1.2 has no dates: 2027-01-02 is text."""

    Constructor.add_constructor("tag:yaml.org,2002:timestamp", Constructor.construct_yaml_str)
    loader = ruamel.yaml.YAML(typ="safe", pure=True)
    loader.Constructor = Constructor
    loader.max_depth = MAX_DEPTH
    try:
        with warnings.catch_warnings(action="ignore"):
            return loader.load(content)
    except ruamel.yaml.error.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        place = f"line {mark.line + 1}, column {mark.column + 1}" if mark else "it"
        raise ValueError(f"{place} is not valid YAML: {error.problem or error.context}") from None
    except (ruamel.yaml.error.YAMLError, TypeError) as error:
        raise ValueError(f"it is not valid YAML: {error}") from None


def _bounded(data: Any, max_values: int) -> Any:
    level, count = [data], 0
    for _ in range(MAX_DEPTH):
        groups = [item.values() if isinstance(item, dict) else item for item in level if isinstance(item, dict | list)]
        count += sum(map(len, groups))
        if count > max_values:
            raise ValueError(f"it holds over {max_values:,} values")
        if not (level := [value for group in groups for value in group]):
            return data
    raise RecursionError
