"""What a provider's prompt cache charges one request, in units of one uncached input token."""

from math import inf
from typing import NamedTuple

from turnfold_core.cache.tariff import USUAL_READ, USUAL_WRITE, LongRate, Tariff, surcharge
from turnfold_core.formats.profile import ModelProfile
from turnfold_core.formats.request import Request

_UNMARKED_SECONDS = 600
_CHEAPEST_READ = 0.001  # a free read would make every saving zero
# Anthropic publishes no formula for a subscription's meter. These are users' measurements.
_METER_READ, _METER_WRITE = 0.01, 1


class CacheTerms(NamedTuple):
    read: float
    write: float
    seconds: float  # from the start of the last request that read or wrote an entry
    reads_only_markers: bool = False  # a prefix is cached only where a request marked or ended it
    long_from: float = inf  # in our tokens; a longer request costs `long_factor` times as much
    long_factor: float = 1

    def is_warm(self, last_used_at: float | None, at: float) -> bool:
        """Whether an entry is still there. `last_used_at` is None if it was never written."""
        return last_used_at is not None and at - last_used_at < self.seconds

    def scale(self, tokens: float) -> float:
        """The factor on the whole bill of a request of this size."""
        return self.long_factor if tokens > self.long_from else 1

    def cost(self, read: float, written: float) -> float:
        """The input bill of a request that reads some of its tokens, and writes the rest."""
        return (self.read * read + self.write * written) * self.scale(read + written)

    def on_claude_subscription(self) -> "CacheTerms":
        """The same cache, as a Claude subscription's meter weighs it."""
        is_cached = self.read < 1
        read = _METER_READ if is_cached else 1
        return CacheTerms(read, _METER_WRITE, self.seconds, self.reads_only_markers)


def terms_for(
    request: Request,
    profile: ModelProfile,
    tariff: Tariff | None,
    token_ratio: float = 1,
    learnt_seconds: float | None = None,
) -> CacheTerms:
    """Works out a request's terms. `learnt_seconds` replaces a lifetime that would be a guess."""
    api, body = request.api, request.body
    markers = [] if profile.own_cache_seconds else request.markers
    at_markers = bool(markers) or api.writes_cache(body)
    seconds = profile.own_cache_seconds or api.cache_seconds(body)
    seconds = seconds or (markers[-1].seconds if markers else _UNMARKED_SECONDS)
    read, write = _weights(tariff, pays_for_writes=at_markers)
    if write > 1:
        write *= surcharge(seconds)
    if api.caches_only_at_markers and not markers and not profile.own_cache_seconds:
        read = write = 1
    long_rate = tariff.long_rate if tariff else LongRate()
    return CacheTerms(
        max(read, _CHEAPEST_READ),
        write,
        seconds if markers else learnt_seconds or seconds,
        at_markers,
        long_rate.start / token_ratio,
        long_rate.input,
    )


def _weights(tariff: Tariff | None, *, pays_for_writes: bool) -> tuple[float, float]:
    """Those of a read and of a short write. What the prices leave out is taken to be usual."""
    read, write = USUAL_READ, USUAL_WRITE if pays_for_writes else 1
    if not tariff or not (prices := tariff.prices).input:
        return read, write
    return (
        read if prices.cache_read is None else prices.cache_read / prices.input,
        prices.cache_write / prices.input if prices.cache_write else write,
    )
