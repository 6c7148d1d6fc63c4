"""Runs one oracle against the live product."""

import re
import time
from typing import Any

import attrs

from evx.core.kit.fields import carries, has, matches, select, shown
from evx.core.kit.pack import Oracle
from evx.core.kit.product import NOT_FOUND, Reply, Request, Unmeasured, list_at, product_for
from evx.core.kit.sql import run_sql
from evx.core.kit.templates import Unfilled, Values

_BROKEN_QUERY = re.compile(
    r"(?i)cannot query field|syntax error|unknown (argument|type|field)|GRAPHQL_(VALIDATION|PARSE)"
    r"|doesn't exist on type"
    r"|must (not )?have a selection"
)
_FORBIDDEN = re.compile("(?i)forbidden|permission")
_LONGEST_PAUSE_SECONDS = 2


@attrs.frozen
class Reading:
    passed: bool
    detail: str
    data: Any = None  # The reply, or its first matching item.


def settled(oracle: Oracle, values: Values, deadline: float) -> Reading:
    """Read until the oracle passes or the deadline, a `time.monotonic`, is over."""
    pause = 0.1
    try:
        while not (reading := _read(oracle, values)).passed and (left := deadline - time.monotonic()) > 0:
            time.sleep(min(pause, left))
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
    except Unfilled as error:
        return Reading(False, str(error))
    return reading


def request_for(oracle: Oracle, values: Values) -> Request:
    if oracle.read_query_template:
        return Request(
            json={"query": values.graphql(oracle.read_query_template)}, expected=oracle.expected_http_statuses
        )
    token = values.body(f"{{{oracle.auth_field}}}") if oracle.auth_field else None
    if token is not None and not re.fullmatch("[!-~]+", token):
        raise Unfilled(f"the reported {oracle.auth_field} cannot be a token")
    body = oracle.read_body_template
    narrow = values.connection.field_select_param if oracle.read_method == "GET" and oracle.accepted else None
    return Request(
        method=oracle.read_method,
        path=values.path(oracle.read_path_template or ""),
        json=values.body({} if body is None else body) if oracle.read_method == "POST" else None,
        params={narrow: oracle.assert_field} if narrow else {},
        token=token,
        expected=(*oracle.expected_http_statuses, *((401,) if token else ())),
    )


def _read(oracle: Oracle, values: Values) -> Reading:
    field = oracle.assert_field or "$"
    if oracle.sql_query:
        label, replies = "The query", [run_sql(oracle.sql_query, values)]
    else:
        request, product = request_for(oracle, values), product_for(values.connection)
        label = request.label
        replies = list(product.pages(request, field, oracle.paging)) if oracle.counts else [product.send(request)]
    reply = replies[-1]
    if oracle.assert_outcome == "error":
        return _refusal(oracle, values, label, reply)
    if not reply.ok:
        if len(replies) > 1 or not _speaks_of_the_agent(oracle, values, reply):
            raise Unmeasured(f"{label} {reply.refusal}")
        gone = reply.status in (404, 410) or bool(oracle.read_query_template and NOT_FOUND.search(str(reply.errors)))
        return Reading(gone and oracle.absent and not oracle.counts, f"{label} {reply.refusal}")
    if isinstance(reply.body, str) and (field != "$" or oracle.counts):
        raise Unmeasured(f"{label} did not answer with JSON: {shown(reply.body, 80)}")
    if oracle.counts:
        return _counted(oracle, values, field, [list_at(each, field) for each in replies], reply)
    if oracle.absent:
        return _absence(oracle, label, field, reply.data)
    data = reply.data
    if oracle.sql_query and data and not select(data, field):
        data = data[0]
    return _compared(oracle, values, field, data)


def _speaks_of_the_agent(oracle: Oracle, values: Values, reply: Reply) -> bool:
    """A missing thing or a bad id does. A read that the product forbids or cannot parse does not."""
    if oracle.sql_query or (oracle.auth_field and reply.status in (401, 403)):
        return True
    if oracle.read_query_template:
        return bool(reply.errors) and not any(each.search(str(reply.errors)) for each in (_BROKEN_QUERY, _FORBIDDEN))
    return reply.status in (404, 410) or (reply.status in (400, 414, 422) and bool(values.reported))


def _compared(oracle: Oracle, values: Values, field: str, data: Any) -> Reading:
    found, accepted = select(data, field), values.words(oracle.accepted)
    if not found:
        return Reading(False, f"{field} is missing from {shown(data)}")
    actual = f"{field} is {shown(found if len(found) > 1 else found[0])}"
    if any(matches(value, expected, oracle.match_mode) for value in found for expected in accepted):
        return Reading(True, actual, data)
    return Reading(False, f"{actual}, not {' or '.join(map(shown, accepted))}")


def _counted(oracle: Oracle, values: Values, field: str, pages: list[list[Any] | None], last: Reply) -> Reading:
    if None in pages:
        return Reading(False, f"{field} is no list in {shown(last.data)}")
    items, where = [item for page in pages for item in page or ()], values.words(oracle.where or {})
    found = [item for item in items if has(item, where, oracle.match_mode)]
    exactly = 0 if oracle.absent else oracle.count
    passed = len(found) >= (oracle.min_count or int(exactly is None)) and exactly in (None, len(found))
    detail = (
        f"{len(found):,} of {len(items):,} items match {shown(where)}" if where else f"{field} has {len(items):,} items"
    )
    if not passed:
        detail += f"; expected {exactly if exactly is not None else f'at least {oracle.min_count or 1}'}"
    own = [item for item in items if carries(item, values.own["ns"])]
    if not passed and own and not found:
        near = max(own, key=lambda item: sum(has(item, {key: value}) for key, value in where.items()))
        detail += f". The nearest has {shown({key: (select(near, key) or [None])[0] for key in where})}"
    return Reading(passed, detail, found[0] if found else None)


def _absence(oracle: Oracle, label: str, field: str, data: Any) -> Reading:
    """A key that GraphQL left out is a union's other member, such as an error, and no proof of absence."""
    found = select(data, field)
    if oracle.sql_query:
        return Reading(not data, f"{label} gives {len(data):,} rows")
    if found:
        return Reading(all(value in (None, []) for value in found), f"{field} is {shown(found[0])}", data)
    parent = select(data, field.rpartition(".")[0] or "$")
    return Reading(bool(parent) and not oracle.read_query_template, f"{field} is missing", data)


def _refusal(oracle: Oracle, values: Values, label: str, reply: Reply) -> Reading:
    if reply.ok:
        return Reading(False, f"{label} succeeded, and should have been refused")
    if reply.errors and not oracle.accepted and _BROKEN_QUERY.search(str(reply.errors)):
        raise Unmeasured(f"{label} {reply.refusal}")
    if oracle.auth_field and reply.status == 401 and 401 not in oracle.expected_http_statuses:
        return Reading(False, f"{label} answered 401, as it would to any made-up {oracle.auth_field}")
    if reply.status not in (oracle.expected_http_statuses or (reply.status,)):
        return Reading(False, f"{label} answered {reply.status}, not {shown(oracle.expected_http_statuses)}")
    if oracle.accepted:
        return _compared(oracle, values, oracle.assert_field or "$", reply.body)
    return Reading(True, f"{label} {reply.refusal}")
