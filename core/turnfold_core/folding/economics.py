"""Whether an edit to history pays. Every edit has the cache written again from that point on."""

from collections.abc import Sequence
from itertools import accumulate

from turnfold_core.models.cache_terms import CacheTerms

_NEW_TOKENS = 3300  # what a fold usually adds: its form, and its share of the working set
_EAGERNESS = 0.6  # the bill hardly changes near the best moment, and earlier keeps requests smaller
_CALLS_AHEAD = 25  # how long a working set is expected to stand


def fold_pays(foldable: Sequence[int], kept: Sequence[int], terms: CacheTerms) -> bool:
    """Takes the sizes of the foldable steps and of the cached steps behind them, oldest first.

    Each call pays rent to read the foldable steps again, and about one more step joins them.
    Folding pays once that rent nears the price of writing the kept steps to the cache again, or
    sooner if it has lately risen so far that one more call would raise the average cost.
    """
    surcharge = terms.write - terms.read
    paid = sum(size * (len(foldable) - at) for at, size in enumerate(foldable))
    ahead = sum(size * (at + 1) for at, size in enumerate(foldable))
    if terms.read * max(paid, ahead) < _EAGERNESS * surcharge * (sum(kept) + _NEW_TOKENS):
        return False
    # A large step that is about to be foldable is worth waiting for. Kept, it would cost its
    # rewriting, and about as much again in rent until the next fold.
    usual = (sum(foldable) + sum(kept)) / (len(foldable) + len(kept))
    return all(
        2 * surcharge * (size - calls * usual) <= calls * terms.read * sum(foldable)
        for calls, size in enumerate(accumulate(kept), 1)
    )


def clearing_pays(dead: int, rewritten: int, terms: CacheTerms) -> bool:
    """Whether to be rid of `dead` tokens at the price of writing `rewritten` others again."""
    return dead * terms.read * _CALLS_AHEAD >= (terms.write - terms.read) * rewritten
