"""Runs a pack's setup, reference and cleanup steps."""

from collections.abc import Iterator
from typing import Any

import attrs

from evx.core.errors import EvxError
from evx.core.kit import anchors
from evx.core.kit.fields import carries, has, select, shown
from evx.core.kit.pack import Listing, Step
from evx.core.kit.product import NOT_FOUND, Reply, Request, list_at, product_for
from evx.core.kit.sql import run_sql
from evx.core.kit.templates import HOLE, Unfilled, Values, names


def run_step(step: Step, values: Values, place: str) -> dict[str, Any]:
    """What the step captured. `place` names it in an error."""
    captured: dict[str, Any] = {}
    for each in occasions(step, values):
        reply = send(step, each)
        if problem := fault(step, each, reply):
            raise EvxError("step_failed", f"{place}: {label(step, each)} {problem}", fix="Correct the step.")
        for name, field in step.capture.items():
            rows = reply.data[:1] if step.sql else []
            found = select(reply.data, field) or select(rows, f"0.{field}")
            if not found or found[0] in (None, ""):
                message = f"{place}: there is no {field} to capture in {shown(reply.data)}"
                raise EvxError("step_failed", message, fix="Correct the step.")
            captured[name] = found[0]
    return captured


def occasions(step: Step, values: Values) -> list[Values]:
    """The values for each time that the step runs. The whole list is read first, as deleting shifts its pages."""
    if not step.each:
        return [values]
    wanted = [name for name in anchors.step_names(step) if name.partition(".")[0] == "item"]
    return [
        values.plus({name: found[0] for name in ("item", *wanted) if (found := select({"item": item}, name))})
        for item in _items(step.each, values)
        if carries(item, values.own["ns"], own=True)
    ]


def send(step: Step, values: Values) -> Reply:
    try:
        if step.sql:
            return run_sql(step.sql, values, writes=True)
        return product_for(values.connection).send(_request(step, values))
    except Unfilled as error:
        raise EvxError("step_failed", f"A step cannot be filled in: {error}.", fix="Correct the step.") from None


def fault(step: Step, values: Values, reply: Reply) -> str | None:
    if not reply.ok:
        return reply.refusal
    if not has(reply.data, expected := values.words(step.expect)):
        return f"answered {shown(reply.data)}, which lacks {shown(expected)}"
    return None


def is_gone(reply: Reply) -> bool:
    return reply.status in (404, 410) or bool(reply.errors and NOT_FOUND.search(str(reply.errors)))


def label(step: Step, values: Values) -> str:
    """The request in one line, for people."""
    known = {**values.reported, **values.own}
    text = f"{anchors.method_of(step)} {step.path}" if step.path else " ".join((step.query or step.sql or "").split())
    return HOLE.sub(lambda hole: str(known.get(hole["name"], hole[0])), text)


def _request(step: Step, values: Values) -> Request:
    if step.query:
        body = {"query": values.graphql(step.query)} | (
            {"variables": values.body(step.variables)} if step.variables else {}
        )
        return Request(json=body, writes=True, repeatable=not anchors.writes(step))
    return Request(
        method=(method := anchors.method_of(step)),
        path=values.path(step.path or ""),
        json=values.body(step.json),
        form=None if step.form is None else dict(_flattened(values.body(step.form), "")),
        writes=True,
        repeatable=method in ("GET", "PUT", "DELETE"),
    )


def _items(listing: Listing, values: Values) -> Iterator[Any]:
    step = Step(method=listing.method, path=listing.path, query=listing.query, json=listing.json)
    request = attrs.evolve(_request(step, values), repeatable=True)
    for reply in product_for(values.connection).pages(request, listing.field, listing.paging):
        if (items := list_at(reply, listing.field)) is None and not (is_gone(reply) and names(listing.path)):
            message = f"{label(step, values)} has no list at {listing.field}: it {reply.refusal}"
            raise EvxError("step_failed", message, fix="Correct the step.")
        yield from items or ()


def _flattened(value: Any, key: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict | list):
        for name, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _flattened(item, f"{key}[{name}]" if key else str(name))
    else:
        yield key, "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
