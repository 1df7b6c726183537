"""Context windows and prices of hosted models, from genai-prices."""

from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, NamedTuple

from turnfold_core.protocol import Prices, Usage


class Listing(NamedTuple):
    context_window: int | None
    prices: Prices | None
    long_rate: tuple[int, float] | None  # the input tokens past which prices rise, and by what
    long_prices: Prices | None = None  # of such a request, whose output rises by less


def _snapshot() -> Any:
    from genai_prices.data_snapshot import get_snapshot  # slow, and many commands never need it

    return get_snapshot()


@lru_cache(256)
def look_up(model: str, provider: str | None) -> Listing | None:
    """A gateway that the catalog does not know is priced as the model's maker."""
    for seller, name in ((provider, model), (None, model.rpartition("/")[2])):
        with suppress(LookupError):
            _, found = _snapshot().find_provider_model(name, None, seller, None)
            listed = found.get_prices(datetime.now(UTC))
            long_rate = _long_rate(listed.input_mtok)
            long_prices = _prices(listed, is_long=True) if long_rate else None
            return Listing(found.context_window, _prices(listed), long_rate, long_prices)
    return None


def models_of(provider: str) -> list[str]:
    sellers = [seller for seller in _snapshot().providers if seller.id == provider]
    return [model.id for seller in sellers for model in seller.models if not model.deprecated]


def cost(usage: Usage, prices: Prices) -> float:
    read = prices.input if prices.cache_read is None else prices.cache_read
    return (
        usage.input_tokens * prices.input
        + usage.output_tokens * prices.output
        + usage.cache_read_tokens * read
        + usage.cache_write_tokens * (prices.cache_write or prices.input)
    ) / 1e6


def _prices(listed: Any, *, is_long: bool = False) -> Prices | None:
    def price(unit: str) -> float | None:
        value = getattr(listed, f"{unit}_mtok", None)
        if is_long and (tiers := getattr(value, "tiers", None)):
            return float(tiers[0].price)
        return None if value is None else float(getattr(value, "base", value))

    if (base := price("input")) is None:
        return None
    return Prices(
        input=base,
        output=price("output") or 0,
        cache_read=price("cache_read"),
        cache_write=price("cache_write"),
    )


def _long_rate(price: Any) -> tuple[int, float] | None:
    tiers = getattr(price, "tiers", None)
    return (tiers[0].start, float(tiers[0].price / price.base)) if tiers and price.base else None
