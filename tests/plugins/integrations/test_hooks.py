"""`evx hooks adapt` on written captures. test_real_agents has those of the real agents."""

import json
import uuid

import hypothesis
import hypothesis.strategies as st
import pytest

from evx.core.errors import EvxError
from evx.plugins.integrations.adapting import events_in

RUN = "6f1c0b9e-3a52-4d0e-9a55-0c2b7e1d4f10"
PRIVATE = "/home/ada/private words"
COMMAND = {"id": "1", "type": "command_execution", "command": PRIVATE, "exit_code": 2, "status": "failed"}
TURN = [
    {"type": "thread.started", "thread_id": PRIVATE},
    {"type": "turn.started"},
    {"type": "item.completed", "item": COMMAND},
    {"type": "item.completed", "item": {"id": "2", "type": "agent_message", "text": PRIVATE}},
    {"type": "turn.completed", "usage": {"input_tokens": 70, "cached_input_tokens": 0, "output_tokens": 9}},
]
RESULT = {
    "type": "result",
    "session_id": PRIVATE,
    "result": PRIVATE,
    "duration_ms": 800,
    "num_turns": 3,
    "total_cost_usd": 0.5,
    "usage": {"input_tokens": 10, "cache_read_input_tokens": 5, "output_tokens": 4},
    "modelUsage": {
        "main": {"inputTokens": 10, "cacheReadInputTokens": 5, "outputTokens": 4, "costUSD": 0.125},
        PRIVATE: {"inputTokens": 900, "outputTokens": 90, "costUSD": 0.375},
    },
}
CAPTURES = {
    "codex-jsonl": TURN,
    "claude-result": [RESULT],
    "codex-notify": [{"type": "agent-turn-complete", "thread-id": PRIVATE, "cwd": PRIVATE, "usage": RESULT["usage"]}],
    "claude-hook": [{"hook_event_name": "PostToolUse", "cwd": PRIVATE, "tool_name": PRIVATE, "duration_ms": 7}],
}


def lines(items):
    return "".join(json.dumps(item) + "\n" for item in items)


def arguments(user, format, content, run=RUN):
    (user.folder / "capture").write_bytes(content if isinstance(content, bytes) else content.encode())
    return "hooks", "adapt", "--format", format, "--file", "capture", *(["--run-id", run] if run else [])


def adapt(user, *given, **options):
    return user.json(*arguments(user, *given, **options))["events"]


def known(event):
    return {name: figure for name, figure in event["metrics"].items() if figure is not None}


def test_codex_counts_are_measured_and_the_rest_is_unknown(user):
    [event] = adapt(user, "codex-jsonl", lines(TURN).replace("70", "70.0").replace("\n", "\r"))

    assert known(event) == {
        "inputTokens": 70,
        "cacheReadTokens": 0,
        "outputTokens": 9,
        "toolCalls": 1,
        "failedToolCalls": 1,
    }
    assert (event["outcome"], event["evidence"], event["runId"]) == ("unknown", "provider-reported", RUN)


def test_claudes_tokens_are_the_main_agents_and_its_cost_includes_subagents(user):
    [event] = adapt(user, "claude-result", json.dumps(RESULT, indent=2), run=None)

    assert known(event) == {
        "inputTokens": 15,
        "cacheReadTokens": 5,
        "outputTokens": 4,
        "costUsd": 0.5,
        "durationMs": 800,
        "turns": 3,
    }
    assert event["coverage"] == ["tokens:main-agent", "cost:estimate-with-subagents"]
    guessed = RESULT | {"modelUsage": {"new": RESULT["modelUsage"]["main"] | {"costBasis": "unknown"}}}
    assert adapt(user, "claude-result", json.dumps(guessed))[0]["metrics"]["costUsd"] is None


@pytest.mark.parametrize("format", ["codex-notify", "claude-hook"])
def test_a_lifecycle_observation_has_no_metrics(user, format):
    [event] = adapt(user, format, lines(CAPTURES[format]))

    assert (event["evidence"], event["metrics"], event["outcome"]) == ("lifecycle", {}, "unknown")


