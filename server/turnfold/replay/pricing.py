"""What a call's usage comes to: in dollars, in uncached input tokens, and on a plan's meter."""

from turnfold.replay.recording import Billed, LoggedTarget
from turnfold_core.cache.tariff import UNPRICED, Tariff
from turnfold_core.cache.terms import CacheTerms
from turnfold_core.models import catalog
from turnfold_core.protocol import Prices

_METER = CacheTerms(read=0, write=1, seconds=0).on_claude_subscription()


def listing(target: LoggedTarget) -> catalog.Listing:
    found = catalog.look_up(target.model, target.provider or None) if target.model else None
    return found or catalog.Listing()


def dollars(billed: Billed, target: LoggedTarget) -> float | None:
    tariff = listing(target).tariff
    return tariff.cost(billed.usage) if tariff else None


def input_bill(billed: Billed, target: LoggedTarget) -> float:
    """In uncached input tokens, which needs no prices."""
    tariff = _tariff_or_usual(target)
    return tariff.input_cost(billed.usage) * 1e6 / tariff.prices.input


def on_meter(billed: Billed, target: LoggedTarget) -> float:
    """As a Claude subscription counts it, in dollars' worth of uncached input and output."""
    listed = _tariff_or_usual(target).prices
    read, write = listed.input * _METER.read, listed.input * _METER.write
    prices = Prices(input=listed.input, output=listed.output, cache_read=read, cache_write=write)
    return Tariff(prices).cost(billed.usage)


def _tariff_or_usual(target: LoggedTarget) -> Tariff:
    tariff = listing(target).tariff
    return tariff if tariff and tariff.prices.input else UNPRICED
