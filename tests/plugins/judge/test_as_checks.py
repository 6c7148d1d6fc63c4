"""Decision evals as the checks of experiments and packs, and a run as a dataset."""

import json

from tests.plugins.packs.test_run import run, script
from tests.support.shop import CREATE, Desk, Shop
from tests.support.study import verdicts
from tests.support.system_one import SystemOne

EVAL = "state: {reply: $.output, want: $.expected}\nquestions: {same: {type: noul, instructions: Is reply want}}\n"


def test_an_experiment_is_judged_by_evals_and_its_run_is_a_dataset(study):
    study.agent("cat hint.txt; echo ' ' $SHOP_KEY")
    study.write({"same.yaml": EVAL})
    study.user.env["SHOP_KEY"] = "opaque-value-1234"
    study.manifest["agent"]["env"] = ["SHOP_KEY"]

    with SystemOne(lambda id, question, state: state["reply"].startswith("42")) as server:
        judge = {"backend": server.url, "evals": ["same.yaml"], "sample": {"expected": "42"}}
        result = study.run(verifier={"judge": judge})
        again = study.user.run("judge", "run", "out", "--evals", "coherence", "--backend", "mock", "--out", "rows")

    assert (verdicts(result, "baseline"), verdicts(result, "candidate")) == ({"failed"}, {"passed"})
    assert len(server.seen) == 4 and "opaque" not in str(server.seen)
    rows = [json.loads(line) for line in (study.user.folder / "rows").read_text().splitlines()]
    assert again.returncode == 0 and {row["id"] for row in rows} == {trial["id"] for trial in result["trials"]}


def test_a_wrong_eval_is_refused_before_any_trial(study):
    error = study.refused(verifier={"judge": {"backend": "mock", "evals": ["groundd"]}})

    assert 'verifier.judge is wrong. No eval is named "groundd". Did you mean "grounded"?' in error["message"]


def test_a_pack_task_needs_its_evals_to_pass_too(user):
    with Shop() as shop:
        desk = Desk(user, shop)
        judge = {"backend": "mock?bias.q=0.9", "evals": ["bias"]}
        desk.save(tasks=[CREATE | {"judge": judge}, CREATE | {"id": "fair", "judge": judge | {"backend": "mock?q=0"}}])
        status, result = run(user, desk.path, *script(desk))

    assert status == 1 and {each["task"]: each["verdict"] for each in result["trials"]} == {
        "make": "failed",
        "fair": "passed",
    }
    assert "judge: mock" in result["trials"][0]["reason"]
