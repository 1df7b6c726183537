"""What a provider's prompt cache charges, in units of one uncached input token."""

from typing import NamedTuple

from turnfold_core.formats.request import Request
from turnfold_core.protocol import Prices

_USUAL_READ = 0.1
_USUAL_MARKED_WRITE = 1.25
_LONG_WRITE = 1.6  # times the write price; Anthropic's for an hour
_UNMARKED_SECONDS = 600


class CacheTerms(NamedTuple):
    read: float
    write: float
    seconds: float

    @classmethod
    def of(cls, request: Request, prices: Prices | None) -> "CacheTerms":
        markers = request.markers
        read, write = _USUAL_READ, _USUAL_MARKED_WRITE if markers else 1
        if prices and prices.input:
            read = read if prices.cache_read is None else prices.cache_read / prices.input
            write = prices.cache_write / prices.input if prices.cache_write else write
        own_seconds = markers[-1].seconds if markers else _UNMARKED_SECONDS
        seconds = request.api.cache_seconds(request.body) or own_seconds
        return cls(read, write * _LONG_WRITE if write > 1 and seconds >= 3600 else write, seconds)
