"""The smells of a whole description, and its score."""

import collections
from typing import Literal

import attrs

from evx.core.kit.findings import Finding, ranked
from evx.core.kit.operations import Interface, Kind
from evx.core.kit.tokens import METHOD
from evx.plugins.audits.smells import CATEGORIES, Nose, tool_tokens

_COSTLY_LIST = 10_000  # Tokens.


@attrs.frozen(kw_only=True)
class Endpoint:
    method: str
    path: str
    smells: tuple[dict[str, str], ...]  # Each has a category, evidence and a suggestion.
    tokens: int | None = None  # Of an MCP tool's definition.


@attrs.frozen(kw_only=True)
class Quality:
    schema: Literal["evx.smells/v1"] = "evx.smells/v1"
    kind: Kind
    title: str
    source: str
    score: int
    endpoints_analyzed: int
    total_smells: int
    by_category: dict[str, int]
    tokens: int | None = None  # Of an MCP server's whole list.
    gaps: tuple[str, ...] = ()
    endpoints: tuple[Endpoint, ...]
    findings: tuple[Finding, ...]


def assess(interface: Interface) -> Quality:
    nose, endpoints, findings = Nose(interface), list[Endpoint](), list[Finding]()
    for operation in interface.operations:
        smells, place = list(nose.smells(operation)), operation.id
        cost = tool_tokens(operation) if interface.kind == "mcp" else None
        plain = tuple(smell._asdict() for smell in smells)
        endpoints.append(Endpoint(method=operation.method, path=operation.path, smells=plain, tokens=cost))
        findings += [
            Finding(rule=name, priority=CATEGORIES[name].priority, place=place, evidence=said, fix=fix, operation=place)
            for name, said, fix in smells
        ]
    counts = collections.Counter(finding.rule for finding in findings)
    lost = sum(CATEGORIES[name].weight * count for name, count in counts.items())
    possible = sum(category.weight for category in nose.categories.values()) * len(endpoints)
    total = sum(each.tokens or 0 for each in endpoints)
    if total > _COSTLY_LIST:
        said = f"The {len(endpoints):,} tools cost about {total:,} tokens wherever a client sends them all."
        fix = "Offer fewer tools by default, in sets that a user can turn on."
        findings.insert(0, Finding(rule="COSTLY", priority="high", place="the tool list", evidence=said, fix=fix))
    return Quality(
        kind=interface.kind,
        title=interface.title,
        source=interface.source,
        score=min(round(100 * (1 - lost / possible)), 99 if lost else 100),
        endpoints_analyzed=len(endpoints),
        total_smells=counts.total(),
        by_category={name: counts[name] for name in nose.categories},
        tokens=total or None,
        gaps=interface.gaps,
        endpoints=tuple(endpoints),
        findings=ranked(findings),
    )


def headline(quality: Quality) -> str:
    counts = f"{quality.total_smells:,} smells in {quality.endpoints_analyzed:,} operations"
    return f"{quality.title or quality.source} scores {quality.score} of 100: {counts}."


def table(quality: Quality) -> list[tuple[str, ...]]:
    rows = [(name, str(CATEGORIES[name].weight), f"{count:,}") for name, count in quality.by_category.items()]
    return [("Smell", "Weight", "Operations"), *rows]


def notes(quality: Quality) -> list[str]:
    cost = [f"The tool list costs about {quality.tokens:,} tokens. {METHOD}"] if quality.tokens else []
    return [*cost, *quality.gaps[:10]]
