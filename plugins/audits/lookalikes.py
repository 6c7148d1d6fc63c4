"""Tools that an agent could take for one another."""

import collections
from collections.abc import Sequence

from evx.core.kit.operations import Operation
from evx.core.kit.shapes import words

_SAME = {"fetch": "get", "read": "get", "retrieve": "get", "show": "get", "find": "search", "query": "search"}
_SAME |= {"add": "create", "new": "create", "make": "create", "edit": "update", "modify": "update", "remove": "delete"}
_OVERLAP = 0.85
_RIVALS = 20  # For each rare word. It keeps the work linear when many tools share their wording.


def lookalikes(tools: Sequence[Operation]) -> dict[str, str]:
    """For each such tool, a sentence that names the other."""
    found: dict[str, str] = {}

    def pair(one: Operation, other: Operation, what: str) -> None:
        found.setdefault(one.path, f"{what} {other.path}.")
        found.setdefault(other.path, f"{what} {one.path}.")

    named: dict[tuple[str, ...], Operation] = {}
    for tool in tools:
        meaning = tuple(sorted(_SAME.get(word, word) for word in words(tool.path)))
        if named.setdefault(meaning, tool) is not tool:
            pair(tool, named[meaning], "Its name means the same as")

    said = [frozenset(words(tool.description)) for tool in tools]
    counts = collections.Counter(word for each in said for word in each)
    users: dict[str, list[int]] = collections.defaultdict(list)
    for index, own in enumerate(said):
        # Two sets that overlap this much share one of their rarest words.
        for word in sorted(own, key=lambda word: (counts[word], word))[: int(len(own) * (1 - _OVERLAP)) + 1]:
            for other in users[word][-_RIVALS:]:
                if len(own & said[other]) >= _OVERLAP * len(own | said[other]):
                    pair(tools[index], tools[other], "Its description is nearly that of")
            users[word].append(index)
    return found
