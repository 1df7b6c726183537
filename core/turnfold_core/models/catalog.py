"""Context windows and prices of hosted models, from genai-prices."""

from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, NamedTuple

from turnfold_core.cache.tariff import LongRate, Tariff
from turnfold_core.formats.profile import profile_of
from turnfold_core.protocol import Prices


class Listing(NamedTuple):
    context_window: int | None = None
    prices: Prices | None = None
    long_rate: LongRate = LongRate()

    @property
    def tariff(self) -> Tariff | None:
        return Tariff(self.prices, self.long_rate) if self.prices else None

    def times(self, factor: float) -> "Listing":
        if factor == 1 or not self.prices:
            return self
        scaled = {name: price * factor for name, price in self.prices if price is not None}
        return self._replace(prices=Prices(**scaled))


def _snapshot() -> Any:
    from genai_prices.data_snapshot import get_snapshot  # slow, and many commands never need it

    return get_snapshot()


@lru_cache(256)
def look_up(model: str, provider: str | None) -> Listing | None:
    """Finds a model at its seller. One that the catalog lacks there is priced as at its maker."""
    last_part = model.rpartition("/")[2]
    on_bedrock = [("aws", last_part.removesuffix("[1m]"))] if "anthropic." in last_part else []
    for seller, name in ((provider, model), *on_bedrock, (None, profile_of(model).name)):
        with suppress(LookupError):
            _, found = _snapshot().find_provider_model(name, None, seller, None)
            listed = found.get_prices(datetime.now(UTC))
            return Listing(found.context_window, _prices(listed), _long_rate(listed))
    return None


def models_of(provider: str) -> list[str]:
    sellers = [seller for seller in _snapshot().providers if seller.id == provider]
    return [model.id for seller in sellers for model in seller.models if not model.deprecated]


def _prices(listed: Any) -> Prices | None:
    def price(unit: str) -> float | None:
        value = getattr(listed, f"{unit}_mtok", None)
        return None if value is None else float(getattr(value, "base", value))

    if (base := price("input")) is None:
        return None
    return Prices(
        input=base,
        output=price("output") or 0,
        cache_read=price("cache_read"),
        cache_write=price("cache_write"),
    )


def _long_rate(listed: Any) -> LongRate:
    def factor(price: Any) -> float:
        tiers = getattr(price, "tiers", None)
        return float(tiers[0].price / price.base) if tiers and price.base else 1

    if not (tiers := getattr(listed.input_mtok, "tiers", None)):
        return LongRate()
    return LongRate(tiers[0].start, factor(listed.input_mtok), factor(listed.output_mtok))
