"""What tokens cost, from the list prices that ship with genai-prices. Nothing is fetched."""

import functools

import attrs

from evx.core.trace import Usage

_SAMPLE = 1000  # Small enough for a model's base tier, which applies to a request and not to a trial's total.


def priced(usage: Usage, model: str | None) -> Usage:
    """Fill in a cost that the agent did not report, where the model and the tokens are known."""
    if usage.cost_usd is not None or usage.input_tokens is None or usage.output_tokens is None or not model:
        return usage
    if (rates := _rates(model)) is None:
        return usage
    read, written = usage.cache_read_tokens or 0, usage.cache_write_tokens or 0
    counts = usage.input_tokens - read - written, read, written, usage.output_tokens
    return attrs.evolve(usage, cost_usd=round(sum(n * rate for n, rate in zip(counts, rates, strict=True)), 8))


@functools.cache
def _rates(model: str) -> tuple[float, ...] | None:
    """Dollars for one token of fresh input, cache read, cache write and output."""
    import genai_prices

    samples = [
        {"input_tokens": _SAMPLE},
        {"input_tokens": _SAMPLE, "cache_read_tokens": _SAMPLE},
        {"input_tokens": _SAMPLE, "cache_write_tokens": _SAMPLE},
        {"output_tokens": _SAMPLE},
    ]
    try:
        prices = [genai_prices.calc_price(genai_prices.Usage(**each), model.rpartition("/")[2]) for each in samples]
    except LookupError:
        return None
    return tuple(float(price.total_price) / _SAMPLE for price in prices)
