"""Evals on one sample."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from evx.core.asking import Backend, Bill, settle
from evx.core.errors import EvxError
from evx.plugins.backends.choosing import chosen
from evx.verifiers.decisions.base import OUTCOMES, Eval, Result
from evx.verifiers.decisions.catalog import resolved
from evx.verifiers.decisions.sample import Sample

if TYPE_CHECKING:
    from concurrent.futures import Executor

T = TypeVar("T")


class Report:
    """One result for each eval, also as `report.grounded` or `report["grounded"]`. True only if all passed."""

    def __init__(self, results: list[Result], usage: Bill) -> None:
        self.results, self.usage = results, usage

    @property
    def passed(self) -> bool:
        return all(self.results)

    @property
    def failures(self) -> list[Result]:
        """All that did not pass, the errored and the skipped too."""
        return [result for result in self.results if not result]

    def __bool__(self) -> bool:
        return self.passed

    def __iter__(self) -> Iterator[Result]:
        return iter(self.results)

    def __getitem__(self, name: str) -> Result:
        return {result.name: result for result in self.results}[name]

    def __getattr__(self, name: str) -> Result:
        for result in self.__dict__.get("results", ()):
            if isinstance(result, Result) and result.name == name:
                return result
        raise AttributeError(f"there is no result named {name!r}")

    def to_dict(self) -> dict[str, Any]:
        return {"results": {result.name: result.__dict__ for result in self.results}, "usage": self.usage.to_dict()}

    def __str__(self) -> str:
        width = max(len(result.name) for result in self.results)
        lines = (f"{each.name:{width}}  {each.status:7}  {each.words}" for each in self.results)
        return "\n".join([*lines, "", spent(self.usage)])


def evaluate(sample: Any, evals: Any, backend: Backend | str | None = None) -> Report:
    """`evals` holds evals, names, paths or declarations. What goes wrong with the sample or the backend is errored."""
    return judged(sample, resolved(evals), lambda: chosen(backend))


async def aevaluate(sample: Any, evals: Any, backend: Backend | str | None = None) -> Report:
    return await in_thread(lambda: evaluate(sample, evals, backend))


def judged(sample: Any, evals: Sequence[Eval], backend: Backend | Callable[[], Backend]) -> Report:
    try:
        sample = sample if isinstance(sample, Sample) else Sample(sample)
    except EvxError as error:
        return unreadable(evals, error.message)
    bill = Bill()
    results = settle(sample, evals, backend, bill, OUTCOMES)
    for each, own in zip(evals, results, strict=True) if sample.findings else ():
        each.conceal(sample, own, results)
    return Report(results, bill)


def unreadable(evals: Sequence[Eval], reason: str) -> Report:
    return Report([Result(each.name, error=reason) for each in evals], Bill())


def spent(bill: Bill) -> str:
    if not bill.backend:
        return "No model was asked."
    judge = "mock (scripted answers, no judgment)" if bill.backend == "mock" else bill.backend
    tokens = "tokens unknown" if bill.input_tokens is None else f"{bill.input_tokens:,} tokens read"
    cost = "cost unknown" if bill.cost_usd is None else f"${bill.cost_usd:.{5 if 0 < bill.cost_usd < 0.1 else 2}f}"
    return f"Judge: {judge} | {bill.requests:,} request{'s' * (bill.requests != 1)} | {tokens} | {cost}"


async def in_thread(work: Callable[[], T]) -> T:
    import asyncio

    return await asyncio.get_running_loop().run_in_executor(_threads(), work)


@functools.cache
def _threads() -> Executor:
    """asyncio's own pool is sized for work on the CPU, and these threads mostly wait."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(64, "evx-judge")
