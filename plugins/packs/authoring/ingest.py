"""The file between `ingest` and `generate`: the list of operations, and beside it the summary that ax-eval writes."""

import re
from pathlib import Path

import attrs
import msgspec

from evx.core.codec import STORED, camel
from evx.core.documents import require_schema
from evx.core.errors import EvxError
from evx.core.kit.files import MAX_LARGE_BYTES, encode_large, fitted, parse_large, save
from evx.core.kit.operations import Interface
from evx.core.kit.shapes import mapping
from evx.plugins.packs.authoring.access import access
from evx.plugins.packs.authoring.fields import fields
from evx.plugins.packs.authoring.graph import graph_survey
from evx.plugins.packs.authoring.resources import Data, Resource, Survey
from evx.plugins.packs.authoring.rest import common_headers, rest_survey

INVALID = "ingest_invalid"


def survey_of(interface: Interface) -> Survey:
    surveys = {"openapi": rest_survey, "graphql": graph_survey}
    return surveys[interface.kind](interface) if interface.kind in surveys else Survey([], {})


def write_ingest(interface: Interface, path: Path, source: str = "") -> Data:
    """Returns all but the operations and definitions."""
    resources, auth = survey_of(interface).resources, access(interface)[0]
    parts = {camel(name): value for name, value in attrs.asdict(interface, recurse=False).items()}
    bulk = {key: parts.pop(key) for key in ("operations", "definitions")}
    summary = parts | {
        "operationCount": len(interface.operations),
        "requestEnvelope": _shared([".".join(each.label.written[:-1]) for each in resources]),
        "responseEnvelope": shared_envelope(resources),
        "auth": {"type": auth["type"], "header": auth.get("header")},
        "constantHeaders": {name: value for name, value in common_headers(interface).items() if value},
        "resources": [_row(resource) for resource in resources],
    }
    head = msgspec.json.format(encode_large(summary))[:-2]
    operations = b",\n    ".join(map(encode_large, bulk["operations"]))
    rest = b',\n  "operations": [\n    %s\n  ],\n  "definitions": %s\n}\n' % (
        operations,
        encode_large(bulk["definitions"]),
    )
    save(path, head + rest, source=source)
    return summary


def read_ingest(path: Path) -> Interface:
    fix = "Give --from the file that `evx pack ingest` wrote."
    try:
        with path.open("rb") as file:
            data = mapping(parse_large(file.read(2 * MAX_LARGE_BYTES)))
    except OSError as error:
        raise EvxError("file_unreadable", f"{path} cannot be read: {error.strerror}.", fix=fix) from None
    except ValueError as error:
        raise EvxError(INVALID, f"{path}: {error}.", fix=fix) from None
    require_schema(data, Interface, str(path))
    if "operations" not in data:
        raise EvxError(INVALID, f"{path} holds no list of operations.", fix=fix)
    return fitted(data, Interface, path, INVALID, STORED)


def shared_envelope(resources: list[Resource]) -> str | None:
    """The key in which every reply wraps its one thing."""
    involved = [each for resource in resources for each in (*resource.ancestors, resource) if each.read]
    return _shared([each.label.read.removesuffix(each.inside(each.label.read)).rstrip(".") for each in involved])


def _shared(prefixes: list[str]) -> str | None:
    return prefixes[0] or None if len(set(prefixes)) == 1 and "." not in prefixes[0] else None


def _row(resource: Resource) -> Data:
    read = resource.read or resource.listing
    return {
        "name": resource.noun,
        "createPath": resource.create.path,
        "createOp": resource.create.name or resource.create.id,
        "readPath": read and read.path,
        "readParam": resource.read and next(reversed(re.findall(r"\{([^{}]*)\}", resource.read.path)), None),
        "identityField": resource.label.read.rpartition(".")[2],
        "createFields": [each.dotted for each in fields(resource.shapes, resource.body, resource.noun)],
        "dependsOn": [*(each.noun for each in resource.ancestors), *sorted(resource.scopes)],
        "canUpdate": bool(resource.update),
        "canDelete": bool(resource.delete),
    }
