"""What plain code can tell from the words of an English text."""

import contextlib
import json
import math
import re
from typing import Any

_COMMON_WORDS = """a an the of to in on at for and or but is are was were be been it its this that these those with as
by from they them their he she his her has have had do does did so well yes yeah oh also there which who s t n"""
_COMMON = frozenset(_COMMON_WORDS.split())


def stems(text: str) -> list[str]:
    """The first letters of each word, which is enough to match most of its forms. A number stays whole."""
    return [word if word.isdigit() else word[:5] for word in _words(text)]


def content(text: str) -> list[str]:
    return stems(" ".join(word for word in _words(text) if word not in _COMMON))


def new_words(text: str, source: str) -> float:
    """The logarithm of how many of the text's words the source lacks."""
    known = {*stems(source)}
    return math.log1p(sum(stem not in known for stem in content(text) or stems(text)))


def prose(value: Any) -> str:
    """Data without JSON's signs, which an entailment model was not trained on."""
    if isinstance(value, str) and value.startswith(("{", "[")):
        with contextlib.suppress(ValueError, RecursionError):
            return prose(json.loads(value))
    if isinstance(value, dict):
        return ", ".join(
            prose(each) if key.isdigit() else f"{key.replace('_', ' ')}: {prose(each)}"
            for key, each in ((str(k), v) for k, v in value.items())
        )
    return "; ".join(map(prose, value)) if isinstance(value, list | tuple) else "" if value is None else str(value)


def logistic(log_odds: float) -> float:
    return 1 / (1 + math.exp(-max(-30, min(30, log_odds))))


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.lower())
