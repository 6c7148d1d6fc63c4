import copy
import gzip
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evx.core.errors import EvxError
from evx.core.kit.operations import Source
from evx.plugins.audits.quality import assess
from evx.plugins.packs.authoring.draft import Wishes, make_draft
from evx.plugins.packs.authoring.ingest import read_ingest, write_ingest
from evx.surfaces.describe import describe_source
from tests.support.docs_site import pages, serving
from tests.support.mock_apis import MockRest, operation
from tests.support.user import write_files

YAML = """\
openapi: 3.2
info: {title: Café}
servers: [{url: "https://{region}.example.com/v1/", variables: {region: {default: eu}}}]
paths:
  x-note: {get: {}}
  /empty: {}
  /trees/{id}:
    parameters: [{name: id, in: path, description: From the path.}, {name: deep, in: query}]
    get:
      parameters: [{name: deep, in: query, required: true}]
      responses:
        200: {description: A tree., content: {application/json: {schema: {$ref: "#/components/schemas/Tree"}}}}
    query: {}
    additionalOperations: {COPY: {}}
webhooks: {grown: {post: {}}}
components:
  schemas:
    Tree: {properties: {on: {type: string}, children: {items: {$ref: "#/components/schemas/Tree"}}}}
    Unused: {}
"""


def read(location, **options):
    return describe_source(Source(kind="openapi", location=str(location), **options))


def refusal(location, **options):
    with pytest.raises(EvxError) as caught:
        read(location, **options)
    return caught.value


def spec(paths, **more):
    return json.dumps({"openapi": "3.1.0", "paths": paths, **more})


@pytest.mark.parametrize(
    "content",
    [
        YAML.encode(),
        YAML.encode("utf-8-sig"),
        YAML.encode("utf-16"),
        YAML.replace("\n", "\r\n").encode(),
        gzip.compress(YAML.encode()),
    ],
    ids=["plain", "bom", "utf-16", "crlf", "gzip"],
)
def test_openapi_3_however_it_was_saved(tmp_path, content):
    write_files(tmp_path, {"spec": content})
    found = read(tmp_path / "spec")
    assert (found.title, found.base_url) == ("Café", "https://eu.example.com/v1")
    assert [(each.id, each.writes) for each in found.operations] == [
        ("GET /trees/{id}", False),
        ("QUERY /trees/{id}", False),
        ("COPY /trees/{id}", True),
    ]
    assert [(each.name, each.required) for each in found.operations[0].parameters] == [("id", True), ("deep", True)]
    assert found.operations[0].responses[0].status == "200"
    assert list(found.definitions) == ["#/components/schemas/Tree"]
    assert list(found.definitions["#/components/schemas/Tree"]["properties"]) == ["on", "children"]


def test_swagger_takes_its_host_from_where_it_was_fetched():
    form = [{"name": "title", "in": "formData", "type": "string", "required": True}]
    document = {
        "swagger": "2.0",
        "basePath": "/v2",
        "schemes": ["https"],
        "paths": {"/notes": {"post": {"parameters": form}}},
    }
    with serving(pages({"/old": (301, "", {"Location": "/spec"}), "/spec": document})) as server:
        found = read(f"{server.url}/old?token=secret")
    assert (found.base_url, found.source) == (f"{server.url}/v2", f"{server.url}/spec")
    assert found.operations[0].body.media == "application/x-www-form-urlencoded"
    assert found.operations[0].body.schema["required"] == ["title"]


@pytest.mark.parametrize("remote", [False, True])
def test_references_cross_files_in_a_cycle(tmp_path, remote):
    files = {
        "api/root.json": spec(
            {"/a": {"$ref": "paths/a b.yaml"}}, components={"schemas": {"Back": {"$ref": "../shared.json#/B"}}}
        ),
        "api/paths/a b.yaml": json.dumps({"get": operation({"$ref": "../../shared.json#/B"})}),
        "shared.json": json.dumps(
            {"B": {"items": {"$ref": "#/C~1D"}}, "C/D": {"$ref": "api/root.json#/components/schemas/Back"}}
        ),
    }
    write_files(tmp_path, files)
    with serving(pages({f"/{name}".replace(" ", "%20"): text for name, text in files.items()})) as server:
        found = read(f"{server.url if remote else tmp_path}/api/root.json")
    assert [each.id for each in found.operations] == ["GET /a"]
    assert (found.gaps, len(found.definitions)) == ((), 4)


def test_a_remote_description_may_not_read_a_local_file(tmp_path):
    write_files(tmp_path, {"own.json": "{}"})
    with serving(pages({"/s": spec({"/a": {"get": operation({"$ref": (tmp_path / "own.json").as_uri()})}})})) as server:
        assert refusal(f"{server.url}/s").code == "reference_refused"


def test_another_origin_is_asked_only_when_allowed_and_never_gets_the_credential():
    files = {"/b": {"type": "string"}}
    with serving(pages(files)) as other, serving(pages(files)) as server:
        files["/s"] = spec({"/a": {"get": operation({"$ref": f"{other.url}/b"})}})
        assert "--allow-host 127.0.0.1" in read(f"{server.url}/s").gaps[0]
        assert not other.asked
        assert not read(f"{server.url}/s", hosts=("127.0.0.1",), headers={"X-Key": "k"}).gaps
    assert server.asked[-1].headers["x-key"] == "k"
    assert "x-key" not in other.asked[0].headers


