import pytest

from evx.core import Check, Question, Status, Subject, Trace, Verdict, judge, registry
from evx.core.judging import overall


class Asking:
    def questions(self, subject, check):
        return [Question(id="q", kind="yes_no", text=check.options["text"])]

    def verify(self, subject, check):
        return Verdict(Status.PASSED if subject.answers["q"] > 0.5 else Status.FAILED)


class Plain:
    def verify(self, subject, check):
        return check.options["do"]()


class Backend:
    def __init__(self, answers):
        self.answers, self.requests = answers, []

    def answer(self, subject, questions):
        self.requests.append([question.text for question in questions])
        return self.answers


@pytest.fixture(autouse=True)
def verifiers(monkeypatch):
    monkeypatch.setitem(registry._loaded, ("verifier", "asking"), Asking())
    monkeypatch.setitem(registry._loaded, ("verifier", "plain"), Plain())


def statuses(checks, backend=None):
    return [verdict.status for verdict in judge(Subject(trace=Trace()), checks, backend)]


def plain(do):
    return Check(name="plain", verifier="plain", options={"do": do})


ASKING = [Check(name=name, verifier="asking", options={"text": f"{name}?"}) for name in "abc"]


def test_questions_share_one_request_and_a_missing_answer_is_errored():
    backend = Backend({"a.q": 0.9, "b.q": 0.1})

    assert statuses(ASKING, backend) == ["passed", "failed", "errored"]
    assert backend.requests == [["a?", "b?", "c?"]]


def test_without_a_backend_only_the_checks_that_ask_are_errored():
    assert statuses([ASKING[0], plain(lambda: Verdict(Status.PASSED))]) == ["errored", "passed"]


def test_a_broken_check_is_errored():
    broken = [
        plain(lambda: 1 / 0),
        plain(lambda: True),
        plain(lambda: Verdict("passed")),
        Check(name="", verifier="none"),
    ]

    assert statuses(broken) == ["errored"] * 4


def test_only_all_passes_make_a_pass():
    passed, failed, errored, skipped = map(Verdict, Status)

    assert overall([passed, passed]) == passed
    assert overall([passed, skipped]) == skipped
    assert overall([passed, failed, errored]) == errored
    assert overall([]).status == "errored"
