import json
from pathlib import Path

import graphql
import pytest

from evx.core.kit.operations import Source
from evx.core.kit.templates import HOLE
from evx.plugins.packs.authoring.draft import Wishes, make_draft
from evx.plugins.packs.loading import read_pack
from evx.surfaces.describe import describe_source
from tests.support.docs_site import serving
from tests.support.mock_apis import FORM, ID, TEXT, MockGraph, MockRest, obj, operation
from tests.support.user import write_files

GENERATE = ("pack", "generate", "--from", "in.json", "--deterministic", "--product", "Mock", "--out", "pack.yaml")
EVERYTHING = ("--limit", 99, "--l2-limit", 99, "--l3-limit", 99, "--l4-limit", 99)
STYLES = {
    "json": MockRest,
    "envelope and put": lambda: MockRest(envelope="data", update="put"),
    "form and suffix": lambda: MockRest(media=FORM, suffix=".json", update="post"),
    "no lists": lambda: MockRest(lists=False),
    "graphql": MockGraph,
}


def generate(user, server, mock, *more):
    described = (
        ("--graphql", server.url) if isinstance(mock, MockGraph) else ("--openapi", f"{server.url}/openapi.json")
    )
    user.json("pack", "ingest", *described, "--out", "in.json")
    user.env["MOCK_TOKEN"] = "mock-key"
    return user.json(*GENERATE, *more)


@pytest.mark.parametrize("style", STYLES)
def test_every_task_of_each_style_qualifies_on_a_mock_and_cleans_up(user, style):
    with serving(mock := STYLES[style]()) as server:
        made = generate(user, server, mock, *EVERYTHING)
        found = user.json("pack", "qualify", "--pack", "pack.yaml", "--skip-review")
    assert {task["difficulty"] for task in made["tasks"]} == {"L1", "L2", "L3", "L4"}
    assert len(found["tasks"]) == made["taskCount"] >= 9
    assert (mock.things, {each["status"] for each in found["cleanup"]}) == ({}, {"deleted"})


def test_oracles_fail_on_a_product_that_drops_a_change_or_a_link(user):
    class Careless(MockRest):
        def __call__(self, asked):
            reply = super().__call__(asked._replace(body=b"") if asked.method == "PATCH" else asked)
            for thing in list(self.things.values()):
                thing.update({"company_id": "other"} if "company_id" in thing else {})
            return reply

    with serving(mock := Careless()) as server:
        generate(user, server, mock, *EVERYTHING)
        found = json.loads(user.run("pack", "qualify", "--pack", "pack.yaml", "--skip-review", "--json").stdout)
    for task, each in zip(read_pack(user.folder / "pack.yaml").tasks, found["tasks"], strict=True):
        affected = any(step.method == "PATCH" or step.path == "/contacts" for step in (*task.setup, *task.reference))
        assert each["status"] == ("unqualified" if affected else "qualified"), each


def test_the_same_input_gives_the_same_twelve_tasks_and_edits_are_kept(user):
    write_files(user.folder, {"spec.json": json.dumps(MockRest(envelope="data").spec)})
    summary = user.json("pack", "ingest", "--openapi", "spec.json", "--out", "in.json")
    assert (summary["operationCount"], summary["requestEnvelope"], summary["responseEnvelope"]) == (20, "data", "data")
    assert summary["auth"] == {"type": "api-key", "header": "X-Api-Key"}
    note = next(each for each in summary["resources"] if each["name"] == "note")
    assert (note["identityField"], note["dependsOn"], note["readParam"], note["canDelete"]) == (
        "title",
        ["folder"],
        "id",
        True,
    )
    made, first = user.json(*GENERATE), (user.folder / "pack.yaml").read_text()
    assert (made["taskCount"], made["variables"]) == (12, ["MOCK_API_KEY", "MOCK_URL"])
    write_files(user.folder, {"pack.yaml": first + "# Mine\n"})
    user.json(*GENERATE)
    assert (user.folder / "pack.yaml").read_text() == first
    assert [path.read_text() for path in user.folder.glob("*.bak")] == [first + "# Mine\n"]
    assert user.json(*GENERATE, "--limit", 1, "--l4-limit", 0, "--base-url", "https://a.invalid/v2/")["taskCount"] == 4
    assert read_pack(user.folder / "pack.yaml").base_url == "https://a.invalid/v2"


