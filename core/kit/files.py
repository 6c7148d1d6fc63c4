"""Reading the JSON and YAML files that users write."""

from __future__ import annotations

import json
import os
import re
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from evx.core.errors import EvxError
from evx.core.text import clip

if TYPE_CHECKING:  # A hook reads files too, and has no time for attrs.
    from evx.core.codec import Codec

T = TypeVar("T")
MAX_BYTES = 16 << 20
MAX_DEPTH = 100
MAX_VALUES = 1_000_000  # With YAML aliases expanded.
MAX_LARGE_BYTES = 256 << 20  # For `parse_large`, and with YAML aliases expanded too.
_LARGE_VALUES = 3_000_000
_GROUPS = (dict, list)
_TOO_DEEP = "it is nested deeper than the limit of {}"


def read_data(path: Path, code: str, *, max_bytes: int = MAX_BYTES, max_values: int = MAX_VALUES) -> Any:
    """A file named `.json` is read as JSON, any other as YAML 1.2. `code` is that of the error for a bad file."""
    parse = _json if path.suffix.lower() == ".json" else _yaml
    return _parsed(parse, read_bytes(path, code, max_bytes), path, code, max_values)


def read_json(file: str, code: str, *, max_bytes: int = MAX_BYTES, max_values: int = MAX_VALUES) -> Any:
    """JSON under any file name, or from standard input for `-`."""
    return _parsed(_json, read_bytes(file, code, max_bytes), named(file), code, max_values)


def read_bytes(file: Path | str, code: str, max_bytes: int = MAX_BYTES) -> bytes:
    """The text `-` stands for standard input."""
    try:
        with open(0 if file == "-" else file, "rb", closefd=file != "-") as stream:
            content = stream.read(max_bytes + 1)
    except OSError as error:
        raise EvxError("file_unreadable", f"{named(file)} cannot be read: {error.strerror}.") from None
    if len(content) > max_bytes:
        raise EvxError(code, f"{named(file)}: it is over the limit of {max_bytes >> 20} MiB")
    return content


def named(file: Path | str) -> Path:
    """What a message calls a file."""
    return Path("Standard input" if file == "-" else file)


def _parsed(parse: Callable[[bytes], Any], content: bytes, path: Path, code: str, max_values: int) -> Any:
    try:
        return bounded(parse(content), max_values)
    except RecursionError:
        raise EvxError(code, f"{path}: {_TOO_DEEP.format(MAX_DEPTH)}.") from None
    except ValueError as error:
        raise EvxError(code, f"{path}: {clip(str(error), 500)}") from None


def parse_large(content: bytes) -> Any:
    """JSON or YAML that a program wrote, such as an API description, with native parsers. Raises ValueError."""
    import jiter

    if (encoding := json.detect_encoding(content)) != "utf-8":
        content = content.decode(encoding).encode()
    try:
        if re.match(rb'\s*(\[|\{\s*")', content):
            return jiter.from_json(content, catch_duplicate_keys=True)
    except ValueError as error:
        problem = _TOO_DEEP.format(200) if "recursion limit" in str(error) else f"it is not valid JSON: {error}"
        raise ValueError(problem) from None
    try:
        return _large_yaml(content)
    except RecursionError:
        raise ValueError(_TOO_DEEP.format(MAX_DEPTH)) from None


def encode_large(value: object) -> bytes:
    """Compact JSON of what `parse_large` read, or of attrs values that hold it, with their fields spelt as they are."""
    import msgspec

    try:
        return msgspec.json.encode(value)
    except TypeError:  # A YAML key that is null, true, false or a list.
        import attrs

        def plain(each: Any) -> Any:
            return attrs.asdict(each, recurse=False) if attrs.has(type(each)) else str(each)

        return json.dumps(value, separators=(",", ":"), skipkeys=True, default=plain).encode()


def save(path: Path, content: bytes, *, source: str = "") -> None:
    """Write a command's output whole or not at all, and never over the file that it was made from."""
    from evx.core.store import replacing

    if path.exists() and (not path.is_file() or (os.path.exists(source) and path.samefile(source))):
        what = "the input" if path.is_file() else "not a file"
        raise EvxError("output_exists", f"{path} is {what}.", fix="Name another output file.")
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path.resolve()) as file:
        file.write(content)


def fitted(data: object, kind: type[T], path: Path, code: str, codec: Codec | None = None) -> T:
    from evx.core.codec import WRITTEN, ShapeError

    try:
        return (codec or WRITTEN).typed(data, kind)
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


def _large_yaml(content: bytes) -> Any:
    import yaml_rs

    if re.search(rb"[\r\n][ ?:-]{1000}", b"\n" + content):  # Deep blocks would overflow the native parser's stack.
        raise RecursionError
    try:
        no_aliases = yaml_rs.AliasLimits(max_total_replayed_events=0)
        return bounded(yaml_rs.loads(content.decode(), parse_datetime=False, alias_limits=no_aliases), len(content))
    except yaml_rs.YAMLDecodeError as error:
        lines = str(error).splitlines()
        if "recursion limit" in lines[-1]:
            raise RecursionError from None
        if "alias" not in lines[-1]:
            raise ValueError(f"it is not valid YAML: {': '.join(dict.fromkeys((lines[0], lines[-1])))}") from None
    data = bounded(_yaml(content), _LARGE_VALUES)  # The slow parser shares what an alias repeats, and merges `<<`.
    if _characters(data, {}) > MAX_LARGE_BYTES:
        raise ValueError(f"its aliases expand past the limit of {MAX_LARGE_BYTES >> 20} MiB")
    return data


def _characters(data: Any, known: dict[int, int]) -> int:
    if not isinstance(data, _GROUPS):
        return len(data) if isinstance(data, str | bytes) else 1
    if id(data) not in known:
        parts = [*data, *data.values()] if isinstance(data, dict) else data
        known[id(data)] = sum(_characters(part, known) for part in parts)
    return known[id(data)]


def bounded(data: Any, max_values: int) -> Any:
    level, count = [data], 0
    for _ in range(MAX_DEPTH):
        groups = [item.values() if isinstance(item, dict) else item for item in level if isinstance(item, _GROUPS)]
        count += sum(map(len, groups))
        if count > max_values:
            raise ValueError(f"it holds over {max_values:,} values")
        if not (level := [value for group in groups for value in group]):
            return data
    raise RecursionError
