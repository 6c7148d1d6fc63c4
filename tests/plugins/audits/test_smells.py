import json

import pytest

from evx.core.kit.operations import Source
from evx.plugins.audits.quality import assess
from evx.surfaces.describe import describe_source
from tests.support.user import write_files

NOTE = {"type": "object", "properties": {"title": {"type": "string", "description": "Shown in lists."}}}
CLEAN = {
    "summary": "Show one note with its tags",
    "description": "Returns the note, or 404 once it has been deleted.",
    "security": [{"token": []}],
    "responses": {
        "200": {"description": "The note.", "content": {"application/json": {"schema": NOTE}}},
        "404": {"description": "There is no such note."},
    },
}
SCHEMES = {
    "token": {"type": "http", "scheme": "bearer", "description": "From the settings page."},
    "bare": {"type": "http"},
}


def spec(changes, method="get", path="/notes/{id}"):
    operation = {key: value for key, value in (CLEAN | changes).items() if value is not None}
    return {"openapi": "3.0.3", "paths": {path: {method: operation}}, "components": {"securitySchemes": SCHEMES}}


def success(**changes):
    return {"responses": CLEAN["responses"] | {"200": CLEAN["responses"]["200"] | changes}}


def content(schema):
    return {"content": {"application/json": {"schema": schema}}}


def quality(tmp_path, kind, document):
    write_files(tmp_path, {"description": document if isinstance(document, str) else json.dumps(document)})
    return assess(describe_source(Source(kind=kind, location=str(tmp_path / "description"))))


@pytest.mark.parametrize(
    ("category", "document"),
    [
        (None, spec({})),
        (None, spec({"security": []})),
        (None, spec({"parameters": [{"name": "X-Trace", "in": "header"}], "operationId": "getSettings"})),
        ("LAZY", spec({"summary": "One note"})),
        ("LAZY", spec({"summary": "Get a single note"})),
        ("LAZY", spec({"description": None})),
        ("INPUT", spec({"parameters": [{"name": "q", "in": "query"}]})),
        ("INPUT", spec({"requestBody": content({"allOf": [NOTE, {"properties": {"tag": {}}}]})}, "put")),
        ("RESPONSE", spec({"responses": None})),
        ("RESPONSE", spec({"responses": {"200": CLEAN["responses"]["200"]}})),
        ("RESPONSE", spec(success(description="OK"))),
        ("RESPONSE", spec(success(**content({"properties": {"data": {"type": "object"}}})))),
        ("SECURITY", spec({"security": None})),
        ("SECURITY", spec({"security": [{"bare": []}]})),
        ("FRAGMENTED", spec(success(**content({"$ref": "#/components/schemas/Gone"})))),
        ("METHOD", spec({"requestBody": content(NOTE)})),
        ("METHOD", spec({"operationId": "deleteNote"})),
        ("METHOD", spec({"operationId": "updateNote"}, "post")),
        ("PATH", spec({}, path="/getNote/{id}")),
        ("BLOATED", spec({"description": "word " * 400})),
        ("TANGLED", spec({"description": "Needs an API key. It is rate limited. " + "word " * 40})),
    ],
)
def test_each_openapi_rule_alone(tmp_path, category, document):
    found = quality(tmp_path, "openapi", document)
    assert [each.rule for each in found.findings] == [category] * bool(category)
    assert (found.score == 100) == (category is None)


def test_graphql(tmp_path):
    sdl = """
        scalar JSON
        input Change { "The new title." title: String, tag: String }
        type Query { "Finds the note that has this id." note("Its id." id: ID!): String, deleteAll: JSON }
        type Mutation { "Changes a note, and keeps its history." change(input: Change!): Boolean! }
    """
    found = quality(tmp_path, "graphql", sdl)
    assert [[smell["category"] for smell in each.smells] for each in found.endpoints] == [
        [],
        ["LAZY", "RESPONSE", "METHOD"],
        ["INPUT", "RESPONSE"],
    ]
    assert found.endpoints[2].smells[0]["evidence"] == "Not described: tag."


def test_an_mcp_tool_list(tmp_path):
    def tool(name, description, **more):
        return {
            "name": name,
            "description": description,
            "inputSchema": NOTE,
            "annotations": {"readOnlyHint": True},
            **more,
        }

    huge = {"properties": {f"field{n}": {"description": "Some words. " * 20} for n in range(200)}}
    tools = [
        tool("get_note", "Shows the one note that has this title."),
        tool("fetchNote", "Gives back a note's body, in Markdown."),
        tool("archive", "Takes a note out of every list, and keeps it."),
        tool("hide", "Takes a note out of every list and keeps it"),
        tool("count", ""),
        tool("configure", "Changes how the notebook is laid out.", inputSchema=huge),
        tool("publish", "Makes a note visible to the whole world.", annotations={}),
        tool("list_tags", "Names each tag, with how often it is used."),
    ]
    found = quality(tmp_path, "mcp", {"result": {"tools": tools}})
    categories = [" ".join(smell["category"] for smell in each.smells) for each in found.endpoints]
    assert categories == [*["LOOKALIKE"] * 4, "LAZY", "COSTLY", "HINTS", ""]
    assert found.findings[0].place == "the tool list"
    assert found.tokens == sum(each.tokens for each in found.endpoints) > 10_000


def test_the_command_keeps_ax_evals_keys_and_foreign_text_stays_text(user):
    document = spec({"summary": "<b>\x1b[2J"}) | {"info": {"title": "<script>alert(1)</script>"}}
    write_files(user.folder, {"spec.json": json.dumps(document)})
    done = user.run("smells", "--openapi", "spec.json", "--offline", "--out", "out/s.json", "--html", "out/s.html")
    found = json.loads(done.stdout)
    assert found == json.loads((user.folder / "out/s.json").read_text())
    assert (found["source"], found["endpointsAnalyzed"], found["totalSmells"], found["score"]) == (
        "spec.json",
        1,
        1,
        83,
    )
    assert found["byCategory"]["LAZY"] == 1
    assert found["endpoints"][0]["smells"][0].keys() == {"category", "evidence", "suggestion"}
    assert found["findings"][0]["operation"] == "GET /notes/{id}"
    assert "\x1b" not in done.stderr
    assert "<script>" not in (page := (user.folder / "out/s.html").read_text())
    assert "&lt;b&gt;" in page
