"""Where the marks of each plot go. The templates draw them."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from evx.core.kit.output import points
from evx.core.kit.report import Effect, Phrase
from evx.plugins.reports import figures
from evx.plugins.reports.cells import Cell

LEFT, RIGHT, TOP, BOTTOM = 48, 444, 14, 206  # Of the plotting area, in a view of 460 by 250.
Tick = tuple[float, str]


class Band(NamedTuple):
    xs: list[Tick]
    ys: list[Tick]
    area: str
    line: str
    zero: float
    end: tuple[float, float, float, float]  # Its x, and the y of the effect and of the interval's ends.


class Dot(NamedTuple):
    x: float
    y: float
    low: float
    high: float
    cell: Cell
    value: str
    number: int
    mark: int  # Dots that would hide each other share one.


class Scatter(NamedTuple):
    xs: list[Tick]
    ys: list[Tick]
    label: Phrase
    dots: list[Dot]


def band(effect: Effect) -> Band:
    """The effect and its interval, against the pairs so far."""
    last = effect.points[-1]
    x, y = _scale(0, last.pairs, LEFT, RIGHT), _scale(-1, 1, BOTTOM, TOP)
    edges = [(each.pairs, each.high) for each in effect.points] + [(e.pairs, e.low) for e in effect.points[::-1]]
    return Band(
        xs=[(x(at), f"{at:,.0f}") for at in _steps(last.pairs, 1) if at <= last.pairs],
        ys=[(y(at), points(at) if at else "0") for at in (-1, -0.5, 0, 0.5, 1)],
        area=" ".join(f"{x(pairs)},{y(edge)}" for pairs, edge in edges),
        line=" ".join(f"{x(each.pairs)},{y(each.effect)}" for each in effect.points),
        zero=y(0),
        end=(x(last.pairs), y(last.effect), y(last.low), y(last.high)),
    )


def scatter(cells: Sequence[Cell]) -> Scatter | None:
    """Success against the best measure of cost that every cell has."""
    cells = [cell for cell in cells if cell.passed.total > cell.skipped]
    measures: list[tuple[str, Phrase, Callable[[float], str]]] = [
        ("cost_usd", Phrase("Mean cost of a trial"), lambda value: f"${value:.3g}"),
        ("tokens", Phrase("Mean tokens of a trial"), figures.number),
        ("seconds", Phrase("Mean time of a trial"), figures.elapsed),
    ]
    for name, label, spell in measures if cells else ():
        if None not in (values := [getattr(cell, name) for cell in cells]) and max(values) > 0:
            steps = _steps(max(values) * 1.05)
            x, y = _scale(0, steps[-1], LEFT, RIGHT), _scale(0, 1, BOTTOM, TOP)
            dots: list[Dot] = []
            for cell, value in zip(cells, values, strict=True):
                at, (low, high) = (x(value), y(cell.passed.rate)), cell.interval or (cell.passed.rate,) * 2
                near = (dot.mark for dot in dots if math.dist(at, (dot.x, dot.y)) < 12)
                mark = next(near, len({dot.mark for dot in dots}))
                dots.append(Dot(*at, y(low), y(high), cell, spell(value), len(dots) + 1, mark))
            ys = [(y(at), figures.percent(at)) for at in (0, 0.25, 0.5, 0.75, 1)]
            return Scatter([(x(at), spell(at) if at else "0") for at in steps], ys, label, dots)
    return None


def _scale(low: float, high: float, start: float, end: float) -> Callable[[float], float]:
    return lambda value: round(start + (value - low) / (high - low) * (end - start), 1)


def _steps(top: float, least: float = 0) -> list[float]:
    """Round values from 0 to at least the top."""
    unit = 10 ** math.floor(math.log10(top / 5))
    step = max(least, next(unit * factor for factor in (1, 2, 5, 10) if unit * factor * 5 >= top))
    return [step * index for index in range(math.ceil(top / step) + 1)]