def test_each_turn_is_an_event_and_one_that_was_cut_off_has_no_figures(user):
    failed = [*TURN[:2], {"type": "turn.failed", "error": {"message": PRIVATE}}]
    events = adapt(user, "codex-jsonl", lines([*TURN, *TURN[:3], *failed, *TURN, *TURN])[:-20])

    ends = ["completed", "unfinished", "failed", "completed", "unfinished"]
    assert [event["event"] for event in events] == [f"turn-{end}" for end in ends]
    assert len({event["id"] for event in events}) == 5 and known(events[1]) == known(events[4]) == {}


@pytest.mark.parametrize("format", CAPTURES)
def test_a_capture_gives_the_same_ids_however_it_was_saved(user, format):
    text = lines(CAPTURES[format])
    clean = adapt(user, format, text)

    for saved in (text.replace("\n", "\r\n\r\n").encode("utf-8-sig"), text.encode("utf-16"), f"A warning\n{text}"):
        assert adapt(user, format, saved) == clean
    assert adapt(user, format.upper(), json.dumps(CAPTURES[format], indent=1), run=RUN.upper()) == clean
    assert adapt(user, format, text, run=str(uuid.UUID(int=1)))[0]["id"] != clean[0]["id"]
    assert "private" not in json.dumps(clean)


@pytest.mark.parametrize(
    ("format", "content", "run", "code", "cause"),
    [
        ("codex-jsonl", lines(TURN), None, "run_id_required", "--run-id"),
        ("claude-hook", lines(CAPTURES["claude-hook"]), None, "run_id_required", "--run-id"),
        ("claude-result", '{"type": "result"}', None, "run_id_required", "session"),
        ("claude-hook", "{}", "7", "usage", "UUID"),
        ("claude-reslt", "{}", RUN, "usage", '"claude-result"'),
        ("claude-result", lines(TURN), RUN, "capture_invalid", "no claude-result event"),
        ("codex-jsonl", "", RUN, "capture_invalid", "no codex-jsonl event"),
        ("codex-jsonl", lines(TURN).replace('"failed"', PRIVATE), RUN, "capture_invalid", "line 3"),
        ("codex-jsonl", lines(TURN).replace("9}", "9,}"), RUN, "capture_invalid", "line 5"),
        ("codex-jsonl", lines(TURN).replace("70", "-70"), RUN, "capture_invalid", "inputTokens"),
        ("claude-result", json.dumps(RESULT | {"num_turns": PRIVATE}), RUN, "capture_invalid", "turns"),
        ("claude-result", '{"a":' * 100_000, RUN, "capture_invalid", "line 1"),
    ],
    ids=lambda value: str(value)[:16],
)
def test_bad_input_is_refused_without_being_quoted(user, format, content, run, code, cause):
    error = user.error(*arguments(user, format, content, run))

    assert error["code"] == code and cause in error["message"] and "private" not in json.dumps(error)


def places(value):
    for key in range(len(value)) if isinstance(value, list) else value if isinstance(value, dict) else ():
        yield value, key
        yield from places(value[key])


@hypothesis.given(st.sampled_from(sorted(CAPTURES)), st.data())
def test_no_text_gets_out_wherever_it_stands(tmp_path_factory, format, data):
    items, path = json.loads(json.dumps(CAPTURES[format])), tmp_path_factory.getbasetemp() / "capture"
    holder, key = data.draw(st.sampled_from(list(places(items))))
    holder[key] = data.draw(st.sampled_from([PRIVATE, [PRIVATE], {PRIVATE: PRIVATE}, None, True, 1e308]))
    path.write_text(lines(items))
    try:
        said = json.dumps(events_in(str(path), format, uuid.UUID(RUN)), allow_nan=False)
    except EvxError as error:
        said = error.message.replace(str(path), "")
    assert "private" not in said


def test_ingest_needs_the_flag_and_a_login(user):
    ingest = ["hooks", "ingest", *arguments(user, "codex-jsonl", lines(TURN))[2:]]

    assert user.error(*ingest)["code"] == "upload_required"
    assert user.error(*ingest, "--upload")["code"] == "origin_required"
    assert user.error(*ingest, "--upload", "--api-origin", "https://127.0.0.1:1")["code"] == "not_authenticated"
