"""Every kind of assertion and of ending, in one run. An eval's name says which verdict it must get."""

import http.server
import json
import threading

import pytest

from tests.plugins.suites.support import Suite
from tests.support.user import User

SECRET = "hunter2-very-secret-value"
AGENT = """
    class RateLimitError(Exception): pass

    async def agent(prompt, request):
        print("noise from the agent")
        if prompt == "crash": raise KeyError("oops")
        if prompt == "limited": raise RateLimitError("slow down")
        if prompt == "nothing": return None
        if prompt == "negative": return Reply("", usage=Usage(cost_usd=-1))
        if prompt == "loose": return Reply("", calls=[Call("a", '{"b": 1}'), {"name": "bash", "input": "ls"}],
            usage={"input_tokens": 3.0, "outputTokens": 1, "cost_usd": __import__("decimal").Decimal("0.5")})
        if prompt == "untraced": return "plain"
        if prompt == "count": return Reply(str(len(request.messages)), calls=[])
        if prompt == "write": (request.workspace / "src/new.txt").write_text("42")
        calls = [Call("mcp__git__open", {"repo": {"name": "a", "id": 1}}, output={"ok": True}),
                 Call("shell", {"command": "ls -l"}, output="x" * 100_001), Call("lost", {})]
        return Reply(prompt, calls=calls, usage=Usage(input_tokens=5, output_tokens=5))

    def dispatch(prompt, request):
        while prompt == "spin": pass
        return agent(prompt, request)
"""
CASES = {
    "passed_reply": "t.send('Hello'); t.said('ell'); t.never_said('bye'); t.said(matches('^H') & ~contains('z'))",
    "passed_plain_assert": "assert t.send('a').reply == 'a'",
    "passed_calls": "t.send('a'); t.called('git.open', input={'repo': {'id': 1}}, output='true', count=1);"
    "t.called('shell', text='ls'); t.not_called('edit'); t.called_in_order('open', 'bash'); t.within(tokens=10)",
    "passed_scopes": "t.send('count'); other = t.new_conversation(); other.send('count').said('1');"
    "t.send('count').said('3'); other.never_said('3'); t.succeeded()",
    "passed_files": "t.send('write'); t.file('src/new.txt', '42'); t.no_file('x'); t.sandbox.copy('hidden.sh');"
    "t.changed('src'); t.unchanged('*.sh'); t.unchanged('src/old.txt'); t.command('sh hidden.sh', 'old42');"
    "t.command(['false'], exit_code=1)",
    "passed_json": "t.check(t.send('```json\\n{\"a\": 1}\\n```').data, {'a': 1})",
    "passed_soft": "t.check('abcd', similar_to('abxy')).at_least(0.9)",
    "passed_points": "t.check(True).score(2); t.check(False).score(5); t.check(0.5).score(4)",
    "passed_optional": "t.send('untraced').said('plain'); t.called('x').optional()",
    "passed_judge": "t.send('a'); t.judge.closed_qa('Kind?'); t.judge.factuality('a').gate(0.8);"
    "t.judge.summarizes('long').at_least(0.9)",
    "passed_decision": "t.send('Hello').judge.decision({'name': 'polite', **POLITE})",
    "failed_goes_on": "t.send('a').said('b'); t.check(1, 1)",
    "failed_stops": "t.send('a').said('b').or_stop(); 1 / 0",
    "failed_plain_assert": "assert t.send('a').reply == 'b', 'why'",
    "failed_swallowed": "\n    try: t.send('crash')\n    except BaseException: pass",
    "failed_crash": "t.check(True); t.send('crash')",
    "failed_timeout": "t.send('spin')",
    "failed_not_json": "t.send('a').data",
    "failed_missing_file": "t.send('a'); t.check(t.sandbox.read('x'), ~contains('bad'))",
    "failed_negated_missing_file": "t.send('a'); t.file('x', ~contains('bad'))",
    "failed_gate": "t.check(0.5).gate(0.51)",
    "failed_unthresholded_judge": "t.send('a').judge.summarizes('long')",
    "failed_before_skip": "t.check(False); t.skip('late')",
    "failed_call": "t.send('a').not_called('open')",
    "failed_command": "t.command('echo broken >&2; exit 3')",
    "failed_secret": "t.send(os.environ['MY_TOKEN']).said('b')",
    "errored_no_assertion": "t.send('a')",
    "errored_only_optional": "t.send('untraced').called('x').optional()",
    "errored_untraced": "t.send('untraced').called('x')",
    "errored_untraced_negated": "t.send('untraced').not_called('x')",
    "errored_untraced_assert": "t.send('untraced'); assert not t.calls",
    "errored_no_turn": "t.never_said('x')",
    "errored_none": "t.check(None, ~equals('x'))",
    "errored_clipped": "t.send('a').not_called('shell', output='secret')",
    "errored_no_output": "t.send('a').not_called('lost', output='x')",
    "errored_no_cost": "t.send('a').within(dollars=1)",
    "errored_soft_unavailable": "t.send('untraced').called('x').soft(); t.check(True)",
    "errored_out_of_range": "t.check(float('nan')).at_least(0.5)",
    "errored_truthy": "t.check('yes')",
    "errored_bug": "t.check(False); 1 / 0",
    "errored_exit": "t.check(True); raise SystemExit(0)",
    "errored_provider": "t.send('limited')",
    "errored_no_reply": "t.send('nothing')",
    "errored_own_loop": "t.check(True); time.sleep(30)",
    "errored_no_program": "t.command(['no-such-program'], exit_code=127)",
    "errored_escape": "t.no_file('../home')",
    "failed_returned": "t.check(True); return False",
    "failed_input_text": "t.send('a').not_called('shell', input='ls')",
    "failed_input_matcher": "t.send('a').not_called('shell', input=contains('ls'))",
    "failed_class": "t.check('12', int)",
    "failed_absolute": "t.send('write'); t.unchanged(str(t.sandbox.path / 'src'))",
    "errored_returned": "t.check(True); return (x for x in 'a')",
    "errored_text_in_calls": "t.send('a'); t.check(t.calls, ~contains('open'))",
    "errored_negated_optional": "t.send('untraced'); assert not t.called('x').optional()",
    "errored_uncalled": "t.send('a'); assert t.succeeded",
    "errored_joined_nan": "t.check('h', contains('h') & satisfies(lambda _: float('nan')))",
    "passed_loose_reply": "t.send('loose').called('a', input={'b': 1}); t.called('shell', text='ls');"
    "t.within(tokens=4, dollars=0.5).score(Fraction(1, 2))",
    "failed_fraction": "t.check('a', lambda _: Fraction(1, 100))",
    "errored_tuple": "t.check('a', lambda _: (False, 'why'))",
    "errored_negative_cost": "t.send('negative').succeeded()",
    "errored_clipped_joined": "t.send('a').called('shell', output=contains('x') & ~contains('y'))",
    "errored_caught": "\n    try: t.send('untraced').calls\n    except Exception: t.check(True)",
    "errored_find": "t.check('a', lambda text: text.find('z'))",
    "errored_unawaited": "\n    async def inner(): t.check(False)\n    t.check(True); inner()",
    "skipped_explicit": "t.skip('not today')",
}
THREAD = """
    import threading
    def test(t):
        t.check(True)
        (thread := threading.Thread(target=lambda: 1 / 0)).start(); thread.join()
"""
POLITE = {"state": {"text": "$.output"}, "questions": {"kind": {"type": "noul", "instructions": "Is text polite?"}}}
JUDGE = "mock?holds=0.9&agreement=agrees&faithful=0.9&complete=0.5&kind=0.9"


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    suite = Suite(User(tmp_path_factory.mktemp("assertions")), {"agents.py": AGENT})
    slow = ("failed_timeout", "errored_own_loop")
    functions = (
        f"@evaluation(workspace='start', timeout_seconds={1 if name in slow else 120})\ndef test_{name}(t): {body}\n"
        for name, body in CASES.items()
    )
    suite.write(
        {
            "evals/eval.py": f"from fractions import Fraction; POLITE = {POLITE}\n{''.join(functions)}",
            "evals/passed_async.eval.py": "async def test(t): t.check(True)",
            "evals/errored_thread.eval.py": THREAD,
            "evals/start/src/old.txt": "old",
            "evals/hidden.sh": "cat src/old.txt src/new.txt",
            "experiments/own.py": "from agents import *\nexperiment = Experiment(agent=dispatch)",
            "evx.config.py": f"config = Config(judge=Judge(backend={JUDGE!r}))",
            ".env": f"MY_TOKEN={SECRET}\n",
        }
    )
    done = suite.run()
    return suite, done, suite.trials(done)


