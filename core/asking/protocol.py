"""Questions, and the models that answer them. These are plain classes: a hook has no time to load attrs."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, Protocol

from evx.core import registry
from evx.core.errors import EvxError

Answers = Mapping[str, Any]  # By id. For yes_no, P(yes). Otherwise a tuple with the probability of each option.


class Question(NamedTuple):
    """`text` names the keys of the state that it is about."""

    kind: Literal["yes_no", "choice", "rubric"]
    text: Any
    options: tuple[Any, ...] = ()  # A choice's names, or a rubric's levels from the lowest up.
    meanings: tuple[Any, ...] = ()  # What each option of a choice means. For yes_no: what yes means, then no.
    seeks: str | None = None  # A key of the state. When its value is windowed, a yes in any window is a yes.
    part: tuple[str, int] | None = None  # It is about this one item of a list in the state.
    support: bool = False  # It asks whether `part` follows from the value under `seeks`.


class Ask(NamedTuple):
    """What one check wants to know. The state is plain JSON data of any length."""

    state: Mapping[str, Any]
    questions: Mapping[str, Question]
    private: Mapping[str, str] | None = None  # Texts that must not leave the process, each with its stand-in.


class Reply(NamedTuple):
    answers: Answers
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None


class Backend(Protocol):
    """A model that threads may share."""

    name: str  # Shown with every result. It holds no credential.
    remote: bool  # Requests leave the process, so they are redacted first and may overlap.
    packs: bool  # One request may hold the questions of several checks.
    capacity: int  # The characters of state that fit one request.
    max_questions: int

    def answer(self, state: Mapping[str, Any], questions: Mapping[str, Question]) -> Reply:
        """One request. Raise TooLong in place of cutting anything, and any other error in place of guessing."""


Opener = Callable[[str], Backend]  # Takes the whole spec. It contacts nothing, and raises an EvxError for a bad one.


class TooLong(EvxError):
    """The request does not fit the model, so it is sent again in smaller windows."""

    def __init__(self, message: str = "The request is too long for the backend.") -> None:
        super().__init__("backend_too_long", message)


class Bill:
    """What asking has cost. None means not reported, which is not zero."""

    __slots__ = ("backend", "cost_usd", "input_tokens", "latency_ms", "output_tokens", "requests")

    def __init__(self, backend: str | None = None) -> None:
        self.backend = backend
        self.requests = 0
        self.input_tokens: int | None = 0
        self.output_tokens: int | None = 0
        self.cost_usd: float | None = 0.0
        self.latency_ms = 0.0

    def add(self, spent: Reply | Bill, requests: int = 1) -> None:
        read, written, cost = spent.input_tokens, spent.output_tokens, spent.cost_usd
        self.requests += requests
        self.input_tokens = None if read is None or self.input_tokens is None else self.input_tokens + read
        self.output_tokens = None if written is None or self.output_tokens is None else self.output_tokens + written
        self.cost_usd = None if cost is None or self.cost_usd is None else self.cost_usd + cost

    def to_dict(self) -> dict[str, Any]:
        return {
            "requests": self.requests,
            "input_tokens": self.input_tokens,
            "output_tokens": self.output_tokens,
            "cost_usd": self.cost_usd,
            "latency_ms": self.latency_ms,
            "backend": self.backend,
        }


@functools.lru_cache(32)
def open_backend(spec: str) -> Backend:
    return opener_of(spec)(spec.strip())


def opener_of(spec: str) -> Opener:
    """What comes before a spec's first `:` or `?` names the plugin, which reads the rest."""
    opener: Opener = registry.get("backend", spec.partition(":")[0].partition("?")[0].strip().lower())
    return opener


def likeliest(probabilities: Sequence[float]) -> int:
    """The first of the likeliest options."""
    return probabilities.index(max(probabilities))


def graded(probabilities: Sequence[float]) -> float:
    """A rubric's expected level, from 0 to 1."""
    total = 0.0
    for level, probability in enumerate(probabilities):
        total += level * probability
    return round(total / (len(probabilities) - 1), 12)
