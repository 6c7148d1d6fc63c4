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


@pytest.mark.parametrize(
    ("name", "action", "words"),
    [
        ("email_address", "block", "1 EMAIL_ADDRESS"),
        ("email", "escalate", 'mean "EMAIL_ADDRESS"'),
        ("PERSON", "escalate", "cannot find"),
    ],
)
def test_an_entity_that_the_detector_lacks_passes_nothing(name, action, words):
    decision = Gate(f"pii:detector=patterns:entities={name}", backend="mock?personal=1").check("Mail ann@mail.org.")

    assert decision.action == action and words in decision.reason