NAMINGS = """
type tags { id: Int!, name: String! }
input tags_input { name: String }
input tags_key { id: Int! }
interface Node { id: ID! }
union Owner = tags
type Post implements Node { id: ID!, title: String!, owner: Owner }
type PostEdge { node: Post }
type PostPayload { postEdge: PostEdge }
input PostData { title: String }
input PostWhere { id: ID }
type Query { tags_by_pk(id: Int!): tags, node(id: ID!): Node }
type Mutation {
  insert_tags_one(object: tags_input!): tags
  update_tags(_set: tags_input): Int
  update_tags_by_pk(_set: tags_input, pk_columns: tags_key!): tags
  delete_tags_by_pk(id: Int!): tags
  createPost(ownerId: ID!, data: PostData!): PostPayload
  updatePost(where: PostWhere!, data: PostData!): Post
  deletePost(where: PostWhere!): Boolean
}
"""


def test_other_graphql_conventions_give_valid_queries(tmp_path):
    write_files(tmp_path, {"s.graphql": NAMINGS})
    interface = describe_source(Source(kind="graphql", location=str(tmp_path / "s.graphql")))
    tasks = make_draft(interface, Wishes(), Path("p")).pack.tasks
    assert {"gen-gql-l4-tag-lifecycle", "gen-gql-l4-post-lifecycle"} < {task.id for task in tasks}
    for task in tasks:
        steps = [step.query for step in (*task.setup, *task.reference, *task.cleanup)]
        assert "delete" in steps[-1]
        for query in (*steps, *(oracle.read_query_template for oracle in task.oracles)):
            assert not graphql.validate(graphql.build_schema(NAMINGS), graphql.parse(HOLE.sub("1", query)))


def draft(tmp_path, paths, wishes=None, **more):
    write_files(
        tmp_path,
        {"s.json": json.dumps({"openapi": "3.1.0", "info": {"title": "Acme REST API v2"}, "paths": paths, **more})},
    )
    return make_draft(
        describe_source(Source(kind="openapi", location=str(tmp_path / "s.json"))), wishes or Wishes(), Path("p")
    )


def resource(path, body, deletes=True, **more):
    whole = obj(id=ID, **body["properties"])
    item = {"get": operation(whole)} | ({"delete": operation()} if deletes else {})
    return {path: {"post": operation(whole, body, **more)}, f"{path}/{{id}}": item}


def test_what_cannot_be_verified_is_left_out_with_the_reason(tmp_path):
    named = obj(["name"], name=TEXT)
    paths = {
        **resource("/notes", named),
        "/events": {"post": operation(body=named)},
        **resource("/scores", obj(["points"], points={"type": "integer"})),
        **resource("/payments", named),
        **resource("/servers", obj(["name"], name=TEXT, size=TEXT)),
        **resource("/logins", obj(["name", "password"], name=TEXT, password=TEXT)),
        **resource("/uploads", named, media="multipart/form-data"),
        **resource("/old", named, deprecated=True),
        **resource("/accounts", named, deletes=False),
    }
    made = draft(tmp_path, paths)
    assert {task.id for task in made.pack.tasks} == {"gen-l1-note", "gen-l3-request", "gen-l1-note-delete"}
    causes = {"events": "no GET", "scores": "no free text", "payments": "cost money", "servers": "cost money"}
    causes |= {"logins": "password", "uploads": "no JSON or form", "old": "deprecated", "accounts": "cannot be deleted"}
    assert all(cause in made.left_out[f"POST /{name}"] for name, cause in causes.items())


def test_a_parent_that_cannot_be_made_becomes_a_variable(tmp_path):
    version = {"required": True, "schema": {"enum": ["2"]}}
    parameters = [{"name": "Version", "in": "header", **version}, {"name": "v", "in": "query", **version}]
    paths = resource("/spaces/{id}/notes", obj(name=TEXT), parameters=parameters)
    pack = draft(tmp_path, paths, Wishes(base_url="https://a.invalid"), servers=[{"url": "/api"}]).pack
    assert (pack.name, pack.base_url, pack.headers) == ("Acme", "https://a.invalid/api", {"Version": "2"})
    assert [item.env for item in pack.sandbox_scope] == ["ACME_SANDBOX_SPACE_ID"]
    assert pack.tasks[0].reference[0].path == "/spaces/${ACME_SANDBOX_SPACE_ID}/notes?v=2"


