import copy
import json
import re
from pathlib import Path

import jsonschema
import pytest
import ruamel.yaml

from evx.core import EvxError, registry
from evx.core.kit.pack import to_data
from evx.plugins.packs.api import TargetPackSchema, check_approval, tasks_for_surface
from evx.plugins.packs.approval import approve
from evx.plugins.packs.loading import open_pack
from tests.support.shop import CREATE

READ = {"readPathTemplate": "/items", "assertField": "name"}


def with_task(**task):
    return {"name": "shop", "base_url": "http://127.0.0.1:1", "tasks": [{"id": "a", **task}]}


@pytest.mark.parametrize(
    ("data", "said"),
    [
        ({"name": "a", "baseurl": "x"}, 'baseurl is not a known key. Did you mean "base_url"?'),
        (
            with_task(oracles=[READ | {"expectd": 1}]),
            'tasks[0].oracles[0].expectd is not a known key. Did you mean "expected"?',
        ),
        (with_task(oracles=[READ]), "tasks[0].oracles[0] has nothing to compare"),
        (with_task(oracles=[READ | {"where": {}}]), "tasks[0].oracles[0].where is empty"),
        (with_task(oracles=[READ | {"expected": [1]}]), "never matches"),
        (with_task(oracles=[{"assertField": "a", "expected": 1}]), "needs exactly one of readPathTemplate"),
        (
            with_task(oracles=[{"readPathTemplate": "/{gid}", "assertField": "id", "expected": "{gid}"}]),
            "may not choose",
        ),
        (
            with_task(oracles=[READ | {"readPathTemplate": "https://{host}/a", "expected": 1}]),
            "placeholder in its host",
        ),
        (with_task(oracles=[{"sqlQuery": "SELECT 1", "count": 1}]), "the pack has no sql_conn"),
        (with_task(cleanup=[{"method": "DELETE", "path": "/items"}]), "tasks[0].cleanup[0] names nothing of the run"),
        (with_task(setup=[{"path": "/items/{parent}"}]), "tasks[0].setup[0] uses {parent}"),
        (with_task(allowed_surfaces=["clii"]), 'Did you mean "cli"?'),
        ({"name": "a", "tasks": [{"id": "a"}, {"id": "a"}]}, "as is that of another task"),
        ({"name": "a", "auth": {"type": "bearer"}}, "auth.env is missing"),
        ({"name": "a", "auth": {"env": "sk-live-123"}}, "auth.env must be the name of an environment variable"),
        ({"name": "a", "surfaces": {"mcp": {"server": "npx -y thing"}}}, "surfaces.mcp.server must be one program"),
        (
            {"name": "a", "surfaces": {"mcp": {"server": "a", "args": ["x\ny"]}}},
            "surfaces.mcp.args[0] must be one line",
        ),
        ([], "the top level must be a mapping"),
    ],
)
def test_a_bad_pack_is_refused_with_the_place(data, said):
    with pytest.raises(EvxError, match=re.escape(said)):
        TargetPackSchema.parse(data)


def test_what_ax_eval_leaves_loose_still_loads(tmp_path):
    (path := tmp_path / "pack.yml").write_bytes(
        b"\xef\xbb\xbfname: acme-generated\r\nversion: 2\r\nbase_url: https://acme.test\r\n"
        b"headers: {API-Version: 7}\r\n"
        b"tasks:\r\n- id: a\r\n  difficulty: l2\r\n  allowed_surfaces: [API, docs]\r\n  oracles:\r\n"
        b"  - {type: roundtrip, readPathTemplate: '/a/{gid}', assertField: due, "
        b"expected: 2026-06-30, responseEnvelope: x}\r\n"
        b"- {id: b, oracles: [{type: exists, path: a.b}]}\r\n- {id: c, na: true}\r\n"
        b"- {id: d, oracles: [{type: na}]}\r\n"
    )

    pack = open_pack(path).pack

    assert (pack.product, pack.version, pack.headers) == ("acme", "2", {"API-Version": "7"})
    assert (pack.tasks[0].difficulty, pack.tasks[0].oracles[0].expected) == ("L2", "2026-06-30")
    assert [task.id for task in tasks_for_surface(pack, "api")] == ["a", "b"]
    assert tasks_for_surface(pack, "cli") == ()


@pytest.mark.parametrize("name", ["dagster", "exa", "gitea", "linear", "notion", "stripe"])
def test_each_bundled_pack_fits_the_schema_and_can_be_qualified(name):
    pack = open_pack(name).pack

    jsonschema.validate(to_data(pack), TargetPackSchema.json_schema())
    assert TargetPackSchema.parse(to_data(pack)) == pack
    assert all(task.reference and task.oracles for task in pack.tasks)
    assert ("not yet run live" in pack.notice) == (name not in ("dagster", "gitea"))


