"""What a remote backend is not told. It happens before windowing, which could cut a secret in two."""

from __future__ import annotations

import collections
import functools
import json
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from evx.core.asking.protocol import Ask
from evx.core.redaction import known_values
from evx.core.screening import OMITTED, Screen
from evx.core.screening.masking import Withheld
from evx.core.text import well_formed

if TYPE_CHECKING:
    from evx.core.plan import Plan

_screen = functools.lru_cache(4)(Screen)


def screened(asks: Sequence[Ask], plan: Plan | None) -> list[Ask]:
    """What one check calls private is hidden in all, since they share a request."""
    screen = _screen(frozenset(known_values(plan)))
    private = {text: stand_in for ask in asks for text, stand_in in (ask.private or {}).items() if text}
    done: dict[int, Any] = {}

    def clean(value: Any) -> Any:
        if id(value) not in done:
            plain = json.loads(well_formed(json.dumps(value, ensure_ascii=False, default=str)), parse_constant=str)
            done[id(value)] = _safe(plain, screen)
        return done[id(value)]

    states = [[clean(value) for value in ask.state.values()] for ask in asks]
    return [
        Ask(
            dict(zip(ask.state, values, strict=True)),
            {id: question._replace(text=clean(question.text)) for id, question in ask.questions.items()},
        )
        for ask, values in zip(asks, hidden(states, private) if private else states, strict=True)
    ]


def _safe(value: Any, screen: Screen) -> Any:
    """A value that has no safe copy as a whole is taken apart. A judge must not answer on a text that it never saw."""
    if isinstance(value, str):
        if (clean := screen.text(value)) == OMITTED:
            clean = screen.text(f"text: {value}".replace("\n", "\ntext: ").replace('"', "'"))
        if clean == OMITTED:
            raise Withheld("The evidence holds a secret that cannot be masked, so it was not sent.")
        return clean
    try:
        return screen.value(value)
    except Withheld:
        if isinstance(value, list):
            return [_safe(each, screen) for each in value]
        return _safe(json.dumps(value, ensure_ascii=False), screen)


def hidden(value: Any, stand_ins: Mapping[str, str]) -> Any:
    """The value with each of these texts replaced. Of two that overlap, no part is left."""
    sizes = collections.defaultdict(set)
    for text in stand_ins:
        sizes[text[0]].add(len(text))
    longest_first = {first: sorted(own, reverse=True) for first, own in sizes.items()}
    starts = re.compile(f"[{re.escape(''.join(sizes))}]")

    def in_text(text: str) -> str:
        pieces, at = [], 0
        for start in (found.start() for found in starts.finditer(text)):
            for size in longest_first[text[start]]:
                if start + size > at and (own := text[start : start + size]) in stand_ins and _whole(text, start, own):
                    pieces += [text[at:start], stand_ins[own]]
                    at = start + size
                    break
        return "".join([*pieces, text[at:]])

    def within(item: Any) -> Any:
        if type(item) in (list, tuple):
            return type(item)(map(within, item))
        if isinstance(item, dict):
            return {within(key): within(each) for key, each in item.items()}
        return in_text(item) if isinstance(item, str) else stand_ins.get(str(item), item) if type(item) is int else item

    return within(value)


def _whole(text: str, start: int, own: str) -> bool:
    """The name Al is no part of Always."""
    end = start + len(own)
    return (
        len(own) >= 12 or not own.isalpha() or not (text[start - 1 : start].isalpha() or text[end : end + 1].islower())
    )
