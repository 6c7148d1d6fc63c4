"""What a remote backend is not told. It happens before windowing, which could cut a secret in two."""

from __future__ import annotations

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
    texts = sorted(private, key=len, reverse=True)
    pattern = re.compile("|".join(map(_whole, texts))) if texts else None
    done: dict[int, Any] = {}

    def clean(value: Any) -> Any:
        if id(value) not in done:
            plain = json.loads(well_formed(json.dumps(value, ensure_ascii=False, default=str)), parse_constant=str)
            safe = _safe(plain, screen)
            done[id(value)] = _hidden(safe, pattern, private) if pattern else safe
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


def _whole(text: str) -> str:
    """The name Al is no part of Always."""
    return ("(?<![A-Za-z])" if text[0].isalpha() else "") + re.escape(text) + "(?![a-z])" * text[-1].isalpha()


def _hidden(value: Any, pattern: re.Pattern[str], private: Mapping[str, str]) -> Any:
    if isinstance(value, list):
        return [_hidden(each, pattern, private) for each in value]
    if isinstance(value, dict):
        return {_hidden(key, pattern, private): _hidden(each, pattern, private) for key, each in value.items()}
    if isinstance(value, str):
        return pattern.sub(lambda found: private[found[0]], value)
    return private.get(str(value), value)
