"""Mock products, for the styles of API that Gitea does not have. Each has a description and keeps real state."""

import itertools
import json
import re
from urllib.parse import parse_qsl, urlsplit

import graphql

TEXT, ID = {"type": "string"}, {"type": "string", "readOnly": True}
FORM = "application/x-www-form-urlencoded"


def obj(required=(), **properties):
    return {"type": "object", "required": list(required), "properties": properties}


def operation(reply=None, body=None, media="application/json", **more):
    content = {"content": {"application/json": {"schema": reply}}} if reply else {}
    request = {"requestBody": {"content": {media: {"schema": body}}}} if body else {}
    return {"responses": {"200": {"description": "The result.", **content}}, **request, **more}


class MockRest:
    """Folders hold notes by path, and a contact names its company in its body."""

    def __init__(self, media="application/json", envelope=None, suffix="", update="patch", lists=True):
        self.media, self.envelope, self.suffix, self.things, self._ids = media, envelope, suffix, {}, itertools.count(1)
        kinds = {
            "/folders": obj(["name"], name=TEXT, description=TEXT),
            "/folders/{folder_id}/notes": obj(
                ["title", "kind"], title=TEXT, kind={"type": "string", "enum": ["plain"]}
            ),
            "/companies": obj(["name"], name=TEXT),
            "/contacts": obj(["name", "company_id", "email"], name=TEXT, company_id=TEXT, email=TEXT),
        }
        self.required, paths = {path.rpartition("/")[2]: kind["required"] for path, kind in kinds.items()}, {}
        for path, kind in kinds.items():
            whole = obj(id=ID, **kind["properties"])
            one, changes = self._schema(whole), self._schema(kind if update == "put" else kind | {"required": []})
            paths[path + suffix] = {"post": operation(one, self._schema(kind), media)}
            paths[path + suffix] |= {"get": operation(obj(items={"type": "array", "items": whole}))} if lists else {}
            item = {"get": operation(one), update: operation(one, changes, media), "delete": operation()}
            paths[f"{path}/{{id}}{suffix}"] = item
        scheme = {"key": {"type": "apiKey", "in": "header", "name": "X-Api-Key"}}
        self.spec = {
            "openapi": "3.0.3",
            "info": {"title": "Mock API"},
            "paths": paths,
            "components": {"securitySchemes": scheme},
        }

    def __call__(self, asked):
        path = urlsplit(asked.path).path
        if path == "/openapi.json":
            return 200, self.spec
        if asked.headers.get("x-api-key") != "mock-key":
            return 401, {}
        path = path.removesuffix(self.suffix)
        sent = dict(parse_qsl(asked.body.decode())) if self.media == FORM else json.loads(asked.body or "{}")
        sent = sent.get(self.envelope, {}) if self.envelope else sent
        if re.search(r"/\d+$", path):
            if path not in self.things:
                return 404, {}
            self.things[path] |= sent
            for child in [at for at in list(self.things) if at.startswith(f"{path}/") and asked.method == "DELETE"]:
                del self.things[child]
            return 200, self._wrapped(self.things.pop(path) if asked.method == "DELETE" else self.things[path])
        parent, _, kind = path.rpartition("/")
        if parent and parent not in self.things:
            return 404, {}
        if asked.method == "GET":
            return 200, {"items": [each for at, each in list(self.things.items()) if at.rpartition("/")[0] == path]}
        if not set(self.required[kind]) <= set(sent) or (
            kind == "contacts" and f"/companies/{sent['company_id']}" not in self.things
        ):
            return 422, {}
        thing = sent | {"id": str(next(self._ids))}
        self.things[f"{path}/{thing['id']}"] = thing
        return 201, self._wrapped(thing)

    def _schema(self, schema):
        return obj([self.envelope], **{self.envelope: schema}) if self.envelope else schema

    def _wrapped(self, thing):
        return {self.envelope: thing} if self.envelope else thing


SDL = """
type Board { id: ID!, name: String!, description: String }
type Card { id: Int!, title: String!, board: Board! }
type Refusal { message: String! }
union CardResult = Card | Refusal
enum Visibility { PUBLIC PRIVATE }
input BoardInput { name: String!, visibility: Visibility!, description: String }
input BoardChange { name: String }
type BoardPayload { success: Boolean!, board: Board }
type Query { board(id: ID!): Board, boards: [Board!]!, card(id: Int!): CardResult }
type Mutation {
  boardCreate(input: BoardInput!): BoardPayload!
  boardUpdate(id: ID!, input: BoardChange!): BoardPayload!
  boardDelete(id: ID!): Boolean!
  addCard(boardId: ID!, title: String!): CardResult!
  editCard(cardId: Int!, title: String!): CardResult!
  removeCard(cardId: Int!): CardResult!
  ping: Boolean
}
"""


class MockGraph:
    """Runs on graphql-core, so every generated query is validated against the schema."""

    def __init__(self):
        things, ids = {}, itertools.count(1)
        self.things, self._schema = things, graphql.build_schema(SDL)

        def add(**thing):
            return things.setdefault(id := next(ids), thing | {"id": id})

        def change(id, fields):
            things[int(id)].update(fields)
            return things[int(id)]

        self._root = {
            "board": lambda _, id: things.get(int(id)),
            "boards": lambda _: [each for each in list(things.values()) if "name" in each],
            "card": lambda _, id: things.get(id, {"__typename": "Refusal", "message": "No such card."}),
            "boardCreate": lambda _, input: {"success": True, "board": add(**input)},
            "boardUpdate": lambda _, id, input: {"success": True, "board": change(id, input)},
            "boardDelete": lambda _, id: bool(things.pop(int(id), None)),
            "addCard": lambda _, boardId, title: add(title=title, board=things[int(boardId)], __typename="Card"),
            "editCard": lambda _, cardId, title: change(cardId, {"title": title}),
            "removeCard": lambda _, cardId: things.pop(cardId),
        }

    def __call__(self, asked):
        sent = json.loads(asked.body)
        return 200, graphql.graphql_sync(
            self._schema, sent["query"], self._root, variable_values=sent.get("variables")
        ).formatted
