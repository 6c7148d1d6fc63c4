"""Figures as people read them."""

from evx.core.kit.output import dollars, duration

UNKNOWN = "-"


def percent(rate: float) -> str:
    """Only all is 100%, and only none is 0%."""
    return f"{min(max(round(100 * rate), rate > 0), 100 - (rate < 1 - 1e-9))}%"


def between(interval: tuple[float, ...]) -> str:
    return f"{100 * interval[0]:.0f}\N{EN DASH}{100 * interval[1]:.0f}%"


def money(amount: float | None) -> str:
    return UNKNOWN if amount is None else dollars(amount)


def elapsed(seconds: float | None) -> str:
    if seconds is None:
        return UNKNOWN
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.1f} s" if seconds < 60 else duration(seconds)


def number(value: float | None) -> str:
    return UNKNOWN if value is None else f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
