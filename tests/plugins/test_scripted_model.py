import httpx
import pytest

from evx.plugins.testing import Refuse, Say, Shell


def post(model, path, **body):
    return httpx.post(model.url + path, json=body, trust_env=False)


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("/v1/messages", lambda reply: reply["content"][0]["text"]),
        ("/v1/responses", lambda reply: reply["output"][0]["content"][0]["text"]),
        ("/chat/completions", lambda reply: reply["choices"][0]["message"]["content"]),
    ],
)
def test_a_client_that_does_not_stream_gets_a_whole_reply(model, path, text):
    assert text(post(model, path, input="hello").json()) == "42"
    assert (model.requests[0].text, model.usage.input_tokens) == ("hello", 150)


def test_a_list_advances_by_tool_results(model):
    model.script = [Shell("ls"), Refuse(429, retry_after=3), Say("unreached")]

    first = post(model, "/chat/completions", messages=[])
    second = post(model, "/chat/completions", messages=[{"role": "tool", "content": "a file"}])

    assert first.json()["choices"][0]["message"]["tool_calls"][0]["function"]["name"] == "bash"
    assert (second.status_code, second.headers["retry-after"], model.requests[1].results) == (429, "3", ("a file",))


def test_a_fault_in_the_script_shows_in_the_reply(model):
    model.script = lambda request: 1 / 0

    assert "ZeroDivisionError" in post(model, "/v1/messages").text
