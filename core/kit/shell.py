"""Reads an agent's command lines, and the scripts that they run, into the programs that they start."""

import contextlib
import itertools
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

import tree_sitter
import tree_sitter_bash

from evx.core.kit.templates import texts
from evx.core.surface import Action
from evx.core.trace import MAX_EVENT_TEXT, Event

_BASH = tree_sitter.Language(tree_sitter_bash.language())
_SHELLS = ("sh", "bash", "zsh", "dash", "source", ".")
_INTERPRETER = re.compile(r"(python|pypy|ruby|perl|php)[\d.]*|node(js)?|bun|deno|tsx|ts-node|ipython|go|java")
_WRAPPERS = ("env", "sudo", "timeout", "xargs", "nohup", "command", "exec", "time", "nice", "stdbuf", "npx", "uvx")
_SCRIPT = re.compile(r"\S+\.(py|[cm]?js|ts|rb|pl|php|go|java)")
_VARIABLE = re.compile(r"\$\{?(\w+)\}?")
_MAX_DEPTH = 4


def actions(events: Sequence[Event], workspace: Path | None) -> tuple[Action, ...]:
    reader = _Reader(workspace)
    return tuple(action for event in events for action in reader.read(event))


class _Reader:
    def __init__(self, workspace: Path | None) -> None:
        self._workspace = workspace
        self._parser = tree_sitter.Parser(_BASH)
        self._files: dict[str, str] = {}  # What the agent has written so far, by bare file name.
        self._variables: dict[str, str] = {}

    def read(self, event: Event) -> Iterator[Action]:
        if event.kind == "command":
            yield from self._script(event.text, event, 0)
        elif event.kind == "edit" and not event.failed and event.input:
            name = _bare(event.text)
            if isinstance(whole := event.input.get("content"), str):
                self._files[name] = whole
            elif name in self._files:
                self._files[name] += "\n" + "\n".join(texts(event.input))

    def _script(self, script: str, event: Event, depth: int) -> Iterator[Action]:
        waiting = [self._parser.parse(script.encode(errors="replace")).root_node] if depth < _MAX_DEPTH else []
        while waiting:
            node = waiting.pop()
            waiting += reversed(node.children)
            if node.type == "variable_assignment" and (value := node.child_by_field_name("value")):
                self._variables[_text(node.child_by_field_name("name"))] = self._word(value)[:2000]
            elif node.type == "command" and (name := node.child_by_field_name("name")):
                words = [self._word(each) for each in node.children_by_field_name("argument")]
                program = self._word(name)
                yield from self._command(
                    [*(program.split() if "$" in _text(name) else [program]), *words], node, event, depth
                )

    def _command(self, words: list[str], node: Any, event: Event, depth: int) -> Iterator[Action]:
        if not (words := _unwrapped(words)):
            return
        statement = node
        while statement.parent and statement.parent.type in ("pipeline", "redirected_statement"):
            statement = statement.parent
        program, fed = _bare(words[0]), self._fed(node, statement)
        if program in ("cat", "echo", "printf", "tee"):
            self._note_writes(words, fed, statement)
        own = self._file(words[0]) if "/" in words[0] else ""
        files = "\n".join(filter(None, (own, *(self._file(word.rpartition("@")[2]) for word in words[1:]))))
        text = "\n".join((" ".join(words), fed, files))
        inline = next((word for flag, word in itertools.pairwise(words) if re.fullmatch("-[a-z]*c", flag)), "")
        if program in (*_SHELLS, "eval") or (
            own and not _SCRIPT.fullmatch(program) and not re.match(r"#!.*(python|node)", own)
        ):
            yield from self._script(
                " ".join(words[1:]) if program == "eval" else inline or files or fed, event, depth + 1
            )
        code = None
        if _INTERPRETER.fullmatch(program) or _SCRIPT.fullmatch(program) or re.match(r"#!.*(python|node)", own):
            unseen = any(_SCRIPT.fullmatch(word) and not self._file(word) for word in words[:2])
            code = "" if unseen else "\n".join((text, *self._imported(text)))
        yield Action(argv=(program, *words[1:]), text=text, code=code, event=event)

    def _fed(self, node: Any, statement: Any) -> str:
        """Here-documents, files given as stdin, and what comes before it in a pipe."""
        if statement.type == "command":
            return "\n".join(_text(each) for each in node.children if each.type == "herestring_redirect")
        parts = [_text(each) for each in _below(statement, "heredoc_body")]
        for each in _below(statement, "file_redirect"):
            if _text(each).startswith("<"):
                parts.append(self._file(self._word(each.child_by_field_name("destination"))))
        for earlier in _below(statement, "command"):
            if earlier.end_byte <= node.start_byte:
                words = [self._word(each) for each in earlier.children_by_field_name("argument")]
                parts += [self._file(word) or word for word in words]
        return "\n".join(parts)

    def _note_writes(self, words: list[str], fed: str, statement: Any) -> None:
        content = "\n".join(
            [" ".join(words[1:]).replace("\\n", "\n") if words[0] in ("echo", "printf") else "", fed]
        ).strip()
        targets = [(word, "-a" in words) for word in words[1:] if words[0] == "tee" and not word.startswith("-")]
        for each in _below(statement, "file_redirect"):
            if _text(each).startswith(">") and (target := each.child_by_field_name("destination")):
                targets.append((self._word(target), _text(each).startswith(">>")))
        for path, appends in targets:
            if content and not path.startswith("/dev/"):
                self._files[_bare(path)] = f"{self._file(path)}\n{content}"[-MAX_EVENT_TEXT:] if appends else content

    def _imported(self, code: str) -> Iterator[str]:
        for name in set(re.findall(r"""(?:\b(?:import|from) +|["']\./)([\w-]+)""", code)):
            yield from filter(None, (self._file(name + ending) for ending in (".py", ".js", ".mjs")))

    def _file(self, path: str) -> str:
        """As the agent wrote it, or else as it lies in the workspace at the end."""
        if len(path) > 500 or not (name := _bare(path)):
            return ""
        if name in self._files:
            return self._files[name]
        with contextlib.suppress(OSError, ValueError, RuntimeError):
            if self._workspace:
                file = (self._workspace / path.rpartition("/workspace/")[2]).resolve()
                if file.is_relative_to(self._workspace.resolve()) and os.path.isfile(file):
                    with file.open(errors="replace") as stream:
                        return stream.read(MAX_EVENT_TEXT)
        return ""

    def _word(self, node: Any) -> str:
        word = _text(node)
        with contextlib.suppress(ValueError):
            word = " ".join(shlex.split(word)) if re.search(r"""['"\\]""", word) else word
        return _VARIABLE.sub(lambda found: self._variables.get(found[1], found[0]), word[:MAX_EVENT_TEXT])


def _unwrapped(words: list[str]) -> list[str]:
    """The command that `env`, `timeout` and their like start."""
    while words and (_bare(words[0]) in _WRAPPERS or (words[1:2] == ["run"] and words[0] in ("uv", "poetry", "pipx"))):
        if words[:2] in (["command", "-v"], ["command", "-V"]):
            return []
        words = words[1 if _bare(words[0]) in _WRAPPERS else 2 :]
        while words and re.fullmatch(r"(?s)-.*|\w+=.*|[\d.]+[smh]?|\{\}", words[0]):
            words = words[2 if words[0] in ("--with", "-u") else 1 :]
    return words


def _below(node: Any, kind: str) -> Iterator[Any]:
    waiting = [node]
    while waiting:
        if (each := waiting.pop()).type == kind:
            yield each
        else:
            waiting += reversed(each.children)


def _text(node: Any) -> str:
    return str(node.text.decode(errors="replace")) if node else ""


def _bare(path: str) -> str:
    return PurePosixPath(path).name or path
