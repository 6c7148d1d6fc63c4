"""What makes one operation hard for an agent to choose or to call."""

import json
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from evx.core.kit.findings import Priority
from evx.core.kit.operations import Interface, Kind, Operation
from evx.core.kit.shapes import Shapes, mapping, words
from evx.core.kit.tokens import tokens
from evx.core.text import clip
from evx.plugins.audits.lookalikes import lookalikes

COSTLY_TOKENS = 800
_CHANGES = {"create", "add", "update", "edit", "set", "delete", "remove", "modify", "insert"}
_VERBS = _CHANGES | {"get", "list", "search", "fetch", "retrieve", "find"}
_STOCK = {"", "ok", "created", "accepted", "success", "successful", "response", "successful operation"}
_STOCK |= {"successful response", "default response", "200 response", "201 response"}
_TOPICS = {
    "authentication": ("authenticat", "authoriz", "oauth", "access token", "api key", "bearer"),
    "errors": ("error", "exception", "fails", "failure"),
    "operational notes": ("deprecat", "rate limit", "rate-limit", "paginat", "paging", "migrat"),
}
_FORMAT_FLAGS = {"--json", "--output", "--format", "--output-format", "--porcelain", "--jq", "-o"}


class Smell(NamedTuple):
    category: str
    evidence: str
    suggestion: str


class Nose:
    """Each rule yields the evidence and the fix for every way in which an operation breaks it."""

    def __init__(self, interface: Interface) -> None:
        self.kind = interface.kind
        self.categories = {name: each for name, each in CATEGORIES.items() if self.kind in each.kinds}
        self._shapes = Shapes(interface.definitions)
        self._schemes = {scheme.name: scheme for scheme in interface.schemes}
        self._twins = lookalikes(interface.operations) if "LOOKALIKE" in self.categories else {}

    def smells(self, operation: Operation) -> Iterator[Smell]:
        for name, category in self.categories.items():
            if found := list(category.rule(self, operation)):
                evidence, fixes = (" ".join(dict.fromkeys(column)) for column in zip(*found, strict=True))
                yield Smell(name, evidence, fixes)

    def lazy(self, operation: Operation) -> Iterator[tuple[str, str]]:
        summary, description = operation.summary, operation.description
        stock = len(summary) < 18 and summary.partition(" ")[0].lower() in _VERBS
        if self.kind == "openapi" and (len(summary) < 12 or stock):
            said = f'The summary is only "{summary}".' if summary else "There is no summary."
            yield said, "Say in the summary what it does and to what."
        if len(description) < 25 and (self.kind != "cli" or len(summary) < 25):
            said = f'The description is only "{description}".' if description else "There is no description."
            yield said, "Describe when to use it, what it changes and what comes back."

    def input(self, operation: Operation) -> Iterator[tuple[str, str]]:
        inputs = [(each.name, each.description, each.schema) for each in operation.parameters if each.place != "header"]
        bodies = [operation.body.schema] if operation.body else []
        if self.kind == "graphql":  # An input type stands for a body.
            bodies = [schema for _, _, schema in inputs if self._shapes.of(schema).properties]
            inputs = [each for each in inputs if each[2] not in bodies]
        for body in bodies:
            inputs += [(name, "", schema) for name, schema in self._shapes.of(body).properties.items()]
        bare = [name for name, said, schema in inputs if len(said) < 3 and not self._explained(schema)]
        if bare:
            yield f"Not described: {_some(bare)}.", "Give each input its meaning, its form and an example."

    def response(self, operation: Operation) -> Iterator[tuple[str, str]]:
        if self.kind == "openapi":
            yield from self._http_response(operation)
        elif self.kind == "graphql":
            returned = self._shapes.of(operation.responses[0].schema)
            name = returned.facts.get("x-type", "").strip("!")
            if re.search("json|generic|^any$|^object$", name, re.I) and not returned.type:
                yield f"It returns the untyped scalar {name}.", "Return a type whose fields can be selected."
            elif operation.writes and name == "Boolean":
                yield "It returns only true or false.", "Return what was changed, or the reason for failure."
        elif _shows_data(operation) and not _FORMAT_FLAGS & {each.name for each in operation.parameters}:
            yield "Its help names no flag for JSON output.", "Offer --json, so that nobody has to parse a table."

    def security(self, operation: Operation) -> Iterator[tuple[str, str]]:
        if self._schemes and operation.security is None:
            yield "Schemes are declared, but none applies.", "Name its scheme, or mark it public with `security: []`."
        used = dict.fromkeys(operation.security or ())
        if bare := [name for name in used if name not in self._schemes or len(self._schemes[name].description) < 10]:
            yield f"Not described: the scheme {_some(bare)}.", "Say how to get the credential and how to send it."

    def fragmented(self, operation: Operation) -> Iterator[tuple[str, str]]:
        if operation.broken and self.kind == "cli":
            yield operation.broken[0], "Answer --help on every command."
        elif operation.broken:
            yield f"Leads nowhere: {_some(list(operation.broken))}.", "Define what the reference names, or remove it."

    def method(self, operation: Operation) -> Iterator[tuple[str, str]]:
        name = operation.path if self.kind == "graphql" else operation.name.rpartition("/")[2] or operation.summary
        verb = next((word for word in words(name)[:2] if word in _VERBS), "")
        if operation.method == "GET" and operation.body:
            yield "It is a GET with a body.", "Take the input in the query, or use POST."
        if operation.method in ("GET", "query") and verb in _CHANGES and not _VERBS - _CHANGES & set(words(name)):
            yield f'It reads, yet is named "{name}".', "Change data only in a write, or name it for what it reads."
        if operation.method == "POST" and verb in ("update", "edit") and re.search(r"\}(\.\w+)?/?$", operation.path):
            yield "It updates an item with POST.", "Use PATCH or PUT."

    def path(self, operation: Operation) -> Iterator[tuple[str, str]]:
        parts = [part for part in operation.path.split("/") if "{" not in part and _VERBS & set(words(part)[:1])]
        if parts:
            yield (
                f'The path holds the action "{parts[0]}".',
                "Name resources in the path and leave actions to the method.",
            )

    def bloated(self, operation: Operation) -> Iterator[tuple[str, str]]:
        if (length := len(operation.description)) > 1500:
            yield f"The description has {length:,} characters.", "Keep what a caller needs, and link to the rest."

    def tangled(self, operation: Operation) -> Iterator[tuple[str, str]]:
        said = operation.description.lower() if len(operation.description) >= 200 else ""
        topics = [topic for topic, signs in _TOPICS.items() if said and any(sign in said for sign in signs)]
        if len(topics) > 1:
            yield f"The description mixes {' and '.join(topics)}.", "Move each to its own place, and say what it does."

    def lookalike(self, operation: Operation) -> Iterator[tuple[str, str]]:
        if twin := self._twins.get(operation.path):
            yield twin, "Merge the two, or say in each when to choose it over the other."

    def costly(self, operation: Operation) -> Iterator[tuple[str, str]]:
        if (cost := tool_tokens(operation)) > COSTLY_TOKENS:
            yield f"Its definition costs about {cost:,} tokens.", "Shorten its schema, or split off its rare options."

    def hints(self, operation: Operation) -> Iterator[tuple[str, str]]:
        if operation.writes is None:
            yield (
                "It does not say whether it writes.",
                "Set `readOnlyHint`, so that clients need not ask before a read.",
            )

    def _explained(self, schema: dict[str, object]) -> bool:
        """What GraphQL says of a type, such as String, does not explain an argument."""
        said = schema.get("description") if self.kind == "graphql" else self._shapes.of(schema).description
        return len(str(said or "")) >= 3

    def _http_response(self, operation: Operation) -> Iterator[tuple[str, str]]:
        classes = {each.status[:1] for each in operation.responses}
        if "2" not in classes:
            yield "No success response is declared.", "Declare what a caller gets back."
        if not classes & {"4", "5", "d"}:
            yield "No error response is declared.", "Declare the errors and what to do about each."
        for response in (each for each in operation.responses if each.status.startswith("2")):
            if response.description.lower().rstrip(".") in _STOCK:
                said = f'only "{response.description}"' if response.description else "nothing"
                yield f"The {response.status} response says {said}.", "Say what the response holds."
            whole = self._shapes.of(response.schema)
            for shape in (whole, self._shapes.of(whole.properties.get("data"))):
                typed = shape.properties or shape.variants or mapping(shape.facts.get("additionalProperties"))
                if shape.type == "object" and not typed:
                    yield f"The {response.status} response is an object with no properties.", "List its properties."


