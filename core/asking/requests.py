"""From the asks of several checks to as few requests as fit, and back to each check's checked answers."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from evx.core.asking.protocol import Answers, Ask, Backend, Bill, Question, TooLong
from evx.core.asking.windows import gathered, measure, windows
from evx.core.errors import EvxError

if TYPE_CHECKING:
    from evx.core.plan import Plan

Named = tuple[str, Ask]
Outcome = list[Answers] | Exception  # Several sets of answers where the evidence was windowed.
_LEAST_CAPACITY = 200
_PARALLEL = 8


def consult(asks: list[Named], given: Backend | Callable[[], Backend], bill: Bill, plan: Plan | None) -> list[Outcome]:
    started = time.perf_counter()
    try:
        backend = given() if callable(given) else given
        bill.backend = backend.name
        if backend.remote:
            from evx.core.asking.privacy import screened

            asks = list(zip((name for name, _ in asks), screened([ask for _, ask in asks], plan), strict=True))
        return _answered(asks, backend, backend.capacity, bill)
    except Exception as error:
        return [error] * len(asks)
    finally:
        bill.latency_ms += round((time.perf_counter() - started) * 1000, 3)


class _Request(NamedTuple):
    state: dict[str, Any]
    questions: dict[str, Question]


def _answered(asks: list[Named], backend: Backend, capacity: int, bill: Bill) -> list[Outcome]:
    """In one request if they fit. Otherwise in as few as they do."""
    request = _packed(asks) if backend.packs or len(asks) == 1 else None
    if request and (size := measure(request.state)) <= capacity:
        try:
            answers = _sent(request, backend, bill)
        except TooLong:
            if size < _LEAST_CAPACITY:
                raise
            return _answered(asks, backend, size * 2 // 3, bill)
        return [_own(name, ask, answers) for name, ask in asks]
    if len(asks) == 1:
        return [_windowed(*asks[0], backend, capacity, bill)]
    groups: list[list[int]] = []
    for index, named in enumerate(asks):
        for group in groups if backend.packs else ():
            if (joined := _packed([*(asks[each] for each in group), named])) and measure(joined.state) <= capacity:
                group.append(index)
                break
        else:
            groups.append([index])
    found = _apart([[asks[index] for index in group] for group in groups], backend, capacity, bill)
    by_index = {
        index: each for group, own in zip(groups, found, strict=True) for index, each in zip(group, own, strict=True)
    }
    return [by_index[index] for index in range(len(asks))]


def _windowed(name: str, ask: Ask, backend: Backend, capacity: int, bill: Bill) -> Outcome:
    """A window that the backend still finds too long starts the reading again with smaller ones."""
    while True:
        parts = [window for window in windows(ask, capacity) if window.ask.questions]
        found = [each[0] for each in _apart([[(name, part.ask)] for part in parts], backend, None, bill)]
        errors = [each for each in found if isinstance(each, Exception)]
        if not errors:
            return gathered(
                ask, [(part, each[0]) for part, each in zip(parts, found, strict=True) if isinstance(each, list)]
            )
        if capacity < _LEAST_CAPACITY or not all(isinstance(error, TooLong) for error in errors):
            return errors[0]
        capacity //= 2


def _apart(groups: list[list[Named]], backend: Backend, capacity: int | None, bill: Bill) -> list[list[Outcome]]:
    """Each group on its own. Without a capacity they are windows of one check, which one failure spoils."""
    failures: list[Exception] = []
    bills = [Bill() for _ in groups]

    def one(group: list[Named], own: Bill) -> list[Outcome]:
        try:
            if capacity:
                return _answered(group, backend, capacity, own)
            return [
                failures[0] if failures else _own(*group[0], _sent(_packed(group) or _Request({}, {}), backend, own))
            ]
        except Exception as error:
            failures.append(error)
            return [error] * len(group)

    if backend.remote:
        from concurrent.futures import ThreadPoolExecutor

        pool = ThreadPoolExecutor(_PARALLEL)
        try:
            found = list(pool.map(one, groups, bills))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
    else:
        found = list(map(one, groups, bills))
    for own in bills:
        bill.add(own, own.requests)
    return found


def _packed(asks: list[Named]) -> _Request | None:
    """None if two checks mean different things by one key or id."""
    state: dict[str, Any] = {}
    questions: dict[str, Question] = {}
    count = 0
    for name, ask in asks:
        for key, value in ask.state.items():
            if (held := state.setdefault(key, value)) is not value and held != value:
                return None
        for id, question in ask.questions.items():
            questions[f"{name}.{id}"] = question
        count += len(ask.questions)
    return _Request(state, questions) if len(questions) == count else None


def _sent(request: _Request, backend: Backend, bill: Bill) -> Answers:
    if len(request.questions) > backend.max_questions:
        items, step = list(request.questions.items()), backend.max_questions
        batches = (_Request(request.state, dict(items[at : at + step])) for at in range(0, len(items), step))
        return {id: answer for batch in batches for id, answer in _sent(batch, backend, bill).items()}
    try:
        reply = backend.answer(request.state, request.questions)
    except Exception:
        bill.requests += 1
        raise
    bill.add(reply)
    return reply.answers


def _own(name: str, ask: Ask, answers: Mapping[str, Any]) -> Outcome:
    """A check's answers, if every one is there and in range. None is ever guessed or clamped."""
    own: dict[str, Any] = {}
    for id, question in ask.questions.items():
        answer = answers.get(f"{name}.{id}")
        if question.kind == "yes_no":
            own[id] = answer if type(answer) in (float, int) and 0 <= answer <= 1 else None  # type: ignore[operator]
        else:
            own[id] = _distribution(answer, len(question.options))
        if own[id] is None:
            problem = "did not answer {}." if answer is None else "answered {} with {}, which is out of range."
            return EvxError("backend_answer", "The backend " + problem.format(id, repr(answer)[:80]))
    return [own]


def _distribution(answer: Any, count: int) -> tuple[float, ...] | None:
    """Probabilities may have been rounded, so their sum need only be near 1."""
    if not isinstance(answer, (tuple, list)) or len(answer) != count:
        return None
    for each in answer:
        if type(each) not in (float, int) or not 0 <= each <= 1:
            return None
    total = sum(answer)
    if abs(total - 1) < 1e-9:
        return tuple(answer)
    return tuple(each / total for each in answer) if abs(total - 1) <= 0.05 else None
