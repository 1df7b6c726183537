"""What a usage costs, in US dollars."""

from dataclasses import dataclass
from math import inf
from typing import NamedTuple

from turnfold_core.formats.base import LIFETIMES
from turnfold_core.protocol import Prices, Usage

USUAL_READ, USUAL_WRITE = 0.1, 1.25  # times the price of input
_LONG_WRITES = {LIFETIMES["1h"]: 1.6, LIFETIMES["12h"]: 2.0}  # times the price of a short one


class LongRate(NamedTuple):
    """What some models charge for a long request, as multiples of their usual prices."""

    start: float = inf  # the input tokens past which it applies
    input: float = 1
    output: float = 1


@dataclass(frozen=True)
class Tariff:
    """Where the prices do not say what a cache read or write costs, it costs the usual."""

    prices: Prices
    long_rate: LongRate = LongRate()  # noqa: RUF009 (immutable)

    def cost(self, usage: Usage, lifetime: float = 0) -> float:
        """Prices input and output. `lifetime` is that of the writes, unless the usage tells."""
        output = usage.output_tokens * self.prices.output * self._rate(usage).output
        return self.input_cost(usage, lifetime) + output / 1e6

    def input_cost(self, usage: Usage, lifetime: float = 0) -> float:
        """As `cost`, without the output."""
        prices = self.prices
        read = USUAL_READ * prices.input if prices.cache_read is None else prices.cache_read
        write = prices.cache_write or USUAL_WRITE * prices.input
        written = _as_short(usage, lifetime) if write > prices.input else usage.cache_write_tokens
        usual = usage.input_tokens * prices.input + usage.cache_read_tokens * read + written * write
        return usual * self._rate(usage).input / 1e6

    def _rate(self, usage: Usage) -> LongRate:
        return self.long_rate if usage.all_input_tokens > self.long_rate.start else LongRate()


# For a model without prices: its cost in millions of uncached input tokens, at the usual ratios.
UNPRICED = Tariff(Prices(input=1))


def surcharge(lifetime: float) -> float:
    """The price of a write that lasts so many seconds, as a multiple of a short one's."""
    return _LONG_WRITES.get(int(lifetime), 1)


def _as_short(usage: Usage, lifetime: float) -> float:
    """The short writes that would cost as much as the usage's own."""
    if (for_an_hour := usage.hour_cache_write_tokens) is None:
        return usage.cache_write_tokens * surcharge(lifetime)
    return usage.cache_write_tokens + for_an_hour * (surcharge(LIFETIMES["1h"]) - 1)