@pytest.mark.parametrize("name", [*CASES, "passed_async", "errored_thread"])
def test_the_verdict(ran, name):
    _, done, trials = ran
    assert done.verdicts[name] == name.partition("_")[0], trials[name]["reason"]


def test_a_failure_says_where_and_what(ran):
    _, done, trials = ran
    failure = next(event for event in done.of("failure") if event["evalId"] == "failed_plain_assert")
    assert (failure["received"], failure["expected"], failure["matcher"]) == (
        "'a'",
        "'b'",
        "assert t.send('a').reply == 'b'",
    )
    assert failure["fact"].startswith("evals/eval.py:30: ") and "why" in failure["fact"]
    assert [each["status"] for each in trials["failed_goes_on"]["verdicts"]] == ["failed", "passed"]
    assert "exit 3, 'broken'" in done.reasons["failed_command"]
    assert "ZeroDivisionError" in done.reasons["errored_bug"]
    assert trials["passed_points"]["score"] == 4
    assert "(judge: mock)" in trials["passed_judge"]["reason"]
    assert done.code == 1 and "noise from the agent" in done.stderr


def test_strict_grades_again_for_nothing_and_only_errors_run_again(ran):
    suite, first, _ = ran
    again = suite.run("own", "passed", "failed", "errored_bug", "--strict", "--junit", "junit.xml")

    assert again.start["reused"] == again.start["total"] - 1
    changed = {name for name, verdict in again.verdicts.items() if verdict != first.verdicts[name]}
    assert changed == {"passed_soft", "passed_judge"}
    assert again.reasons["passed_soft"].endswith("0.5 is below 0.9")
    for text in (first.stdout, again.stdout, (suite.folder / "junit.xml").read_text()):
        assert "failed_secret" in text and SECRET not in text


