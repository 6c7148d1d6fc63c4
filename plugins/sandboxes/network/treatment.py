"""Whether a variant's new text reached the model. Words are compared, so markup and line numbers do not matter."""

import functools
import json
import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from evx.core.store import Store

_LONGEST = 6  # Words. A run of this length is seldom met by chance.
_MARKUP = re.compile(r"<[^<>]*>|&#?\w+;")
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+")  # Scripts without spaces count by the character.


def new_phrases(text: str, old: Iterable[str]) -> set[str]:
    """The longest runs of words that a line of the text has, and that none of the old texts have."""
    lines = [_words(part) for line in text.splitlines() for part in _MARKUP.split(line)]
    known = [_words(form) for each in old for form in (each, _MARKUP.sub(" ", each))]
    for length in range(_LONGEST, 1, -1):
        seen = {run for words in known for run in _runs(words, length)}
        if found := {run for words in lines for run in _runs(words, length)} - seen:
            return found
    return set()


class Lookout:
    def __init__(self, store: Store, treatment: str) -> None:
        self.seen = False
        self._phrases, self._lengths = _loaded(store, treatment)
        self._read: set[int] = set()  # Each request repeats the ones before it.

    def read(self, request: Any) -> None:
        for text in _shown(request):
            if not self.seen and hash(text) not in self._read:
                self._read.add(hash(text))
                words = _words(text)
                self.seen = any(not self._phrases.isdisjoint(_runs(words, length)) for length in self._lengths)


@functools.lru_cache(4)
def _loaded(store: Store, treatment: str) -> tuple[frozenset[str], Collection[int]]:
    phrases = frozenset(json.loads(store.read(treatment)))
    return phrases, {phrase.count(" ") + 1 for phrase in phrases}


def _shown(request: Any) -> Iterator[str]:
    """The texts of a request, less what the model itself wrote earlier."""
    pending = [request]
    while pending:
        match pending.pop():
            case str(text):
                yield text
            case list(items):
                pending += items
            case {"role": "assistant"} | {"type": "function_call" | "custom_tool_call" | "reasoning"}:
                pass
            case dict(fields):
                pending += fields.values()


def _words(text: str) -> list[str]:
    return _WORD.findall(text.lower())


def _runs(words: list[str], length: int) -> Iterator[str]:
    return (" ".join(words[start : start + length]) for start in range(len(words) - length + 1))