class Category(NamedTuple):
    weight: int
    kinds: tuple[Kind, ...]
    rule: Callable[[Nose, Operation], Iterator[tuple[str, str]]]

    @property
    def priority(self) -> Priority:
        return "high" if self.weight == 3 else "med" if self.weight == 2 else "low"


_ALL: tuple[Kind, ...] = ("openapi", "graphql", "mcp", "cli")
CATEGORIES = {
    "LAZY": Category(3, _ALL, Nose.lazy),
    "INPUT": Category(3, _ALL, Nose.input),
    "RESPONSE": Category(3, ("openapi", "graphql", "cli"), Nose.response),
    "LOOKALIKE": Category(3, ("mcp",), Nose.lookalike),
    "SECURITY": Category(2, ("openapi",), Nose.security),
    "FRAGMENTED": Category(2, ("openapi", "cli"), Nose.fragmented),
    "METHOD": Category(2, ("openapi", "graphql"), Nose.method),
    "COSTLY": Category(2, ("mcp",), Nose.costly),
    "PATH": Category(1, ("openapi",), Nose.path),
    "BLOATED": Category(1, _ALL, Nose.bloated),
    "TANGLED": Category(1, ("openapi", "graphql", "mcp"), Nose.tangled),
    "HINTS": Category(1, ("mcp",), Nose.hints),
}


def tool_tokens(tool: Operation) -> int:
    """What a model is sent for one tool."""
    definition = {"name": tool.path, "description": tool.description, "input_schema": tool.body and tool.body.schema}
    return tokens(json.dumps(definition, separators=(",", ":"), ensure_ascii=False))


def _shows_data(command: Operation) -> bool:
    verb = command.path.rpartition(" ")[2]
    return command.method == "command" and not command.broken and verb in ("list", "ls", "search", "get", "show")


def _some(names: list[str]) -> str:
    return clip(", ".join(names[:8]), 300) + (f" and {len(names) - 8} more" if len(names) > 8 else "")
