import pytest

from evx.core import Check, Status, Subject, Trace, Verdict, judge, registry
from evx.core.asking import Ask, Question, Reply, TooLong
from evx.core.judging import overall
from evx.plugins.backends.mock import Mock


class Asking:
    def ask(self, subject, check):
        question = Question("yes_no", check.options["text"], seeks=check.options.get("seeks"))
        return Ask(check.options.get("state", {}), {"q": question}, check.options.get("private"))

    def verify(self, subject, check):
        return Verdict(Status.PASSED if subject.answers["q"] > 0.5 else Status.FAILED)


class Plain:
    def verify(self, subject, check):
        return check.options["do"]()


class Backend(Mock):
    def __init__(self, answers=None, limit=10**9, **settings):
        self.answers, self.limit, self.requests, self.states = answers, limit, [], []
        vars(self).update(settings)

    def answer(self, state, questions):
        if len(str(state)) > self.limit:
            raise TooLong
        self.requests.append([question.text for question in questions.values()])
        self.states.append(state)
        return Reply(self.answers or dict.fromkeys(questions, float("needle" in str(state))), 1, 2)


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


def asking(name, **options):
    return Check(name=name, verifier="asking", options={"text": "?", **options})


@pytest.mark.parametrize("answer", [1.01, -0.1, float("nan"), True, "0.9", [0.9]])
def test_an_answer_out_of_range_is_errored(answer):
    assert statuses(ASKING[:1], Backend({"a.q": answer})) == ["errored"]


def test_a_check_names_its_own_backend_and_the_verdict_names_the_judge():
    own, usual = judge(Subject(trace=Trace()), [asking("a", backend="mock?q=0.9"), asking("b")], "mock?q=0.1")

    assert (own.status, usual.status) == ("passed", "failed")
    assert "mock" in own.reason and own.metrics["backendUsage"]["requests"] == 1


def test_checks_that_disagree_on_a_key_are_asked_apart():
    backend = Backend()
    checks = [asking(name, state={"text": text}) for name, text in zip("abc", ["needle", "hay", "needle"], strict=True)]

    assert statuses(checks, backend) == ["passed", "failed", "passed"]
    assert len(backend.requests) == 2


@pytest.mark.parametrize("settings", [{"capacity": 1000}, {"limit": 700}])
@pytest.mark.parametrize("shape", [str, lambda text: ["hay", text, "hay"], lambda text: {"deep": {"er": text}}])
def test_long_evidence_is_read_whole_in_windows(settings, shape):
    for at in range(0, 5000, 197):
        state = {"goal": "short", "text": shape("h" * at + "needle" + "y" * (5000 - at))}
        backend = Backend(**settings)

        assert statuses([asking("a", state=state, seeks="text"), asking("b", state=state)], backend) == [
            "passed",
            "failed",
        ]
        assert all(each["goal"] == "short" and len(str(each)) < 1020 for each in backend.states)


def test_evidence_past_the_limit_of_windows_is_refused_before_any_request():
    backend = Backend(capacity=1000)

    assert statuses([asking("a", state={"text": "x" * 10**6})], backend) == ["errored"]
    assert not backend.requests


def test_a_remote_backend_is_sent_no_secret_and_nothing_private(monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "opaque-value-1234")
    token = "ghp_" + "a1B2" * 9
    state = {"text": f"{'x ' * 480}{token} opaque-value-1234", "args": {"password": 73519846, token: "Ann Lee"}}
    backend = Backend({"a.q": 1, "b.q": 1}, remote=True, capacity=1000)

    assert (
        statuses([asking("a", state=state), asking("b", private={"Ann Lee": "<PERSON_1>"})], backend) == ["passed"] * 2
    )
    assert not [each for each in ("a1B2", "opaque", "73519846", "Ann") if each in str(backend.states)]
