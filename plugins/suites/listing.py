"""What runs nothing and writes nothing: `list`, `experiments` and `run --dry`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from evx.core.errors import EvxError
from evx.core.kit.output import JsonFlag, print_json, print_text
from evx.core.kit.terminal import aligned
from evx.plugins.suites.pairs import Options, Pair, covered, nearest
from evx.plugins.suites.planning import labels
from evx.plugins.suites.project import Project, Variant
from evx.plugins.suites.selection import narrowed
from evx.plugins.suites.terminal import stdout_aside


def list_evals(
    prefixes: Annotated[list[str] | None, typer.Argument(help="Only ids that start with one of these.")] = None,
    tag: Annotated[list[str] | None, typer.Option(help="Only the evals that have one of these tags.")] = None,
    as_json: JsonFlag = False,
) -> None:
    with stdout_aside():
        project = Project.here()
    found = list(project.evals.values())
    found = narrowed(project, found, prefixes or (), tag or ()) if prefixes or tag else found
    items: list[dict[str, Any]] = [
        {
            "evalId": each.id,
            "description": each.description,
            "tags": list(each.tags),
            "group": each.band and each.band.id,
            "file": project.sources.relative(each.definition.file),
        }
        for each in found
    ]
    rows = [(each["evalId"], ", ".join(each["tags"]), each["group"] or "", each["description"]) for each in items]
    _print({"schema": "evx.evals/v1", "evals": items}, ("Eval", "Tags", "Group", "Description"), rows, as_json)


def experiments(
    prefix: Annotated[str, typer.Argument(help="Only ids that start with this.")] = "", as_json: JsonFlag = False
) -> None:
    with stdout_aside():
        project = Project.here()
        items = [_described(project, each) for id, each in project.variants.items() if id.startswith(prefix)]
    if prefix and not items:
        message = f'No experiment has an id that starts with "{prefix}". {nearest(prefix, list(project.variants))}'
        raise EvxError("experiment_not_found", message, fix=["evx", "suite", "experiments"])
    rows = [
        (
            each["experimentId"],
            each["agent"] + " (scripted)" * each["scripted"],
            each["model"] or "",
            str(each["attempts"]),
            f"{each['selectedEvalCount']:,}",
            ", ".join(f"{key}={value}" for key, value in each["labels"].items()),
            each["description"],
        )
        for each in items
    ]
    heading = ("Experiment", "Agent", "Model", "Attempts", "Evals", "Labels", "Description")
    _print(
        {"schema": "evx.experiments/v1", "format": "niceeval.experiments", "experiments": items}, heading, rows, as_json
    )


def print_dry(project: Project, pairs: Sequence[Pair], options: Options, root: Path, as_json: bool) -> None:
    from evx.plugins.suites.history import History
    from evx.plugins.suites.identity import Identities
    from evx.plugins.suites.planning import seats

    history = History(root, project, identities := Identities(project))
    items: list[dict[str, Any]] = [
        {
            "experimentId": seat.pair.experiment_id,
            "evalId": seat.pair.eval.id,
            "attempt": seat.slot.repeat,
            "action": "run" if seat.runs else "carry" if seat.decision.verdict else "skip",
            "reason": seat.decision.reason,
            "detail": seat.decision.detail,
            "locator": seat.decision.past and history.locator(seat.decision.past),
            "verdict": seat.decision.verdict and str(seat.decision.verdict.status),
        }
        for seat in sorted(
            seats(pairs, identities, history, options, explain=True),
            key=lambda seat: (seat.pair.experiment_id, seat.slot.task),
        )
    ]
    rows = [
        (
            *(str(each[key]) for key in ("experimentId", "evalId", "attempt", "action")),
            f"{each['verdict']} in {each['locator']}" if each["verdict"] else f"{each['reason']}: {each['detail']}",
        )
        for each in items
    ]
    counts = {
        "total": len(items),
        **{
            key: sum(each["action"] == action for each in items)
            for key, action in (("reused", "carry"), ("toRun", "run"))
        },
    }
    document = {"schema": "evx.suite-plan/v1", "format": "niceeval.exp-plan", **counts, "slots": items}
    _print(document, ("Experiment", "Eval", "Attempt", "Action", "Why"), rows, as_json)
    if not as_json:
        print_text(f"\n{counts['toRun']:,} to run and {counts['reused']:,} to carry. Nothing was run.")


def _described(project: Project, variant: Variant) -> dict[str, Any]:
    experiment, ids = variant.experiment, [each.id for each in covered(project, variant)]
    return {
        "experimentId": variant.id,
        "description": experiment.description,
        "agent": experiment.agent.name,
        "scripted": experiment.agent.scripted,
        "model": experiment.model,
        "attempts": experiment.attempts or project.config.attempts,
        "selectedEvalCount": len(ids),
        "selectedEvalIds": ids,
        "labels": labels(experiment.labels),
    }


def _print(document: dict[str, Any], heading: Sequence[str], rows: Sequence[Sequence[str]], as_json: bool) -> None:
    """A column that is empty throughout is left out."""
    if as_json:
        return print_json(document)
    table = aligned([heading, *rows], sparse=True)
    return print_text(table if rows else f"There is no {heading[0].lower()} yet. `evx suite init --example` adds one.")
