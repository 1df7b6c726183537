"""What a call would have been billed with folding, worked out from what it was billed without."""

from typing import NamedTuple

from turnfold.replay.recording import Billed, Route
from turnfold_core.models import catalog
from turnfold_core.protocol import Prices, Usage

_HOUR_SECONDS = 3600
_HOUR_WRITE = 2  # times the input price
# For a model without prices, as multiples of its input price.
_USUAL_PRICES = Prices(input=1, cache_read=0.1, cache_write=1.25)


class Effect(NamedTuple):
    """What folding did to one request."""

    removed: int = 0  # tokens, as the provider counts them
    broken_share: float = 0  # of the conversation as sent: what lies behind a new edit


def folded(recorded: Billed, effect: Effect, prefix: int, route: Route) -> Billed:
    """The cache serves no more than it did in the log, so a real miss is a miss here too.

    What was removed is taken from the cheap part that was read, as far as there is one beyond the
    `prefix` of system prompt and tools. A new edit then ends the reading where it begins.
    """
    total = recorded.input - effect.removed
    read = min(total, max(recorded.read - effect.removed, min(recorded.read, prefix)))
    if effect.broken_share:
        broken = round(max(0, total - prefix) * effect.broken_share)
        read = min(read, max(0, total - broken))
    return _with_fresh(recorded._replace(read=read), total - read, route)


def assumed(tokens: int, cached: int, output: int, *, route: Route, writes: bool) -> Billed:
    """For a call whose log has no usage. `writes` is whether its provider charges for writing."""
    usage = Billed(read=cached, output=output)
    fresh = tokens - cached
    if writes and not route.marker:
        return usage._replace(written=fresh)
    return _with_fresh(usage, fresh, route)


def _with_fresh(usage: Billed, fresh: int, route: Route) -> Billed:
    """Sets the input that is not read from the cache, at the prices that the call paid for such."""
    uncached, written, for_an_hour = usage.uncached, usage.written, usage.written_for_an_hour
    is_cached = written or for_an_hour or (route.marker and (usage.read or not uncached))
    if not is_cached:
        return usage._replace(uncached=fresh)
    uncached = min(uncached, fresh)
    if written or for_an_hour:
        for_an_hour = round((fresh - uncached) * for_an_hour / (written + for_an_hour))
    elif route.marker and route.marker.seconds >= _HOUR_SECONDS:
        for_an_hour = fresh - uncached
    written = fresh - uncached - for_an_hour
    return usage._replace(uncached=uncached, written=written, written_for_an_hour=for_an_hour)


def listing(route: Route) -> catalog.Listing:
    found = catalog.look_up(route.model, route.provider or None) if route.model else None
    return found or catalog.Listing(None, None, None)


def dollars(usage: Billed, route: Route) -> float | None:
    _, prices, long_rate, long_prices = listing(route)
    if long_rate and usage.input > long_rate[0]:
        prices = long_prices
    return _cost(usage, prices) if prices else None


def input_bill(usage: Billed, route: Route) -> float:
    """In uncached input tokens, which needs no prices."""
    usage, prices = usage._replace(output=0), listing(route).prices
    if prices and prices.input:
        return (dollars(usage, route) or 0) * 1e6 / prices.input
    return _cost(usage, _USUAL_PRICES) * 1e6


def _cost(usage: Billed, prices: Prices) -> float:
    plain = Usage(
        input_tokens=usage.uncached + _HOUR_WRITE * usage.written_for_an_hour,
        cache_read_tokens=usage.read,
        cache_write_tokens=usage.written,
        output_tokens=usage.output,
    )
    return catalog.cost(plain, prices)
