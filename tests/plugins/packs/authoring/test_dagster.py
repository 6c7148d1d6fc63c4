from tests.support.dagster import running_dagster


def test_a_live_graphql_endpoint_whose_writes_make_nothing_new_by_name(user):
    with running_dagster() as url:
        read = user.json("pack", "ingest", "--graphql", f"{url}/graphql")
    assert (read["operationCount"], read["baseUrl"]) == (66 + 41 + 3, f"{url}/graphql")
    error = user.error("pack", "generate", "--from", read["output"], "--deterministic")
    assert (error["code"], len(error["details"]["leftOut"])) == ("no_tasks", 41)
