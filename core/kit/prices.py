"""What tokens cost, from the list prices that ship with genai-prices. Nothing is fetched."""

import functools

from evx.core.trace import Price, Usage

_SAMPLE = 1000  # Small enough for a model's base tier, which applies to a request and not to a trial's total.


def priced(usage: Usage, model: str | None) -> Usage:
    """Fill in a cost that the agent did not report, where the model and the tokens are known."""
    if usage.cost_usd is None and usage.output_tokens is not None and model and (price := list_price(model)):
        return price.applied(usage)
    return usage


@functools.cache
def list_price(model: str) -> Price | None:
    import genai_prices

    def per_million(*kinds: str) -> float:
        sample = genai_prices.Usage(**dict.fromkeys(kinds, _SAMPLE))
        return float(genai_prices.calc_price(sample, model.rpartition("/")[2]).total_price) * 1e6 / _SAMPLE

    try:
        return Price(
            input=per_million("input_tokens"),
            output=per_million("output_tokens"),
            cache_read=per_million("input_tokens", "cache_read_tokens"),
            cache_write=per_million("input_tokens", "cache_write_tokens"),
        )
    except LookupError:
        return None