def test_the_example_in_the_manual_loads(request):
    page = (request.config.rootpath / "docs/packs-format.md").read_text()

    example = ruamel.yaml.YAML(typ="safe").load(re.search("(?s)```yaml\n(.*?)```", page)[1])

    assert TargetPackSchema.parse(example).tasks[0].id == "close-ticket"


def leaves(data, place=()):
    if isinstance(data, dict | list):
        for key, item in data.items() if isinstance(data, dict) else enumerate(data):
            yield from leaves(item, (*place, key))
    else:
        yield place


def test_any_edit_reopens_review(tmp_path):
    data, path = to_data(open_pack(registry.get("target", "gitea")).pack), tmp_path / "pack.json"
    data["tasks"] = data["tasks"][4:6]
    path.write_text(json.dumps(data))
    approve(open_pack(path), "me")
    statuses = set()

    for *above, key in leaves(data):
        parent = edited = copy.deepcopy(data)
        for step in above:
            parent = parent[step]
        parent[key] = parent[key] + "x" if isinstance(parent[key], str) else type(parent[key])(not parent[key])
        path.write_text(json.dumps(edited))
        try:
            statuses.add(check_approval(path).status)
        except EvxError as error:
            statuses.add(error.code)

    assert statuses == {"changed", "pack_invalid"}
    path.write_text(json.dumps(data, indent=4, sort_keys=True))
    assert check_approval(path).ok


def test_the_gate_refuses_until_approval_and_shows_what_changed(desk):
    (desk.user.folder / "server.py").write_text("print(1)")
    desk.save(surfaces={"mcp": {"server": "python3", "args": ["server.py"]}}, tasks=[CREATE, CREATE | {"id": "other"}])
    Path(desk.user.folder, "shop.approval.json").write_text(
        '{"content_hash": "3bf23f21fb502935", "approved_by": "kim"}'
    )
    assert "only an ax-eval approval, by kim" in desk.refused("exec-plan")["message"]

    assert desk.run("review", "--approve", "--by", "me")[1]["approvedBy"] == "me"
    assert desk.run("exec-plan", "--task", "other")[0] == 0

    (desk.user.folder / "server.py").write_text("print(2)")
    assert {desk.refused(*command)["code"] for command in (["exec-plan"], ["qualify"], ["run", "-o", "out"])} == {
        "pack_changed"
    }
    desk.save(surfaces={"mcp": {"server": "node", "args": ["server.py"]}})
    shown = desk.user.run("pack", "review", "--pack", desk.path).stdout
    assert re.search(r"- +server: python3\n\+ +server: node", shown) and "has changed since me approved it" in shown
    assert desk.shop.seen == []


def test_init_and_check_env_name_variables_and_show_no_value(desk):
    scope = [{"name": "page", "env": "SHOP_PAGE", "url_pattern": "p/([0-9]+)", "instructions": "Paste\nits link."}]
    desk.save(
        sandbox_scope=scope, surfaces={"cli": {"bin": "shop", "auth": {"kind": "token", "token_env": "SHOP_CLI"}}}
    )

    stub = desk.user.run("pack", "init", "--pack", desk.path).stdout
    assert [line for line in stub.splitlines() if line.endswith("=")] == ["# SHOP_TOKEN=", "SHOP_PAGE=", "SHOP_CLI="]
    status, said = desk.run("check-env")
    assert (status, said["missing"]) == (1, ["SHOP_PAGE"])
    assert desk.refused("exec-plan", "--skip-review")["code"] == "variable_missing"

    (desk.user.folder / ".env").write_text(
        stub.replace("SHOP_PAGE=", "SHOP_PAGE=https://shop.test/p/42?x") + "SHOP_TOKEN=old\n"
    )
    status, said = desk.run("check-env")
    assert (status, said["blocked"]) == (0, {"cli": "missing-credential"}) and desk.user.env["SHOP_TOKEN"] not in str(
        said
    )
    desk.plan()
    assert "page = 42 " in (desk.results / "prompt-medium.txt").read_text()


def test_a_script_outside_the_packs_folder_is_part_of_its_approval(tmp_path):
    (path := tmp_path / "packs/pack.json").parent.mkdir()
    (tmp_path / "tool.js").write_text("1")
    surfaces = {"mcp": {"server": "node", "args": ["../tool.js"]}}
    path.write_text(json.dumps({"name": "a", "base_url": "https://a.example", "surfaces": surfaces, "tasks": [CREATE]}))
    approve(open_pack(path), "me")

    (tmp_path / "tool.js").write_text("2")

    assert check_approval(path).status == "changed"
