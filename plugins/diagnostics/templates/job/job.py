from pathlib import Path
from typing import Annotated, Literal

import attrs
import typer

from evx.core import Arm, Check, Plan, Record, Run, Slot, Status, Store, Task, execute, preflight
from evx.core.kit.output import JsonFlag, respond_with_result

_VERIFIER = """grep -q 42 "$EVX_ANSWER_FILE" && echo '{"passed": true}' || echo '{"passed": false}'"""


@attrs.frozen(kw_only=True)
class Result:
    schema: Literal["myplugin.result/v1"] = "myplugin.result/v1"
    passed: int
    trials: int


class MyPluginJob:
    def policies(self, plan: Plan) -> tuple[()]:
        return ()

    def revise(self, plan: Plan, store: Store, source: Path | None) -> Plan:
        return plan

    def result(self, run: Run) -> Result:
        """From the run alone, which may have been cut short."""
        statuses = [run.trial(slot.id).status for slot in run.plan.slots]
        return Result(passed=statuses.count(Status.PASSED), trials=len(statuses))

    def summary(self, result: Result) -> str:
        return f"{result.passed} of {result.trials} scripted trials passed."


def main(output: Annotated[Path, typer.Option(help="A new folder for the run.")], as_json: JsonFlag = False) -> None:
    """Count how often a program's answer is right."""
    options = {"argv": ["sh", "-c", _VERIFIER], "env": {}, "timeoutSeconds": 60}
    check = Check(name="answer", verifier="command", options=options)
    plan = Plan(
        name="myplugin",
        job="myplugin",
        root=str(Path.cwd()),
        seed=0,
        tasks=(Task(id="task", prompt="What is 6 times 7?", checks=(check,)),),
        arms=(Arm(id="arm", harness="command", argv=("echo", "42"), scripted=True),),
        slots=tuple(Slot(id=str(repeat), task="task", arm="arm", repeat=repeat) for repeat in (1, 2, 3)),
    )
    with Record.drafting(output, lambda store: plan) as record:
        versions = preflight(plan)
    result = execute(record, versions=versions)
    respond_with_result(result, MyPluginJob().summary(result), record.folder, as_json)
