"""GraphQL, from an endpoint, the JSON of an introspection, or SDL.

Types become JSON Schemas under their own names. A field keeps what JSON Schema has no word for: `x-type`, as GraphQL
spells it, and `x-arguments`.
"""

import re
from typing import Any
from urllib.parse import urlsplit

import graphql as gql

from evx.core.kit.operations import Interface, Operation, Parameter, Response, Schema, Source
from evx.core.kit.shapes import items, mapping, text
from evx.core.kit.urls import is_url, origin, public
from evx.core.text import decoded
from evx.surfaces.describe.documents import Document, load, no_spec

_FILE = re.compile(r"\.(json|graphqls?|gql|sdl|gz)$", re.I)
_SCALARS = {"String": "string", "ID": "string", "Int": "integer", "Float": "number", "Boolean": "boolean"}


def read(source: Source) -> Interface:
    live = (
        bool(origin(source.location)) and is_url(source.location) and not _FILE.search(urlsplit(source.location).path)
    )
    document = load(source.location, source, {"query": gql.get_introspection_query()} if live else None)
    try:
        schema = _schema(document)
        roots = {"query": schema.query_type, "mutation": schema.mutation_type, "subscription": schema.subscription_type}
        operations = [
            _operation(method, *each) for method, root in roots.items() if root for each in root.fields.items()
        ]
        named = {name: each for name, each in schema.type_map.items() if not name.startswith("__")}
        definitions = {name: _definition(each, schema) for name, each in named.items()}
    except gql.GraphQLError as error:
        place = f"line {error.locations[0].line}: " if error.locations else ""
        raise no_spec(document.location, f"it is no GraphQL schema: {place}{error.message}") from None
    except RecursionError:
        raise no_spec(document.location, "it is nested too deeply") from None
    except (TypeError, LookupError, AttributeError, ValueError) as error:  # The library trusts its input's shape.
        raise no_spec(document.location, f"it is no GraphQL schema: {error}") from None
    return Interface(
        kind="graphql",
        source=public(document.location),
        base_url=public(document.location) if live else "",
        operations=tuple(operations),
        definitions=definitions,
    )


def _schema(document: Document) -> gql.GraphQLSchema:
    sdl = decoded(document.content)
    if not sdl.lstrip().startswith(("{", "[", "<")):
        return gql.build_ast_schema(_with_roots(sdl), assume_valid=True, assume_valid_sdl=True)
    reply = mapping(document.parsed())
    data: Any = mapping(reply.get("data")) or reply
    if "__schema" not in data:
        said = "; ".join(text(mapping(each).get("message")) for each in items(reply.get("errors")))
        cause = f"introspection was refused: {said}" if said else 'it has no "__schema" key'
        raise no_spec(document.location, cause, "Pass a credential with --header, or name a file of the schema's SDL.")
    return gql.build_client_schema(data, assume_valid=True)


def _with_roots(sdl: str) -> gql.DocumentNode:
    """A subgraph may extend a type that it never defines, and the library would drop those fields."""
    parsed = gql.parse(sdl, no_location=True)
    defined = {each.name.value for each in parsed.definitions if isinstance(each, gql.TypeDefinitionNode)}
    extended = [each.name.value for each in parsed.definitions if isinstance(each, gql.ObjectTypeExtensionNode)]
    missing = "".join(f"type {name}\n" for name in dict.fromkeys(extended) if name not in defined)
    return gql.concat_ast([gql.parse(missing), parsed]) if missing else parsed


def _operation(method: str, name: str, field: gql.GraphQLField) -> Operation:
    arguments = (
        Parameter(
            name=key,
            place="argument",
            required=gql.is_required_argument(each),
            description=text(each.description),
            schema=_field(each),
        )
        for key, each in field.args.items()
    )
    return Operation(
        method=method,
        path=name,
        description=text(field.description),
        writes=method == "mutation",
        deprecated=field.deprecation_reason is not None,
        parameters=tuple(arguments),
        responses=(Response(status="", schema=_use(field.type)),),
    )


def _definition(kind: gql.GraphQLNamedType, schema: gql.GraphQLSchema) -> Schema:
    definition: Schema = {"title": kind.name, "description": text(kind.description)}
    if isinstance(kind, gql.GraphQLUnionType | gql.GraphQLInterfaceType):
        definition["x-members"] = [each.name for each in schema.get_possible_types(kind)]
    if isinstance(kind, gql.GraphQLEnumType):
        values = [name for name, each in kind.values.items() if each.deprecation_reason is None]
        return definition | {"type": "string", "enum": values}
    if isinstance(kind, gql.GraphQLInputObjectType):
        definition["required"] = [name for name, each in kind.fields.items() if gql.is_required_input_field(each)]
    if isinstance(kind, gql.GraphQLScalarType):
        return definition | ({"type": _SCALARS[kind.name]} if kind.name in _SCALARS else {})
    fields = getattr(kind, "fields", {})
    return definition | {"type": "object", "properties": {name: _field(each) for name, each in fields.items()}}


def _field(field: gql.GraphQLField | gql.GraphQLArgument | gql.GraphQLInputField) -> Schema:
    schema = _use(field.type) | {"description": text(field.description)}
    if field.deprecation_reason is not None:
        schema["deprecated"] = True
    if arguments := getattr(field, "args", None):
        schema["x-arguments"] = {name: gql.is_required_argument(each) for name, each in arguments.items()}
    return schema


def _use(kind: Any) -> Schema:
    bare = gql.get_nullable_type(kind)
    inner = {"type": "array", "items": _use(bare.of_type)} if isinstance(bare, gql.GraphQLList) else {"$ref": bare.name}
    return inner | {"x-type": str(kind)}
