"""For the little that must happen beside the record even when a trial runs on another machine."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

link: Callable[[Callable[[], Any]], Any] | None = None  # Set in a worker's process.


def on_driver(function: Callable[P, T]) -> Callable[P, T]:
    """Run a module's function in the process that holds the record. Its arguments and its result must pickle."""

    @functools.wraps(function)
    def call(*arguments: P.args, **named: P.kwargs) -> T:
        found: T = link(functools.partial(call, *arguments, **named)) if link else function(*arguments, **named)
        return found

    return call
