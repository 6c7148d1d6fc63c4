import json
import sys

import graphql
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evx.core.errors import EvxError
from evx.core.kit.operations import Source
from evx.surfaces.describe import describe_source
from evx.surfaces.describe.helptext import parse_help
from tests.support.docs_site import pages, serving
from tests.support.mock_apis import SDL, MockGraph
from tests.support.user import BIN, write_files


def test_graphql_is_the_same_from_an_endpoint_introspection_or_sdl(tmp_path):
    introspection = graphql.introspection_from_schema(graphql.build_schema(SDL))
    files = {
        "a.graphql": SDL.encode("utf-8-sig"),
        "b.json": json.dumps(introspection),
        "c.json": json.dumps({"data": introspection}),
    }
    write_files(tmp_path, files)
    with serving(MockGraph()) as server:
        live = describe_source(Source(kind="graphql", location=f"{server.url}/graphql"))
    assert (len(live.operations), live.base_url) == (10, f"{server.url}/graphql")
    for name in files:
        assert describe_source(Source(kind="graphql", location=str(tmp_path / name))).operations == live.operations


def test_a_subgraph_keeps_the_fields_of_a_type_that_it_only_extends(tmp_path):
    write_files(tmp_path, {"s.graphql": 'extend type Query { me: User }\ntype User @key(fields: "id") { id: ID! }'})
    assert describe_source(Source(kind="graphql", location=str(tmp_path / "s.graphql"))).operations[0].id == "query me"


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ({"errors": [{"message": "Introspection is off."}]}, "Introspection is off"),
        ({"data": {"__schema": {"types": 3}}}, "no GraphQL schema"),
        ("type Query { a: Missing }", "Missing"),
        ("type Query {\n a: ", "line 2"),
        ("type Query { a: " + "[" * 5000, "nested"),
    ],
    ids=range(5),
)
def test_what_is_no_graphql_schema_is_refused(reply, cause):
    with serving(pages({"/": reply})) as server, pytest.raises(EvxError, match=cause):
        describe_source(Source(kind="graphql", location=server.url))


ARGPARSE = """\
import argparse
parser = argparse.ArgumentParser(prog="notes", description="Keeps notes.")
commands = parser.add_subparsers()
add = commands.add_parser("add", help="Write a note")
add.add_argument("title", help="Its title")
add.add_argument("-t", "--tag", metavar="A_RATHER_LONG_NAME", help="A tag")
commands.add_parser("list", help="Show the notes").add_argument("--all", action="store_true")
parser.parse_args()
raise SystemExit("A command really ran.")
"""
TYPER = """\
import typer
app = typer.Typer(add_completion=False)
@app.command(help="Write a note")
def add(title: str = typer.Argument(help="Its title"), tag: str = typer.Option(None, "--tag", "-t", help="A tag")): ...
@app.command("list", help="Show the notes")
def show(all: bool = typer.Option(False, "--all")): ...
app()
"""


@pytest.mark.parametrize("script", [ARGPARSE, TYPER], ids=["argparse", "typer"])
def test_the_help_of_real_libraries(tmp_path, script):
    write_files(tmp_path, {"notes.py": script})
    found = describe_source(Source(kind="cli", argv=(sys.executable, str(tmp_path / "notes.py"))))
    assert [(each.id, each.summary) for each in found.operations] == [
        ("group notes", ""),
        ("command notes add", "Write a note"),
        ("command notes list", "Show the notes"),
    ]
    _, add, show = (
        {each.name.lower(): each.description for each in command.parameters} for command in found.operations
    )
    assert (add.keys(), add["--tag"], show, found.gaps) == ({"title", "--tag"}, "A tag", {"--all": ""}, ())


def test_the_help_of_clap():
    found = {each.path: each for each in describe_source(Source(kind="cli", argv=(str(BIN / "ruff"),))).operations}
    assert "ruff analyze graph" in found
    assert next(each for each in found["ruff check"].parameters if each.name == "--fix").description.startswith(
        "Apply fixes"
    )


def test_the_longest_command_may_have_one_space_after_it():
    said = "Available Commands:\n  get         Show one\n  list        Show all\n  completions print it\n"
    assert parse_help(said).commands == {"get": "Show one", "list": "Show all", "completions": "print it"}


def test_a_program_that_always_prints_the_same_help_is_not_walked_for_ever(tmp_path):
    write_files(tmp_path, {"same.sh": "printf 'Commands:\\n  go  Go on\\n'"})
    found = describe_source(Source(kind="cli", argv=("sh", str(tmp_path / "same.sh"))))
    assert found.gaps == ("`same go --help` printed the help of its parent.",)


@given(
    st.lists(
        st.sampled_from(
            ["Commands:", "Options:", "Usage: a", "\n", "  ", "\t", "-x", "--all", "go", "{a,b}", "│", "╭", ";", "é"]
        )
    )
)
def test_any_help_gives_only_plain_words_to_run(pieces):
    assert all(word[0].isalpha() and not set(word) & set(" ;\n") for word in parse_help("".join(pieces)).commands)


def test_a_server_that_does_not_start_is_named(user):
    write_files(user.folder, {"server.py": "import os; raise SystemExit('No use for ' + os.environ['SETTING'])"})
    user.env["SETTING"] = "a-value-to-keep"
    message = user.error("pack", "ingest", "--mcp", "python server.py", "--env", "SETTING")["message"]
    assert "python server.py did not list its tools: No use for" in message
    assert "a-value-to-keep" not in message


def test_a_description_may_come_on_standard_input(user):
    (user.folder / "schema").write_text("type Query { note(id: ID!): String, notes: [String] }")
    with (user.folder / "schema").open() as piped:
        assert user.json("pack", "ingest", "--graphql", "-", stdin=piped)["operationCount"] == 2