def test_a_broken_reference_marks_each_operation_that_leads_to_it(tmp_path):
    paths = {"/a": {"get": operation({"$ref": "#/A"}), "put": operation({"type": "string"})}}
    write_files(tmp_path, {"s.json": spec(paths, A={"items": {"$ref": "#/Gone"}})})
    assert [each.broken for each in read(tmp_path / "s.json").operations] == [("#/Gone",), ()]


def test_yaml_aliases_and_merges_are_followed(tmp_path):
    write_files(tmp_path, {"s.yaml": "openapi: 3.0.0\npaths:\n  /a: &a {get: {}}\n  /b: {<<: *a, put: {}}\n"})
    assert {each.id for each in read(tmp_path / "s.yaml").operations} == {"GET /a", "GET /b", "PUT /b"}


BOMB = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1},' * 9}]\n" for n in range(1, 12))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        pytest.param(*case, id=case[1])
        for case in [
            ("", 'no "openapi"'),
            ('{"name": "a-package"}', 'no "openapi"'),
            ("<!doctype html><p>Docs", "web page"),
            ('{"openapi": "4.0"}', "version is 4.0"),
            ('{"openapi": "3.0",', "not valid JSON"),
            ("a: [1\nb: 2", "line 2"),
            (b"\xff\x01\x02\x03\x04", "decode"),
            ('{"paths": {"/a": {}, "/a": {}}}', "duplicate"),
            (spec({}), "no operation"),
            (spec({"/a": {"$ref": "gone.yaml"}}), "gone.yaml"),
            (spec({"/a": {"$ref": "#/paths/~1a"}}), "leads nowhere"),
            (BOMB, "values"),
            ("a: &a " + "x" * 500_000 + "\nb: [" + "*a," * 1000 + "]", "aliases expand"),
            ("[" * 100_000, "nested deeper"),
            ("- " * 100_000, "nested deeper"),
            ("a: " + "[" * 100_000, "nested deeper"),
        ]
    ],
)
def test_what_is_no_description_is_refused_with_the_cause(tmp_path, content, cause):
    write_files(tmp_path, {"spec": content})
    assert cause in refusal(tmp_path / "spec").message


def test_a_url_that_fails_is_an_error_and_writes_nothing(user):
    with serving(pages({})) as server:
        error = user.error("pack", "ingest", "--openapi", f"{server.url}/openapi.json?key=secret")
    assert (error["code"], error["message"]) == (
        "spec_unreachable",
        f"{server.url}/openapi.json cannot be fetched: the server answered 404.",
    )
    assert user.error("smells", "--openapi", f"{server.url}/openapi.json")["code"] == "spec_unreachable"
    assert not (user.folder / "results").exists()


def test_yaml_keys_that_are_not_text_survive_ingest(tmp_path):
    write_files(tmp_path, {"s.yaml": YAML.replace("on: {type: string}", "true: {example: {null: .inf, 1: 2}}")})
    write_ingest(read(tmp_path / "s.yaml"), tmp_path / "in.json")
    assert "true" in read_ingest(tmp_path / "in.json").definitions["#/components/schemas/Tree"]["properties"]


def test_the_output_never_replaces_the_input(user):
    write_files(user.folder, {"s.yaml": YAML})
    assert user.error("pack", "ingest", "--openapi", "s.yaml", "--out", "./s.yaml")["code"] == "output_exists"
    assert (user.folder / "s.yaml").read_text() == YAML


def places(node):
    for key, child in node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ():
        yield (key,)
        yield from ((key, *rest) for rest in places(child))


SAMPLE = json.loads(json.dumps(MockRest(envelope="data").spec))
ODD = st.sampled_from(
    [None, True, 7, "", "{x}", [], [None], {}, {"$ref": "#"}, {"$ref": "#/paths"}, {"allOf": [{"$ref": "#"}]}]
)


@given(st.lists(st.tuples(st.sampled_from(list(places(SAMPLE))), ODD), min_size=1, max_size=12))
def test_a_damaged_description_gives_a_result_or_a_clear_error(tmp_path_factory, changes):
    document, folder = copy.deepcopy(SAMPLE), tmp_path_factory.getbasetemp()
    for (*above, last), value in sorted(changes, key=lambda change: -len(change[0])):
        node = document
        for key in above:
            node = node[key]
        node[last] = value
    (folder / "damaged.json").write_text(json.dumps(document))
    try:
        found = read(folder / "damaged.json")
    except EvxError as error:
        assert error.code in ("spec_invalid", "spec_empty")
        return
    assert 0 <= assess(found).score <= 100
    write_ingest(found, folder / "ingest.json")
    assert read_ingest(folder / "ingest.json") == found
    assert len(make_draft(found, Wishes(), Path("pack")).pack.tasks) <= 12
