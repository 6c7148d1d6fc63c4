"""The Dagster pack on a real Dagster."""

import json

import httpx
import pytest

from tests.support.dagster import DEFINITIONS, running_dagster


def test_the_manual_has_the_code_location(request):
    assert "".join(DEFINITIONS.split()) in "".join((request.config.rootpath / "docs/packs.md").read_text().split())


@pytest.mark.timeout(900)
def test_the_pack_passes_and_an_error_that_comes_as_200_does_not(user):
    with running_dagster() as url:
        user.env["DAGSTER_URL"] = url

        def ask(query):
            return httpx.post(f"{url}/graphql", json={"query": query}, trust_env=False, timeout=60)

        user.json("pack", "review", "--pack", "dagster", "--approve")
        qualified = user.json("pack", "qualify", "--pack", "dagster")
        assert qualified["ok"] and len(qualified["cleanup"]) == 4
        left = ask("{ runsOrError { ... on Runs { results { runId } } } assetNodes { partitionKeys } }").json()["data"]
        assert left == {"runsOrError": {"results": []}, "assetNodes": [{"partitionKeys": []}]}

        tasks = ("--task", "add-partition", "--task", "launch-run")
        [attempt] = user.json("pack", "exec-plan", "--pack", "dagster", *tasks)["attempts"]
        place = 'repositorySelector: {repositoryName: "__repository__", repositoryLocationName: "defs.py"}'
        key = f'partitionsDefName: "clients", partitionKey: "acme-{attempt["ns"][0]}"'
        refused = ask(f"mutation {{ addDynamicPartition({place}, {key}) {{ __typename }} }}")
        assert refused.status_code == 200 and "Error" in refused.text and "errors" not in refused.json()
        claimed = {"add-partition": {}, "launch-run": {"gid": "00000000-0000-4000-8000-000000000000"}}
        (user.folder / attempt["results"]).write_text(json.dumps({"results": claimed}))

        done = user.run("pack", "verify-generated", "--pack", "dagster", "--results", attempt["results"], "--json")

    trials = json.loads(done.stdout)["trials"]
    assert (done.returncode, [trial["verdict"] for trial in trials]) == (1, ["failed", "failed"])
    assert "RunNotFoundError" in trials[1]["reason"]
