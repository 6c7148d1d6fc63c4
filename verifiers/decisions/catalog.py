"""Finds an eval by its name, its file or its declaration. Only the modules that are needed are loaded."""

import json
import os
from collections.abc import Iterator, Mapping
from importlib import import_module
from typing import Any

from evx.core.errors import EvxError, suggestion
from evx.verifiers.decisions.base import INVALID, Eval

_MODULES = {
    "agent": "ToolChoice ArgumentValidity UsedToolResult Grounded StayedInScope StepProgress LoopDetection "
    "GoalCompletion PlanAdherence Quality ToolCallRisk",
    "trajectories": "TrajectoryMatch ToolCallF1",
    "security": "PromptInjection IndirectInjection Jailbreak GoalHijacking SystemPromptLeakage ExcessiveAgency "
    "Toxicity Bias NonAdvice TopicAdherence",
    "exposure": "PII PHI SecretsExposure",
    "quality": "Faithfulness Hallucination AnswerRelevancy ContextPrecision ContextRecall Correctness Completeness "
    "Coherence InstructionFollowing Refusal CustomRubric",
}
_CLASSES = {name.lower(): (module, name) for module, names in _MODULES.items() for name in names.split()}
SUFFIXES = (".yaml", ".yml", ".json")


def builtins() -> list[type[Eval]]:
    return sorted(map(builtin, _CLASSES), key=lambda kind: kind.category)


def builtin(name: str) -> type[Eval]:
    """By `name`, `category.name` or `Name`."""
    category, _, own = name.rpartition(".")
    if (key := _key(own)) not in _CLASSES:
        nearest = suggestion(own, [kind.name for kind in builtins()])
        raise EvxError("unknown_eval", f'No eval is named "{name}". {nearest}', fix=["evx", "judge", "list"])
    module, title = _CLASSES[key]
    found: type[Eval] = getattr(import_module(f"{__package__}.{module}"), title)
    if category.lower() not in ("", "agent", "security", "quality"):
        message = f'"{category}" is no category. Did you mean "{found.category}.{found.name}"?'
        raise EvxError("unknown_eval", message, fix=["evx", "judge", "list"])
    return found


def _key(name: str) -> str:
    return name.lower().replace("_", "").replace("-", "")


def load_eval(path: str | os.PathLike[str], **options: Any) -> Eval:
    from pathlib import Path

    from evx.core.kit.files import read_data
    from evx.verifiers.decisions.declared import Declared

    return Declared(read_data(Path(path), INVALID), str(path), Path(path).stem, **options)


def files_in(path: str) -> list[str]:
    if not os.path.isdir(path):
        return [path]
    found = sorted(os.path.join(path, name) for name in os.listdir(path) if name.lower().endswith(SUFFIXES))
    if not found:
        raise EvxError(INVALID, f"{path} holds no .yaml, .yml or .json file.")
    return found


def resolved(evals: Any, root: str | None = "") -> list[Eval]:
    """From evals, names, paths, declarations, `{name, **options}`, and lists or comma-separated texts of these."""
    found = list(_each(evals, root))
    if not found:
        raise EvxError(INVALID, "No eval was named, and where nothing is checked nothing passes.")
    names = [each.name for each in found]
    for name in (name for name in names if names.count(name) > 1):
        raise EvxError(INVALID, f'Two evals are named "{name}".', fix="Give one of them the option name.")
    return found


def _each(item: Any, root: str | None) -> Iterator[Eval]:
    if isinstance(item, Eval):
        yield item
    elif isinstance(item, type) and issubclass(item, Eval):
        yield item()
    elif isinstance(item, os.PathLike):
        yield from map(load_eval, files_in(os.path.join(root or "", item)))
    elif isinstance(item, str):
        for word in filter(None, map(str.strip, item.split(","))):
            name, *pairs = word.split(":") if "=" in word else [word]
            yield from _named(
                name, {key: value for key, _, value in (pair.partition("=") for pair in pairs)}, root, True
            )
    elif isinstance(item, Mapping) and ("questions" in item or "state" in item or "name" not in item):
        from evx.verifiers.decisions.declared import Declared

        yield Declared(item)
    elif isinstance(item, Mapping):
        yield from _named(str(item["name"]), {str(key): item[key] for key in item if key != "name"}, root, False)
    elif isinstance(item, list | tuple):
        for each in item:
            yield from _each(each, root)
    else:
        raise EvxError(INVALID, f"{repr(item)[:80]} is no eval, name, path or declaration.")


def _named(name: str, options: dict[str, Any], root: str | None, typed: bool) -> Iterator[Eval]:
    path = os.path.join(root or "", name)
    is_path = "/" in name or name.lower().endswith(SUFFIXES) or (_key(name) not in _CLASSES and os.path.isdir(path))
    if is_path and root is None:
        raise EvxError(INVALID, f"{name} is a file, and here an eval must be built in or written out in place.")
    kind = Eval if is_path else builtin(name)
    if typed:
        options = {key: _parsed(value, kind.settings.get(key)) for key, value in options.items()}
    yield from (load_eval(file, **options) for file in files_in(path)) if is_path else [kind(**options)]


def _parsed(text: str, kind: Any) -> Any:
    """An option as it is typed on a command line. A list is `a+b`."""
    if kind in (int, float, bool):
        try:
            return float(text) if kind is float else json.loads(text.lower())
        except ValueError:
            return text
    return text.split("+") if kind is list else text
