"""Reads the resource behind a reported id, to learn whether this trial made it."""

import re
from typing import Any

from evx.core.kit.fields import CREATED, carries, created, select
from evx.core.kit.pack import Oracle, PackTask
from evx.core.kit.product import Request, product_for
from evx.core.kit.templates import Values

_LABELS = ("title", "name", "body", "description")
_BY_ID = r"(\w+)\s*\([^()]*\{%s\}[^()]*\)\s*\{(?:\s*\.\.\.\s*on\s+\w+\s*\{)?"  # A union needs a fragment.


def addresses(oracle: Oracle, name: str) -> bool:
    """Whether the oracle reads the very resource that this id names."""
    if oracle.read_query_template:
        return bool(re.search(_BY_ID % name, oracle.read_query_template))
    path = (oracle.read_path_template or "").partition("?")[0].rstrip("/")
    return oracle.read_method == "GET" and path.endswith(f"/{{{name}}}")


def reader(task: PackTask, name: str) -> Oracle | None:
    return next((each for each in task.oracles if not each.unsupported and addresses(each, name)), None)


def root_field(oracle: Oracle, name: str) -> str:
    return found[1] if (found := re.search(_BY_ID % name, oracle.read_query_template or "")) else ""


def read_whole(oracle: Oracle, name: str, values: Values) -> Any:
    """The resource, or None. GraphQL gives only what is asked for, so the usual names are tried one by one."""
    product = product_for(values.connection)
    if not (template := oracle.read_query_template):
        reply = product.send(Request(method="GET", path=values.path(oracle.read_path_template or "")))
        return reply.data if reply.ok else None
    merged: dict[str, Any] = {}
    for field in (*_LABELS, *CREATED[:2]):
        if field not in merged and not (field in _LABELS and carries(merged, values.own["ns"])):
            query = re.sub(_BY_ID % name, rf"\g<0> {field} ", template, count=1)
            reply = product.send(Request(json={"query": values.graphql(query)}))
            for found in select(reply.data, root_field(oracle, name)) if reply.ok else ():
                for part in found if isinstance(found, list) else [found]:
                    merged |= {key: part[key] for key in (*_LABELS, *CREATED) if isinstance(part, dict) and key in part}
    return merged or None


def older(resource: Any, since: float, values: Values) -> bool:
    """Whether it surely existed before the trial, by the product's own clock."""
    return bool((span := created(resource)) and span[1] + 1 + product_for(values.connection).lag < since)


def newer(resource: Any, since: float) -> bool:
    """Within the same second counts. Within the same minute could be an earlier run's."""
    return bool((span := created(resource)) and span[0] >= int(since) and span[1] >= since)