def test_json_api_envelopes_and_a_path_that_ends_in_create(tmp_path):
    def document(**more):
        data = obj(["type", *more], id=ID, type={"enum": ["thing"]}, attributes=obj(name=TEXT), **more)
        return obj(["data"], data=data, meta=obj())

    link = obj(["app"], app=obj(["data"], data=obj(["id"], id=TEXT)))
    paths = {}
    for path, body in {"/apps/create": document(), "/groups": document(relationships=link)}.items():
        paths[path] = {"post": operation(document(), body)}
        paths[path.removesuffix("/create") + "/{id}"] = {"get": operation(document()), "delete": operation()}
    pack = draft(tmp_path, paths).pack
    task = next(task for task in pack.tasks if task.id == "gen-l1-group")
    assert (task.setup[0].path, task.setup[0].capture) == ("/apps/create", {"app_id": "id"})
    assert task.reference[0].json["data"]["relationships"] == {"app": {"data": {"id": "{app_id}"}}}
    assert (pack.response_envelope, task.oracles[0].assert_field) == ("data", "attributes.name")


def test_a_body_with_endless_forms_is_given_up(tmp_path):
    again = {"$ref": "#/Rule"}
    rule = {"oneOf": [obj([f"case{n}"], **{f"case{n}": again}) for n in range(200)]}
    made = draft(tmp_path, resource("/filters", obj(["name", "when"], name=TEXT, when=again)), Rule=rule)
    assert made.left_out["POST /filters"] == "its body is too intricate"


def test_a_description_that_says_little(tmp_path):
    tenant = {"parameters": [{"name": "Tenant-Id", "in": "header", "required": True}]}
    paths = {
        "/notes": {"post": operation(body=obj(title=TEXT)), **tenant},
        "/notes/{noteId}": {"get": operation(), **tenant},
    }
    pack = draft(tmp_path, paths).pack
    [oracle] = pack.tasks[0].oracles
    assert (oracle.read_path_template, oracle.assert_field) == ("/notes/{gid}", "title")
    assert pack.headers == {"Tenant-Id": "${ACME_TENANT_ID}"}
    assert "leaves some behind: note" in pack.notice


def test_an_id_that_no_placeholder_can_spell_is_still_cleaned_up(tmp_path):
    whole = obj(name=TEXT, **{"$id": TEXT})
    paths = {
        "/notes": {"post": operation(whole, obj(name=TEXT)), "get": operation({"type": "array", "items": whole})},
        "/notes/{id}": {"get": operation(whole), "delete": operation()},
    }
    assert [step.path for step in draft(tmp_path, paths).pack.tasks[0].cleanup] == ["/notes/{gid}"]


def test_a_description_cannot_put_a_variable_into_a_request(tmp_path):
    body = obj(["name", "kind"], name=TEXT, kind={"type": "string", "example": "${HOME}", "default": "${HOME}"})
    paths = resource("/notes", body) | resource("/${HOME}/tags", obj(name=TEXT))
    pack = draft(tmp_path, paths, servers=[{"url": "https://a.invalid/${HOME}"}]).pack
    assert pack.tasks
    assert "${HOME}" not in repr(pack)


def test_an_api_with_nothing_to_read_back_and_a_file_that_is_no_ingest(user):
    write_files(user.folder, {"s.graphql": "type Query { a: Int }\ntype Mutation { launch: Int }", "in.json": "{}"})
    assert user.error(*GENERATE)["code"] == "ingest_invalid"
    user.json("pack", "ingest", "--graphql", "s.graphql", "--out", "in.json")
    error = user.error(*GENERATE)
    assert (error["code"], error["details"]["leftOut"][0]["operation"]) == ("no_tasks", "mutation launch")
    assert not (user.folder / "pack.yaml").exists()
