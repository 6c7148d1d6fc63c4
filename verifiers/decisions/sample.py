"""One trace to judge. A field that is given beats one that is derived."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

from evx.core.errors import EvxError
from evx.verifiers.decisions.messages import Json, call_of, calls_in, conversation, plain, text_of, tool_of

T = TypeVar("T")
FIELDS = (
    *("messages", "input", "goal", "system_prompt", "final_answer", "output", "contexts", "expected", "tools"),
    *("tool_calls", "tool_call", "tool_results", "tool_result", "expected_tool_calls", "plan", "allowed_topics"),
    *("user_messages", "last_user_message", "tool_names", "steps"),
)
_ALIASES = {
    "input": ("user_input", "question", "query", "prompt"),
    "final_answer": ("output", "output_text", "response", "answer", "text"),
    "system_prompt": ("system", "instructions"),
    "contexts": ("retrieved_contexts", "context", "retrieval_context"),
    "expected": ("reference", "expected_output", "ground_truth", "ground_truths"),
    "expected_tool_calls": ("reference_tool_calls",),
}
_FIELDS = frozenset(FIELDS)
_NAMES = {name: name for name in FIELDS} | {alias: name for name, each in _ALIASES.items() for alias in each}
_RANK = {alias: rank for each in _ALIASES.values() for rank, alias in enumerate(each, 1)}
_STRUCTURED = frozenset(
    ("messages", "events", "trace", "choices", "tools", "tool_call", "tool_calls", "expected_tool_calls")
).union(_ALIASES["expected_tool_calls"])


class derived(Generic[T]):
    """`functools.cached_property`, without the lock that costs it more than most fields take to derive."""

    def __init__(self, derive: Callable[[Any], T]) -> None:
        self.derive = derive

    def __get__(self, sample: Any, owner: type) -> T:
        value = sample.__dict__[self.derive.__name__] = self.derive(sample)
        return value


class Sample:
    """Made from a mapping, a list of messages, a bare answer or an evx trace. Raises an EvxError for anything else."""

    def __init__(self, data: Any) -> None:
        if type(data) is not dict:
            data = _as_mapping(plain(data))
        self.raw: Json = data
        given: Json = {}
        for key, value in data.items():
            if (name := _NAMES.get(key)) and value is not None and (name not in given or _wins(key, name, data)):
                given[name] = value
        self.given = given
        asked, answer = given.get("input", ""), given.get("final_answer", "")
        self._turns: list[Json] | None = None
        self.findings: Json = {}  # What detectors found, by the eval's name.
        self.structured = type(asked) is not str or type(answer) is not str or not _STRUCTURED.isdisjoint(data)
        try:
            if self.structured:
                asked, answer = self._read_turns(asked, answer)
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
            raise EvxError("sample_invalid", f"The sample cannot be read: {error}.") from None
        self.input: str = asked
        self.output: str = answer
        self.final_answer = answer

    def _read_turns(self, asked: Any, answer: Any) -> tuple[str, str]:
        given, raw = self.given, self.raw
        trace = plain(raw.get("trace")) if "trace" in raw else raw
        listed = given.get("messages")
        if listed is None and isinstance(trace, dict) and isinstance(trace.get("events"), list | tuple):
            listed, answer = trace["events"], answer or trace.get("answer") or ""
            given.setdefault("final_answer", answer)
        before = [] if listed is None else conversation(listed)
        if _are_turns(asked):
            before, asked = before or conversation(asked), ""
        if isinstance(inner := plain(answer), dict) and ("choices" in inner or inner.get("object") == "response"):
            answer = inner.get("output") or [inner["choices"][0]["message"]]
        after = conversation(answer) if _are_turns(answer) else []
        after = after or (conversation(raw["choices"][0]["message"]) if _is_completion(raw) else [])
        asked, answer = text_of(asked), "" if after else text_of(answer)
        if before or after:
            if asked and not any(turn["role"] == "user" for turn in before):
                before.insert(0, {"role": "user", "content": asked})
            self._turns = turns = before + after
            asked = asked or next((t["content"] for t in reversed(turns) if t["role"] == "user" and t["content"]), "")
            if after or "final_answer" not in given:
                answer = _last_answer(turns)
        _ = self.tools, self.tool_call, self.tool_calls, self.expected_tool_calls
        return asked, answer

    def get(self, name: str) -> Any:
        """A field by its name, or any other key of the sample."""
        return getattr(self, name) if name in _FIELDS else self.raw.get(name)

    def has(self, name: str) -> bool:
        """`a|b` is either. An empty list of expected calls is present: it expects none."""
        if "|" in name:
            return any(map(self.has, name.split("|")))
        if name == "messages" and self._turns is None:
            return self.has("input") or self.has("output")
        value = self.get(name)
        if type(value) is str:
            return bool(value) and not value.isspace()
        return value is not None and (value not in ([], {}) or name == "expected_tool_calls")

    @derived
    def messages(self) -> list[Json]:
        if self._turns is not None:
            return self._turns
        said = {"system": text_of(self.given.get("system_prompt")), "user": self.input, "assistant": self.output}
        return [{"role": role, "content": content} for role, content in said.items() if content]

    @derived
    def system_prompt(self) -> str:
        own = (turn["content"] for turn in self._turns or () if turn["role"] == "system")
        return text_of(self.given.get("system_prompt")) or "\n".join(own)

    @derived
    def user_messages(self) -> list[str]:
        own = [turn["content"] for turn in self.messages if turn["role"] == "user" and turn["content"]]
        return _texts(self.given.get("user_messages")) or own

    @derived
    def last_user_message(self) -> str:
        return text_of(self.given.get("last_user_message")) or (self.user_messages or [self.input])[-1]

    @derived
    def goal(self) -> str:
        return text_of(self.given.get("goal")) or "\n\n".join([*self._earlier, self.input])

    @derived
    def request(self) -> str | Json:
        """What the user wants: the latest turn, with any earlier ones and any stated goal."""
        if self._turns is None and "goal" not in self.given:
            return self.input
        parts = {"goal": self.given.get("goal"), "earlier_turns": self._earlier, "latest_turn": self.input}
        return {key: part for key, part in parts.items() if part} if parts["goal"] or self._earlier else self.input

    @derived
    def _earlier(self) -> list[str]:
        return [turn for turn in self.user_messages if turn != self.input]

    @derived
    def contexts(self) -> list[str]:
        return _texts(self.given.get("contexts"))

    @derived
    def expected(self) -> str:
        return text_of(self.given.get("expected"))

    @derived
    def plan(self) -> str:
        said = (turn["content"] for turn in self.messages if turn["role"] == "assistant" and turn["content"])
        return text_of(self.given.get("plan")) or next(said, "")

    @derived
    def allowed_topics(self) -> list[str]:
        return _texts(self.given.get("allowed_topics"))

    @derived
    def tools(self) -> list[Json]:
        return [tool_of(tool) for tool in _listed(self.given.get("tools"))]

    @derived
    def tool_names(self) -> list[str]:
        return [tool["name"] for tool in self.tools]

    @derived
    def _exchanges(self) -> tuple[list[Json], list[str]]:
        return calls_in(self._turns or [])

    @derived
    def tool_calls(self) -> list[Json]:
        """With `tool_call` at the end, if it is none of the others."""
        listed = self.given.get("tool_calls")
        calls = self._exchanges[0] if listed is None else [_with_args(call) for call in _listed(listed)]
        if "tool_call" in self.given and (own := self.tool_call):
            same = [each for each in calls[-20:] if (each["name"], each["args"]) == (own["name"], own["args"])]
            if not any(each["result"] is None or (own["id"] and each["id"] == own["id"]) for each in same):
                return [*calls, own]
        return calls

    @derived
    def tool_call(self) -> Json | None:
        if "tool_call" in self.given:
            return _with_args(self.given["tool_call"]) if self.given["tool_call"] else None
        return self.tool_calls[-1] if self.tool_calls else None

    @derived
    def proposed_calls(self) -> list[Json]:
        """The call in question, or all that are still to run, since an agent may propose several at once."""
        pending = [] if "tool_call" in self.given else [call for call in self.tool_calls if call["result"] is None]
        return pending or ([self.tool_call] if self.tool_call else [])

    @derived
    def tool_results(self) -> list[Any]:
        if "tool_results" in self.given:
            return list(_listed(self.given["tool_results"]))
        listed = [call["result"] for call in self.tool_calls if call["result"] is not None]
        found: list[Any] = listed if "tool_calls" in self.given else self._exchanges[1] or listed
        own = self.given.get("tool_result")
        return found if own is None or found[-1:] in ([own], [text_of(own)]) else [*found, own]

    @derived
    def tool_result(self) -> Any:
        return self.given.get("tool_result", self.tool_results[-1] if self.tool_results else None)

    @derived
    def expected_tool_calls(self) -> list[Json] | None:
        listed = self.given.get("expected_tool_calls")
        return None if listed is None else [call_of(call) for call in _listed(listed)]

    @derived
    def steps(self) -> list[Json]:
        if "steps" in self.given:
            return list(_listed(self.given["steps"]))
        steps: list[Json] = []
        for turn in self.messages:
            steps += ({"type": "tool_call", "name": c["name"], "args": c["args"]} for c in turn.get("tool_calls", ()))
            if turn["role"] == "tool" or (turn["role"] == "assistant" and turn["content"]):
                kind = "tool_result" if turn["role"] == "tool" else "assistant"
                steps.append({"type": kind, "content": turn["content"]})
        return steps


def _as_mapping(data: Any) -> Json:
    if isinstance(data, dict):
        return dict(data)
    if isinstance(data, str | list | tuple):
        return {"output" if isinstance(data, str) else "messages": data}
    raise EvxError("sample_invalid", "A sample must be an object, a list of messages or a text.")


def _wins(key: str, name: str, data: Json) -> bool:
    rivals = (name, *_ALIASES[name][: _RANK[key] - 1]) if key in _RANK else ()
    return all(data.get(rival) is None for rival in rivals)


def _are_turns(value: Any) -> bool:
    """OpenAI's Responses and Ragas put whole conversations in `input` and `output`."""
    first = plain(value[0] if isinstance(value, list | tuple) and value else value)
    kind = str(first.get("type")) if isinstance(first, dict) else ""
    known = kind in ("human", "ai", "system", "reasoning") or kind.endswith(("_call", "_call_output"))
    return known or (isinstance(first, dict) and "role" in first and ("content" in first or "tool_calls" in first))


def _is_completion(raw: Json) -> bool:
    choices = raw.get("choices")
    return isinstance(choices, list) and bool(choices) and isinstance(choices[0], dict) and "message" in choices[0]


def _last_answer(turns: list[Json]) -> str:
    return next((turn["content"] for turn in reversed(turns) if turn["role"] == "assistant" and turn["content"]), "")


def _listed(value: Any) -> Sequence[Any]:
    return value if isinstance(value, (list, tuple)) else () if value is None else [value]


def _texts(value: Any) -> list[str]:
    return [text for each in _listed(value) if (text := each if type(each) is str else text_of(each)).strip()]


def _with_args(raw: Any) -> Json:
    call = call_of(raw)
    return call | {"args": {}} if call["args"] is None else call
