"""A CLI, from its help. Nothing is run but `--help`, in an empty home and folder."""

import concurrent.futures
import os
import shlex
import tempfile
from pathlib import Path

import attrs

from evx.core.errors import EvxError
from evx.core.kit.operations import Interface, Operation, Source
from evx.core.kit.programs import located
from evx.core.process import Command, Runner
from evx.core.trial import Ending
from evx.surfaces.describe.helptext import Help, parse_help

MAX_COMMANDS = 1000
MAX_DEPTH = 5
_WORKERS = 4


def read(source: Source) -> Interface:
    with tempfile.TemporaryDirectory(prefix="evx-help-") as folder:
        walk = _Walk(source, located(source.argv), Runner(folder=Path(folder), output_bytes=1 << 20))
        with concurrent.futures.ThreadPoolExecutor(_WORKERS) as pool:
            try:
                operations, gaps = walk.run(pool)
            finally:
                walk.runner.stop.request()
    return Interface(kind="cli", source=shlex.join(source.argv), title=walk.name, gaps=gaps, operations=operations)


@attrs.frozen
class _Node:
    words: tuple[str, ...] = ()
    summary: str = ""
    above: tuple[str, ...] = ()  # The help of its parents.


class _Walk:
    def __init__(self, source: Source, argv: tuple[str, ...], runner: Runner) -> None:
        self.source, self.argv, self.runner = source, argv, runner
        self.name = Path(source.argv[-1]).stem

    def run(self, pool: concurrent.futures.Executor) -> tuple[tuple[Operation, ...], tuple[str, ...]]:
        operations: list[Operation] = []
        level, unread = [_Node()], 0
        while level:
            room = MAX_COMMANDS - len(operations) if len(level[0].words) <= MAX_DEPTH else 0
            unread += len(level[room:])
            asked, level = level[:room], []
            for node, (said, problem) in zip(asked, pool.map(self._help, asked), strict=True):
                if problem and not node.words:
                    raise EvxError("spec_invalid", problem, fix="Name a program that answers --help.")
                found = Help() if problem else parse_help(said)
                operations.append(self._operation(node, found, problem))
                level += [
                    _Node((*node.words, word), about, (*node.above, said)) for word, about in found.commands.items()
                ]
        gaps = [problem for each in operations for problem in each.broken]
        if unread:
            gaps.append(f"{unread:,} commands were not read: the limits are {MAX_COMMANDS:,} and {MAX_DEPTH} levels.")
        return tuple(sorted(operations, key=lambda each: each.path)), tuple(gaps)

    def _help(self, node: _Node) -> tuple[str, str]:
        """What the command printed, and why that is no help."""
        home = str(self.runner.folder)
        env = {"PATH": os.environ.get("PATH", os.defpath), "HOME": home, "LANG": "C.UTF-8", "NO_COLOR": "1"}
        env |= {"COLUMNS": "200", "PAGER": "cat", "MANPAGER": "cat", **self.source.env}
        command = Command(argv=(*self.argv, *node.words, "--help"), cwd=home, env=env)
        exit = self.runner.run(command, self.source.timeout)
        said = "".join(exit.stdout.lines()).strip() or "".join(exit.stderr.lines()).strip()
        asked = f"`{' '.join((self.name, *node.words))} --help`"
        if exit.ending is not Ending.FINISHED and (exit.ending is not Ending.CRASHED or "usage" not in said.lower()):
            return said, f"{asked} {exit.reason}."
        if not said or said in node.above:
            return said, f"{asked} printed {'the help of its parent' if said else 'nothing'}."
        return said, ""

    def _operation(self, node: _Node, found: Help, problem: str) -> Operation:
        return Operation(
            method="group" if found.commands else "command",
            path=" ".join((self.name, *node.words)),
            summary=node.summary,
            description=found.description,
            deprecated="deprecated" in node.summary.lower(),
            parameters=found.parameters,
            broken=(problem,) if problem else (),
        )
