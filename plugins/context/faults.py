"""What is wrong, or may be, with the files that agents load. Their text is never quoted, only their paths."""

import collections
import functools
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Literal
from urllib.parse import unquote

import attrs

from evx.core.kit import context
from evx.core.kit.context import Load
from evx.core.kit.findings import Finding, Priority
from evx.core.kit.shapes import text

LONG_TOKENS = 5000
_SHORTEST_REPEAT = 60  # Characters of a line.
_LINK = re.compile(r"\]\(<?([^\s()<>#?]{1,300})[^()\n]{0,300}\)")
_CODE_PATH = re.compile(r"`((?:[\w.-]+/)+[\w-]+\.[A-Za-z]{1,5})`")


class Files:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.text = functools.cache(context.read_text)
        self.skill = functools.cache(self._skill)

    def shown(self, path: Path) -> str:
        if path.is_relative_to(context.repository(self.folder) or self.folder) or not path.is_relative_to(Path.home()):
            return os.path.relpath(path, self.folder)
        return f"~/{path.relative_to(Path.home())}"

    def _skill(self, path: Path) -> tuple[str, str]:
        """Its name and description."""
        declared = context.front_matter(self.text(path))
        return text(declared.get("name")) or path.parent.name, text(declared.get("description"))


@attrs.frozen
class Faults:
    files: Files
    loads: dict[str, list[Load]]

    def every(self, start_tokens: dict[str, int]) -> Iterator[Finding]:
        """What holds for several harnesses is said once, with their names."""
        affected = collections.defaultdict[Finding, list[str]](list)
        references = functools.cache(lambda path: list(self._references(path)))
        for harness, loads in self.loads.items():
            live = [load for load in loads if load.when != "never"]
            found = [finding for load in loads for finding in self._of_file(load)]
            found += [finding for load in live if load.kind != "mcp" for finding in references(load.path)]
            found += [*self._repeated_lines(live), *self._repeated_names(live)]
            if start_tokens[harness] > LONG_TOKENS:
                said = f"About {start_tokens[harness]:,} tokens load before each task, and may crowd out what matters."
                found.append(
                    self._at(self.files.folder, "long-context", "med", said, "Move detail to skills.", "hypothesis")
                )
            for finding in dict.fromkeys(found):
                affected[finding].append(harness)
        for finding, harnesses in affected.items():
            yield attrs.evolve(finding, evidence=f"{finding.evidence} Affects {', '.join(harnesses)}.")

    def _of_file(self, load: Load) -> Iterator[Finding]:
        if not os.path.isfile(load.path):
            said = f"It leads to {self.files.shown(load.path) if load.named_by else 'a target'}, which does not exist."
            yield self._at(
                load.named_by or load.path, "dead-reference", "high", said, "Correct the path, or remove it."
            )
        elif not os.access(load.path, os.R_OK):
            yield self._at(load.path, "not-loaded", "high", "It cannot be read.", "Correct its permissions.")
        elif load.when == "never":
            fix = "Correct that." if load.kind == "mcp" else "Keep one file, and make the other a link to it."
            yield self._at(
                load.path, "not-loaded", "low" if load.kind != "mcp" else "med", f"Not loaded: {load.note}.", fix
            )
        elif load.max_bytes is not None and (size := load.path.stat().st_size) > load.max_bytes:
            said = f"Only {load.max_bytes:,} of its {size:,} bytes are loaded."
            yield self._at(load.path, "truncated", "high", said, "Shorten it, or move detail to skills.")
        elif load.kind == "skill" and not self.files.skill(load.path)[1]:
            said = "Its front matter has no description, which is what an agent chooses a skill by."
            yield self._at(load.path, "skill-undescribed", "high", said, "Say in `description` when to use it.")
        for server in load.servers if load.when != "never" else ():
            program = server.program or ""
            if program and not re.search(r"[${\s]", program) and not self._runnable(program, load.path):
                said = f"The MCP server {server.name} starts {program}, which is not installed."
                yield self._at(load.path, "dead-reference", "high", said, "Install it, or remove the server.")

    def _runnable(self, program: str, config: Path) -> bool:
        places = [self.files.folder / program, config.parent / program] if "/" in program else [Path(program)]
        return any(shutil.which(os.path.expanduser(place)) for place in places)

    def _references(self, path: Path) -> Iterator[Finding]:
        folders = [
            Path(os.path.realpath(path)).parent,
            path.parent,
            *context.upward(self.files.folder, within_repository=True),
        ]

        def missing(name: str) -> bool:
            names = {os.path.expanduser(name), name.lstrip("/")}
            return not any(os.path.exists(folder / each) for folder in folders for each in names)

        for number, line in enumerate(context.without_code(self.files.text(path)).split("\n"), 1):
            place = f"{self.files.shown(path)}:{number}"
            for name in _LINK.findall(re.sub("`[^`]*`", "", line)):
                if not re.match(r"[a-zA-Z][\w+.-]*:|//|[${]", name) and missing(unquote(name)):
                    said = f"It links to {name}, which does not exist."
                    yield self._at(place, "dead-reference", "high", said, "Correct the path, or remove it.")
            for name in filter(missing, _CODE_PATH.findall(line)):
                said = f"It mentions {name}, which does not exist. It may be stale, or only an example."
                yield self._at(place, "stale-path", "low", said, "Check the path.", "hypothesis")

    def _repeated_lines(self, loads: list[Load]) -> Iterator[Finding]:
        """Among the instructions that one agent reads together."""
        first: dict[str, tuple[Path, int]] = {}
        repeats = collections.defaultdict[tuple[Path, Path], list[tuple[int, int]]](list)
        for load in (load for load in loads if load.kind == "instructions" and load.when == "start"):
            content = self.files.text(load.path)
            whole = " ".join(content.split())
            if whole and (twin := first.setdefault(f"\n{whole}", (load.path, 0))[0]) != load.path:
                said = f"It has the same text as {self.files.shown(twin)}, and both are loaded."
                yield self._at(load.path, "duplicate", "med", said, "Keep one of them.")
                continue
            for number, line in enumerate(content.split("\n"), 1):
                words = " ".join(line.split()).strip("-*#>|= ")
                if len(words) >= _SHORTEST_REPEAT and (seen := first.setdefault(words, (load.path, number))) != (
                    load.path,
                    number,
                ):
                    repeats[load.path, seen[0]].append((number, seen[1]))
        for (path, other), lines in repeats.items():
            more = f", and {len(lines) - 1:,} more lines repeat others there" * (len(lines) > 1)
            said = f"It repeats {self.files.shown(other)}:{lines[0][1]}{more}."
            yield self._at(f"{self.files.shown(path)}:{lines[0][0]}", "duplicate", "low", said, "Say it once.")

    def _repeated_names(self, loads: list[Load]) -> Iterator[Finding]:
        first: dict[str, Path] = {}
        for load in loads:
            names = [f"MCP server {server.name}" for server in load.servers]
            for name in [f"skill {self.files.skill(load.path)[0]}"] if load.kind == "skill" else names:
                if (other := first.setdefault(name, load.path)) != load.path:
                    said = f"The {name} is also in {self.files.shown(other)}."
                    yield self._at(load.path, "duplicate", "med", said, "Keep one, or rename the other.")

    def _at(
        self,
        place: Path | str,
        rule: str,
        priority: Priority,
        said: str,
        fix: str,
        basis: Literal["fact", "hypothesis"] = "fact",
    ) -> Finding:
        shown = place if isinstance(place, str) else self.files.shown(place)
        return Finding(rule=rule, priority=priority, place=shown, evidence=said, fix=fix, basis=basis)
