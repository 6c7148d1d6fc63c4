import pytest

from evx.plugins.judge import Blocked, Gate, gate

TOKEN = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0iL3oR6"


@pytest.mark.parametrize("rest", [{"params": {"a": TOKEN}}, {"toolInput": {"a": TOKEN}}, {"command": TOKEN}])
def test_arguments_are_checked_under_any_key(rest):
    assert Gate("secrets_exposure", backend="mock").check({"tool_call": {"name": "x", **rest}}).action == "block"


def test_the_name_of_a_parameter_hides_no_argument():
    guard = gate("secrets_exposure", backend="mock")
    dispatch, plan = guard(lambda call, body: body), guard(lambda goal: goal)

    assert (dispatch("post", "Hi."), plan("Hi.")) == ("Hi.", "Hi.")
    for function, arguments in ((dispatch, ("post", TOKEN)), (plan, (TOKEN,))):
        with pytest.raises(Blocked):
            function(*arguments)
