"""What a provider's prompt cache charges, in units of one uncached input token."""

from math import inf
from typing import NamedTuple

from turnfold_core.formats.base import LIFETIMES
from turnfold_core.formats.request import Request
from turnfold_core.models import catalog
from turnfold_core.models.endpoint import Endpoint

_USUAL_READ = 0.1
_USUAL_MARKED_WRITE = 1.25
_LONG_WRITES = {LIFETIMES["1h"]: 1.6, LIFETIMES["12h"]: 2.0}  # times the price of a short one
_UNMARKED_SECONDS = 600
_CHEAPEST_READ = 0.001  # a free read would make every saving zero


class CacheTerms(NamedTuple):
    read: float
    write: float
    seconds: float
    reads_only_markers: bool = False  # a prefix is cached only where a request marked or ended it
    long_from: float = inf  # in our tokens; a longer request costs `long_factor` times as much
    long_factor: float = 1

    @classmethod
    def of(cls, request: Request, endpoint: Endpoint) -> "CacheTerms":
        api, markers, prices = request.api, request.markers, endpoint.prices
        at_markers = bool(markers) or api.writes_cache(request.body)
        read, write = _USUAL_READ, _USUAL_MARKED_WRITE if at_markers else 1
        if prices and prices.input:
            read = read if prices.cache_read is None else prices.cache_read / prices.input
            write = prices.cache_write / prices.input if prices.cache_write else write
        seconds = api.cache_seconds(request.body)
        seconds = seconds or (markers[-1].seconds if markers else _UNMARKED_SECONDS)
        if write > 1:
            write *= _LONG_WRITES.get(seconds, 1)
        if api.caches_only_at_markers and not markers:
            read = write = 1
        listing = catalog.look_up(endpoint.model, endpoint.provider or None)
        long_from, long_factor = (listing and listing.long_rate) or (inf, 1)
        return cls(
            max(read, _CHEAPEST_READ),
            write,
            # A lifetime that the request states is kept exactly; any other is a guess.
            seconds if markers else endpoint.lessons.cache_seconds or seconds,
            at_markers,
            long_from / endpoint.token_ratio,
            long_factor,
        )

    def scale(self, tokens: int) -> float:
        return self.long_factor if tokens > self.long_from else 1
