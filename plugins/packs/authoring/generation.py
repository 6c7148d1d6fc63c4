"""A draft, improved by an agent where there is one, and what the user is told of it."""

import collections
import secrets
import shlex
from pathlib import Path

from evx.core.errors import EvxError
from evx.core.kit.operations import Interface
from evx.core.plan import Arm
from evx.plugins.packs import environment
from evx.plugins.packs.authoring.draft import Draft, Wishes, make_draft
from evx.plugins.packs.authoring.improve import described, improve
from evx.plugins.packs.authoring.resources import Data

_REASONS_SHOWN = 5


def generate_pack(
    interface: Interface, wishes: Wishes, agent: Arm | None, out: Path, suite: Path | None = None
) -> Draft:
    draft = make_draft(interface, wishes, out)
    if agent:
        material = described(interface) if interface.operations else _pages(wishes.docs)
        if suite:
            material["suite.txt"] = "the goals that the tasks must cover", suite.read_bytes()
        folder = out.with_name(f"{out.name.partition('.')[0]}.generation-{secrets.token_hex(3)}")
        return improve(draft, agent, material, wishes.target or sum(wishes.limits.values()), folder)
    if not draft.pack.tasks:
        message = "\n".join(["No write of this API can be both made and read back.", *_reasons(draft)])
        fix = "Write the tasks by hand, or let an agent try: leave out --deterministic."
        raise EvxError("no_tasks", message, fix=fix, details={"leftOut": _left_out(draft)})
    return draft


def receipt(draft: Draft, out: Path) -> Data:
    pack = draft.pack
    return {
        "output": str(out),
        "product": pack.name,
        "generatedBy": pack.generated_by,
        "taskCount": len(pack.tasks),
        "variables": _variables(draft),
        "notice": pack.notice,
        "tasks": [{"id": task.id, "difficulty": task.difficulty, "title": task.title} for task in pack.tasks],
        "leftOut": _left_out(draft),
    }


def summarize(draft: Draft, out: Path) -> str:
    pack = draft.pack
    parts = [
        [f"Wrote {len(pack.tasks)} tasks to {out}. None has met the live API yet."],
        [f"  {task.difficulty}  {task.id}" for task in pack.tasks],
        [f"Left out {len(draft.left_out):,} writes. --json lists them all.", *_reasons(draft)] * bool(draft.left_out),
        [pack.notice] * bool(pack.notice),
        [f"It needs: {', '.join(_variables(draft))}."] * bool(_variables(draft))
        + [f"Next: {shlex.join(['evx', 'pack', 'review', '--pack', str(out)])}"],
    ]
    return "\n\n".join("\n".join(part) for part in parts if part)


def _variables(draft: Draft) -> list[str]:
    return [need.name for need in environment.needs(draft.pack, ["api"]) if need.required]


def _left_out(draft: Draft) -> list[Data]:
    return [{"operation": id, "reason": reason} for id, reason in draft.left_out.items()]


def _reasons(draft: Draft) -> list[str]:
    grouped = collections.defaultdict(list)
    for id, reason in draft.left_out.items():
        grouped[reason].append(id)
    commonest = sorted(grouped.items(), key=lambda each: -len(each[1]))[:_REASONS_SHOWN]
    return [f"- {ids[0]}{f' and {len(ids) - 1:,} more' * (len(ids) > 1)}: {reason}" for reason, ids in commonest]


def _pages(urls: tuple[str, ...]) -> dict[str, tuple[str, bytes]]:
    """The agent is given no network, so evx fetches the pages that the user named."""
    from evx.plugins.audits.site import visiting

    pages = {}
    for number, url in enumerate(urls, 1):
        with visiting(url) as site:
            if not site.home.ok:
                raise EvxError("site_unreachable", f"{site.home.outcome}.", fix="Check --docs.")
            pages[f"docs-{number}.txt"] = f"the text of {site.home.url}", site.home.texts[0].encode()
    return pages
