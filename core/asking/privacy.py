"""What a remote backend is not told. It happens before windowing, which could cut a secret in two."""

from __future__ import annotations

import functools
import json
from collections.abc import Collection, Iterator, Mapping, Sequence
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
            safe = _safe(plain, screen)
            done[id(value)] = hidden(safe, private) if private else safe
        return done[id(value)]

    return [
        Ask(
            {key: clean(value) for key, value in ask.state.items()},
            {id: question._replace(text=clean(question.text)) for id, question in ask.questions.items()},
        )
        for ask in asks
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
    if type(value) in (list, tuple):
        return type(value)(hidden(each, stand_ins) for each in value)
    if isinstance(value, dict):
        return {hidden(key, stand_ins): hidden(each, stand_ins) for key, each in value.items()}
    if not isinstance(value, str):
        return stand_ins.get(str(value), value) if type(value) is int else value
    pieces, at = [], 0
    for start, back, text in sorted(_places(value, stand_ins)):
        if -back > at:
            pieces += [value[at:start], stand_ins[text]]
            at = -back
    return "".join([*pieces, value[at:]])


def _places(value: str, texts: Collection[str]) -> Iterator[tuple[int, int, str]]:
    """The start of each, and its end negated. The name Al is no part of Always."""
    for text in texts:
        end, word = 0, len(text) < 12 and text.isalpha()
        while (start := value.find(text, end)) >= 0:
            end = start + len(text)
            if not word or not (value[start - 1 : start].isalpha() or value[end : end + 1].islower()):
                yield start, -end, text
