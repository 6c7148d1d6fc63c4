"""The tree of commands, read from their help, which is all that a stranger's command has in common with ours."""

import contextlib
import functools
import io
import re
from collections.abc import Iterator, Sequence

from evx.core.main import dispatch

_VERB = re.compile(r"^  ([a-z][\w-]*)(?:  |$)", re.MULTILINE)
_FLAGS = re.compile(r"^  (-.*?)(?:  |$)", re.MULTILINE)


@functools.cache
def help_of(path: tuple[str, ...]) -> str:
    with contextlib.redirect_stdout(io.StringIO()) as text, contextlib.suppress(SystemExit):
        dispatch([*path, "--help"])
    return text.getvalue()


def verbs_in(text: str) -> list[str]:
    return _VERB.findall(text.partition("\nCommands:\n")[2].partition("\n\n")[0])


def flags_in(text: str) -> list[str]:
    return [flag for line in _FLAGS.findall(text) for flag in re.findall(r"(?<![\w-])--?\w[\w-]*", line)]


def walk(path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], str]]:
    """Every command, with its help."""
    yield path, (text := help_of(path))
    for verb in verbs_in(text):
        yield from walk((*path, verb))


def helps_along(words: Sequence[str]) -> list[str]:
    """The help of each command that these words, which follow `evx`, lead through."""
    path: tuple[str, ...] = ()
    texts = [help_of(path)]
    for word in words:
        if word in verbs_in(texts[-1]):
            path += (word,)
            texts.append(help_of(path))
    return texts


def candidates(words: Sequence[str]) -> list[str]:
    """The last word is the one being typed. With no candidate, the shell offers files."""
    *before, typed = words or [""]
    text = helps_along(before)[-1]
    offered = dict.fromkeys([*flags_in(text), "--help"]) if typed.startswith("-") else verbs_in(text)
    return [each for each in offered if each.startswith(typed)]
