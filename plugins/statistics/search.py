"""Bisection, for bounds that have no closed form."""

from collections.abc import Callable


def edge(holds: Callable[[float], bool], inside: float, outside: float, steps: int = 50) -> float:
    """Where a condition that holds at `inside` stops holding on the way to `outside`. Errs toward `outside`."""
    for _ in range(steps):
        middle = (inside + outside) / 2
        inside, outside = (middle, outside) if holds(middle) else (inside, middle)
    return outside