class Endpoint(http.server.BaseHTTPRequestHandler):
    """An agent at /agent, and an OpenAI-compatible judge at /v1."""

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.heard.append((self.path, self.headers["Authorization"], body))
        if self.path == "/agent":
            status = int(body["prompt"]) if body["prompt"].isdigit() else 200
            reply = {"text": f"{len(body['messages'])} {body['flags']['tone']}", "calls": [{"name": "look"}]}
        else:
            answers = dict.fromkeys(json.loads(body["messages"][-1]["content"])["questions"], 0.9)
            status, reply = 200, {"choices": [{"message": {"content": json.dumps(answers)}, "finish_reason": "stop"}]}
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *arguments):
        pass


def test_an_http_agent_and_a_judge_whose_settings_come_from_files_alone(suite):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Endpoint) as server:
        server.heard, url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        agent = f"Http('{url}/agent', token_env='AGENT_TOKEN'), flags={{'tone': 'dry'}}"
        judge = f"Judge('project', base_url='{url}/v1', api_key_env='JUDGE_KEY')"
        suite.write(
            {
                "evx.config.py": f"config = Config(judge={judge})",
                "experiments/web.py": f"experiment = Experiment(agent={agent}, judge=Judge('mid'))",
                "evals/a.eval.py": """
                    @evaluation(judge=Judge("own"))
                    def test(t):
                        t.send("a"); t.send("b").said("3 dry"); t.called("look", count=2)
                        t.judge.closed_qa("One?"); t.judge.closed_qa("Two?")
                    @evaluation(judge=Judge(api_key_env="UNSET_KEY"))
                    def test_keyless(t): t.send("unpaid").judge.closed_qa("Three?")
                """,
                "evals/b.eval.py": "def test_crash(t): t.send('500')\ndef test_busy(t): t.send('429')",
                ".env": "\ufeffAGENT_TOKEN=from-the-file\r\nJUDGE_KEY=overridden\r\n",
            }
        )
        suite.user.env |= {"JUDGE_KEY": "exported", "EVX_LLM_MODEL": "x", "EVX_LLM_BASE_URL": f"{url}/elsewhere"}
        done = suite.run()
        server.shutdown()

    assert done.verdicts == {"a": "passed", "a/keyless": "errored", "b/crash": "failed", "b/busy": "errored"}, (
        done.reasons
    )
    assert {each[:2] for each in server.heard} == {
        ("/agent", "Bearer from-the-file"),
        ("/v1/chat/completions", "Bearer exported"),
    }
    assert [body["model"] for path, _, body in server.heard if path != "/agent"] == ["own", "own"]  # One precheck.
    assert "unpaid" not in repr(server.heard)
    assert [event["code"] for event in done.of("warning")] == ["judge-key-unresolved"]
    assert [event["status"] for event in done.of("judge_precheck")] == ["started", "done", "started", "failed"]
