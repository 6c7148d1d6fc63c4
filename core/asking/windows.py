"""Evidence that is too long for one request is read in windows. None of it is dropped."""

import itertools
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from evx.core.asking.protocol import Answers, Ask
from evx.core.errors import EvxError

MAX_WINDOWS = 512


class Window(NamedTuple):
    place: dict[str, int]  # Which piece of each divided value it holds.
    ask: Ask


def measure(value: Any) -> int:
    """About the characters of the value as JSON."""
    if type(value) is str:
        return len(value) + 3
    if isinstance(value, dict):
        total = 2
        for key, each in value.items():
            total += len(str(key)) + 4 + (len(each) + 3 if type(each) is str else measure(each))
        return total
    return sum(map(measure, value), 2) if isinstance(value, list | tuple) else len(str(value)) + 1


def windows(ask: Ask, capacity: int) -> list[Window]:
    """Short values stay whole. The long ones share the room that is left, and every piece of each meets every other."""
    sizes = {key: measure(value) for key, value in ask.state.items()}
    room, long = capacity - sum(len(key) + 4 for key in sizes) - 2, sorted(sizes, key=sizes.__getitem__)
    while long and sizes[long[0]] <= room // len(long):
        room -= sizes[long.pop(0)]
    share = max(room // len(long), 64) if long else 0
    pieces = {key: list(itertools.islice(_pieces(ask.state[key], share), MAX_WINDOWS + 1)) for key in long}
    if math.prod(map(len, pieces.values())) > MAX_WINDOWS:
        message = f"The evidence ({', '.join(long)}) needs more than the limit of {MAX_WINDOWS} requests."
        raise EvxError("evidence_too_long", message, fix="Judge a shorter part, or name a backend that reads more.")
    found = []
    for numbers in itertools.product(*(range(len(pieces[key])) for key in long)):
        place = dict(zip(long, numbers, strict=True))
        state = {**ask.state, **{key: pieces[key][number] for key, number in place.items()}}
        questions = {
            id: question
            for id, question in ask.questions.items()
            if not question.part or question.part[0] not in place or str(question.part[1]) in state[question.part[0]]
        }
        found.append(Window(place, Ask(state, questions)))
    return found


def gathered(ask: Ask, read: Sequence[tuple[Window, Answers]]) -> list[Answers]:
    """Full sets of answers, one for each reading that differs. The check's worst outcome among them stands."""
    sets: list[dict[str, Any]] = [{} for _ in read]
    for id, question in ask.questions.items():
        free = (question.seeks, question.part and question.part[0]) if question.kind == "yes_no" else ()
        groups = [tuple(number for key, number in window.place.items() if key not in free) for window, _ in read]
        best: dict[tuple[int, ...], Any] = {}
        for group, (_, answers) in zip(groups, read, strict=True):
            if id in answers:
                best[group] = max(answers[id], best[group]) if group in best else answers[id]
        for group, full in zip(groups, sets, strict=True):
            full[id] = best[group]
    return list({tuple(full.values()): full for full in sets}.values())


def _pieces(value: Any, size: int) -> Iterator[Any]:
    """A list becomes mappings from position to item, so that a question can still name `contexts[7]`."""
    if not isinstance(value, Mapping | list | tuple):
        yield from _slices(str(value), size)
        return
    held: dict[str, Any] = {}
    used = 0
    for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
        cost = measure(item) + len(str(key)) + 4
        if held and used + cost > size:
            yield held
            held, used = {}, 0
        if cost > size:
            text = item if isinstance(item, str) else json.dumps(item, ensure_ascii=False, default=str)
            yield from ({str(key): piece} for piece in _slices(text, size - 16))
        else:
            held[str(key)] = item
            used += cost
    if held:
        yield held


def _slices(text: str, size: int) -> Iterator[str]:
    """Neighbours overlap, so that a sentence on a border is whole in one of them."""
    overlap = min(size // 5, 1000)
    for start in range(0, max(len(text) - overlap, 1), size - overlap):
        yield text[start : start + size]
