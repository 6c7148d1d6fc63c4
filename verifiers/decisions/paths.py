"""The state of a YAML eval: `$.a.b[0]` and `{{ a.b }}`, filled in from a sample."""

import re
from collections.abc import Iterator
from typing import Any

from evx.verifiers.decisions.messages import plain, text_of
from evx.verifiers.decisions.sample import FIELDS, Sample

_WHOLE = re.compile(r"\s*(?:\$(\.\S+|\[.*\]|(?=[a-z_])[\w.\[\]:-]+|)|\{\{\s*([^{}]*?)\s*\}\})\s*")
_INSIDE = re.compile(r"\{\{\s*([^{}]*?)\s*\}\}")
_STEP = re.compile(r"""\.?([\w-]+)|\[\s*(?:(-?\d+)|(-?\d*)\s*:\s*(-?\d*)|['"]?([^\]'"]+?)['"]?)\s*\]""")
_CALL = ("id", "name", "args", "result")
_TEXTS = ("input", "goal", "system_prompt", "final_answer", "output", "expected", "plan", "last_user_message")
_ITEMS = {
    "tool_calls": _CALL,
    "expected_tool_calls": _CALL,
    "messages": ("role", "content", "tool_calls", "tool_call_id", "name"),
    "tools": ("name", "description", "parameters"),
    **dict.fromkeys(("contexts", "user_messages", "tool_names", "allowed_topics"), ()),
}
Step = str | int | slice


def paths_in(template: Any) -> Iterator[list[Step]]:
    """Raises a ValueError for one that is malformed."""
    if isinstance(template, dict | list):
        for each in template.values() if isinstance(template, dict) else template:
            yield from paths_in(each)
    elif isinstance(template, str):
        whole = _WHOLE.fullmatch(template)
        yield from map(_steps, [whole[1] or whole[2] or ""] if whole else _INSIDE.findall(template))


def dead_end(path: list[Step], declared: tuple[str, ...]) -> str | None:
    """Why a path could never find anything. A key of the user's own is let be, unless it is nearly a field."""
    import difflib

    root, *rest = path or [""]
    if root not in FIELDS:
        near = difflib.get_close_matches(str(root), FIELDS, 1, 0.8) if root not in declared else []
        return (
            f'"{root}" is no field. Did you mean "{near[0]}"? If it is your own key, list it in requires.'
            if near
            else None
        )
    keys = [step for step in rest if isinstance(step, str)]
    if keys and root in _ITEMS and not isinstance(rest[rest.index(keys[0]) - 1] if rest.index(keys[0]) else None, int):
        return f"{root} is a list, so it takes an index, such as {root}[-1]."
    known = _CALL if root == "tool_call" else () if root in _TEXTS else _ITEMS.get(str(root))
    if keys and known is not None and keys[0] not in known:
        return f'{root} has no "{keys[0]}". ' + (f"It has {', '.join(known)}." if known else "It holds text.")
    return None


def filled(template: Any, sample: Sample) -> Any:
    if isinstance(template, dict):
        return {str(key): filled(each, sample) for key, each in template.items()}
    if isinstance(template, list):
        return [filled(each, sample) for each in template]
    if not isinstance(template, str):
        return template
    if whole := _WHOLE.fullmatch(template):
        return found_at(_steps(whole[1] or whole[2] or ""), sample)
    return _INSIDE.sub(lambda inner: text_of(found_at(_steps(inner[1]), sample)), template)


def found_at(path: list[Step], sample: Sample) -> Any:
    value: Any = sample.get(str(path[0])) if path else sample.raw
    for step in path[1:]:
        value = plain(value)
        if isinstance(value, dict) and not isinstance(step, slice):
            value = value.get(str(step))
        elif isinstance(value, list | tuple | str) and not isinstance(step, str):
            value = value[step] if isinstance(step, slice) or -len(value) <= step < len(value) else None
        else:
            return None
    return value


def _steps(path: str) -> list[Step]:
    steps: list[Step] = []
    text, at = path.removeprefix("$"), 0
    while at < len(text):
        if not (step := _STEP.match(text, at)):
            raise ValueError(f'"{path[:80]}" is no path. A path is like $.messages[-1].content')
        key, index, start, stop, quoted = step.groups()
        steps.append(key or quoted or (int(index) if index else slice(*(int(n) if n else None for n in (start, stop)))))
        at = step.end()
    return steps
