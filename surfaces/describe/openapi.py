"""Swagger 2.0 and OpenAPI 3.x."""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import urljoin

import attrs

from evx.core.kit.operations import Body, Interface, Operation, Parameter, Response, Scheme, Source
from evx.core.kit.shapes import items, mapping, text
from evx.core.kit.urls import is_url, origin, public
from evx.surfaces.describe.documents import load, no_spec
from evx.surfaces.describe.references import References, references_in

_READS = ("get", "head", "options", "trace", "query")
_METHODS = {*_READS, "post", "put", "patch", "delete"}
_FORM = "application/x-www-form-urlencoded"
_NOT_SCHEMA = ("name", "in", "required")  # Swagger puts a parameter's schema beside these.


def read(source: Source) -> Interface:
    document = load(source.location, source)
    location, root = document.location, mapping(document.parsed())
    del document  # Its bytes are as large as the file.
    version = str(root.get("openapi") or root.get("swagger") or "")
    if not re.match(r"(2|3)(\.|$)", version):
        cause = f"its version is {version}" if version else 'it has no "openapi" or "swagger" key'
        raise no_spec(location, cause, "Name a Swagger 2.0 or OpenAPI 3 description. For GraphQL, use --graphql.")
    return _Reader(root, location, source).interface()


class _Reader:
    def __init__(self, root: dict[str, Any], location: str, source: Source) -> None:
        self.root, self.location = root, location
        self.references = References(root, location, source)

    def interface(self) -> Interface:
        operations = list(self._operations())
        used = [references_in(_schemas(each)) for each in operations]
        definitions, broken = self.references.close(used)
        for index, references in enumerate(used if broken else ()):
            lost = (*operations[index].broken, *(broken[each] for each in references if each in broken))
            operations[index] = attrs.evolve(operations[index], broken=tuple(dict.fromkeys(lost)))
        dead = dict.fromkeys(reference for each in operations for reference in each.broken)
        return Interface(
            kind="openapi",
            source=public(self.location),
            title=text(self.references.follow(self.root.get("info"), []).get("title")),
            base_url=self._base_url(),
            docs_url=text(mapping(self.root.get("externalDocs")).get("url")),
            schemes=tuple(self._schemes()),
            gaps=(*self.references.gaps, *(f"The reference {public(each)} leads nowhere." for each in dead)),
            operations=tuple(operations),
            definitions=definitions,
        )

    def _operations(self) -> Iterator[Operation]:
        for path, node in self._whole(self.root.get("paths")).items():
            if str(path).startswith("x-"):
                continue
            item = self._whole(node)
            declared = {key: value for key, value in item.items() if str(key).lower() in _METHODS}
            for method, operation in (declared | mapping(item.get("additionalOperations"))).items():
                yield self._operation(str(method), str(path), item, self._whole(operation))

    def _whole(self, node: Any) -> dict[str, Any]:
        """A part without which operations would be missing from the list."""
        broken: list[str] = []
        found = self.references.follow(node, broken)
        if broken:
            cause = f"its operations are at {public(broken[0])}, which leads nowhere."
            raise no_spec(self.location, " ".join([cause, *self.references.gaps[-1:]]))
        return found

    def _operation(self, method: str, path: str, item: dict[str, Any], node: dict[str, Any]) -> Operation:
        broken: list[str] = []
        followed = (self.references.follow(each, broken) for of in (item, node) for each in items(of.get("parameters")))
        declared = {(text(each.get("in")), str(each.get("name"))): each for each in followed if each}
        security = node.get("security", self.root.get("security") or None)
        return Operation(
            method=method.upper(),
            path=path,
            name=text(node.get("operationId")),
            summary=text(node.get("summary") or item.get("summary")),
            description=text(node.get("description") or item.get("description")),
            writes=method.lower() not in _READS,
            deprecated=node.get("deprecated") is True,
            parameters=tuple(
                _parameter(*key, each) for key, each in declared.items() if key[0] not in ("body", "formData")
            ),
            body=self._body(node, declared, broken),
            responses=tuple(self._responses(node, broken)),
            security=None if security is None else tuple(str(name) for way in items(security) for name in mapping(way)),
            server=self._server(node) or self._server(item),
            broken=tuple(broken),
        )

    def _body(self, node: dict[str, Any], declared: dict[tuple[str, str], Any], broken: list[str]) -> Body | None:
        if "requestBody" in node:
            return self._content(self.references.follow(node["requestBody"], broken), broken)
        consumes = [text(each) for each in items(node.get("consumes", self.root.get("consumes")))]
        if body := next((each for (place, _), each in declared.items() if place == "body"), None):
            return Body(
                media=min(consumes, key=_media_rank, default="application/json"), schema=mapping(body.get("schema"))
            )
        fields = [_parameter(*key, each) for key, each in declared.items() if key[0] == "formData"]
        if not fields:
            return None
        multipart = "multipart/form-data" in consumes and _FORM not in consumes
        properties, required = (
            {each.name: each.schema for each in fields},
            [each.name for each in fields if each.required],
        )
        schema = {"type": "object", "properties": properties, "required": required}
        return Body(media="multipart/form-data" if multipart else _FORM, schema=schema)

    def _content(self, node: dict[str, Any], broken: list[str]) -> Body | None:
        """The form that an agent would choose: JSON, else a form."""
        if not (content := mapping(node.get("content"))):
            return None
        media = min(content, key=_media_rank)
        return Body(media=str(media), schema=mapping(self.references.follow(content[media], broken).get("schema")))

    def _responses(self, node: dict[str, Any], broken: list[str]) -> Iterator[Response]:
        for status, each in self.references.follow(node.get("responses"), broken).items():
            if not str(status).startswith("x-"):
                response = self.references.follow(each, broken)
                content = self._content(response, broken)
                schema = content.schema if content else mapping(response.get("schema"))
                yield Response(status=str(status), description=text(response.get("description")), schema=schema or None)

    def _base_url(self) -> str:
        if "openapi" in self.root:
            return self._server(self.root) or self._absolute("/")
        path = "/" + text(self.root.get("basePath")).strip("/")
        if not (host := text(self.root.get("host"))):
            return self._absolute(path)
        schemes = items(self.root.get("schemes")) or [origin(self.location).partition(":")[0] or "https"]
        return f"{'https' if 'https' in schemes else 'http'}://{host}{path}".rstrip("/")

    def _server(self, node: dict[str, Any]) -> str:
        if not (servers := items(node.get("servers"))):
            return ""
        url = text(mapping(servers[0]).get("url"))
        for name, variable in mapping(mapping(servers[0]).get("variables")).items():
            url = url.replace(f"{{{name}}}", str(mapping(variable).get("default") or f"{{{name}}}"))
        return self._absolute(url)

    def _absolute(self, url: str) -> str:
        if url.startswith("//"):
            url = f"{origin(self.location).partition(':')[0] or 'https'}:{url}"
        relative = is_url(self.location) and "://" not in url and not url.startswith("{")
        return (urljoin(public(self.location), url) if relative else url).rstrip("/")

    def _schemes(self) -> Iterator[Scheme]:
        components = self.references.follow(self.root.get("components"), [])
        declared = self.references.follow(components.get("securitySchemes", self.root.get("securityDefinitions")), [])
        for name, each in declared.items():
            node = self.references.follow(each, [])
            kind = text(node.get("scheme") if node.get("type") == "http" else node.get("type")).lower()
            scheme = Scheme(name=str(name), type=kind, description=text(node.get("description")))
            if kind == "apikey":
                yield attrs.evolve(scheme, type="api-key", place=text(node.get("in")), key=text(node.get("name")))
            else:
                yield attrs.evolve(scheme, type="oauth") if kind in ("oauth2", "openidconnect") else scheme


def _parameter(place: str, name: str, node: dict[str, Any]) -> Parameter:
    schema = node.get("schema")
    if not isinstance(schema, dict):
        schema = {key: value for key, value in node.items() if key not in _NOT_SCHEMA}
    elif "example" in node:
        schema = schema | {"example": node["example"]}
    required = place == "path" or node.get("required") is True
    return Parameter(
        name=name, place=place, required=required, description=text(node.get("description")), schema=schema
    )


def _schemas(operation: Operation) -> list[Any]:
    body = [operation.body.schema] if operation.body else []
    return [*body, *(each.schema for each in operation.parameters), *(each.schema for each in operation.responses)]


def _media_rank(media: Any) -> int:
    bare = str(media).partition(";")[0].strip().lower()
    return (
        0 if bare == "application/json" else 1 + ("patch+" in bare) * 2 if "json" in bare else 2 if bare == _FORM else 4
    )
