"""The help that CLI libraries print: argparse, click, typer, cobra, urfave/cli, clap, commander and their like."""

import collections
import re
from collections.abc import Iterator

import attrs

from evx.core.kit.operations import Parameter

_STYLE = re.compile(r"\x1b\[[0-9;]*[A-Za-z]|.\x08")
_HEADING = re.compile(r"([A-Za-z][\w ()/,&'-]{1,80}):|([A-Z][A-Z ]{2,40})")
_COMMAND = re.compile(r"([a-z][\w:.-]*?)(?:, ?[\w-]+|\|[\w-]+| \([\w, -]+\))*[:*]?(?: [\[<][^ ]*| [A-Z_.]+)*")
_FLAG = re.compile(r"(?<![\w-])--?[A-Za-z0-9][\w-]*")
_GAP = re.compile(r"\s{2,}|\t")
_TYPE = re.compile(r"[A-Z_]+|[<\[]\S*[>\]]|-\S+")  # A column of typer's, between a flag and its meaning.
_MAX_LINE = 1000


@attrs.frozen
class Help:
    description: str = ""
    commands: dict[str, str] = attrs.Factory(dict)
    parameters: tuple[Parameter, ...] = ()


def parse_help(said: str) -> Help:
    about: list[str] = []
    commands: dict[str, str] = {}
    parameters: dict[str, Parameter] = {}
    for heading, lines in _sections(said):
        rows = _rows(lines)
        parameters |= {each.name: each for each in _flags(rows)}
        if "command" in heading and "option" not in heading:
            commands |= _commands(rows)
        elif "argument" in heading and (
            choices := re.search(r"^\s*\{([\w,.:-]+)\}( \.\.\.)?\s*\n\s{4}\w", "\n".join(lines), re.M)
        ):
            meanings = _commands(rows)
            commands |= {word: meanings[word] for word in choices[1].split(",") if word in meanings}
        elif "argument" in heading:
            named = ((head.strip("<>[]*. "), meaning) for head, meaning in rows if not head.startswith("-"))
            parameters |= {name: Parameter(name=name, place="argument", description=meaning) for name, meaning in named}
        elif heading in ("", "name", "description", "about"):
            about += [line.strip() for line in lines if not line.strip().startswith("-")]
    commands.pop("help", None)
    return Help(" ".join(dict.fromkeys(filter(None, about))), commands, tuple(parameters.values()))


def _sections(said: str) -> Iterator[tuple[str, list[str]]]:
    """Each heading, in lower case, with its lines. What follows a usage line and a blank one has no heading."""
    heading, lines = "", list[str]()
    for raw in _STYLE.sub("", said).splitlines():
        line = re.sub("[│|]$|[╰─╯]", "", re.sub("^│[ ]?[*]?", "  ", raw[:_MAX_LINE].rstrip())).rstrip()
        if line.startswith("╭"):
            following = line.strip("╭╮ ")
        elif found := _HEADING.fullmatch(line):
            following = found[1] or found[2]
        elif line.lower().lstrip().startswith("usage:"):
            following = "usage"
        elif heading == "usage" and lines and not line:
            following = ""
        else:
            lines.append(line)
            continue
        yield heading, lines
        heading, lines = following.lower(), [line] * (following == "usage" and not found)
    yield heading, lines


def _rows(lines: list[str]) -> list[tuple[str, str]]:
    """The term and meaning of each entry of a list, whose meaning may go on below, further in."""
    rows: list[list[str]] = []
    margin = None
    for line in _spaced([line.expandtabs() for line in lines if line.strip()]):
        bare, indent = line.strip(), len(line) - len(line.lstrip())
        if not indent or (_HEADING.fullmatch(bare) and (margin is None or indent <= margin)):
            margin = None
        elif margin is not None and indent > margin + 6 * bare.startswith("-"):
            rows[-1].append(bare)
        else:
            term, *meaning = _GAP.split(bare)
            while term.startswith("-") and meaning and _TYPE.fullmatch(meaning[0]):
                term += f" {meaning.pop(0)}"
            rows.append([term, *meaning])
            margin = None if term.startswith("{") else indent
    return [(term, " ".join(meaning)) for term, *meaning in rows]


def _spaced(lines: list[str]) -> list[str]:
    """Some libraries leave only one space after the longest term. The other entries show where it ends."""
    gaps = [_GAP.search(line, len(line) - len(line.lstrip())) for line in lines]
    columns = collections.Counter(gap.end() for gap in gaps if gap).most_common(1)
    at = columns[0][0] if columns else 0
    tight = [
        not gap and bool(re.fullmatch(r"\s+\S+ \S", line[: at + 1])) for line, gap in zip(lines, gaps, strict=True)
    ]
    return [f"{line[:at]} {line[at:]}" if is_tight else line for line, is_tight in zip(lines, tight, strict=True)]


def _commands(rows: list[tuple[str, str]]) -> dict[str, str]:
    return {found[1]: meaning for term, meaning in rows if (found := _COMMAND.fullmatch(term))}


def _flags(rows: list[tuple[str, str]]) -> Iterator[Parameter]:
    for term, meaning in rows:
        names = _FLAG.findall(term) if term.startswith("-") else []
        if names and "--help" not in names:
            name = next((each for each in names if each.startswith("--")), names[0])
            required = bool(re.search(r"[\[(]required[\])]", meaning, re.I))
            yield Parameter(name=name, place="flag", required=required, description=meaning)
