"""Whether an edit to history pays. Every edit has the cache written again from that point on."""

from collections.abc import Sequence

from turnfold_core.billing import CacheTerms

_FREED = 0.9  # of a folded step; its notes and its share of the working set remain
_CALLS_AHEAD = 25  # how long a working set is expected to stand


def fold_pays(steps: Sequence[int], rewritten: int, terms: CacheTerms) -> bool:
    """`steps` are the sizes of the foldable steps, oldest first; `rewritten` stays behind them.

    Each call pays to read those steps again, and about one more step becomes foldable. Folding
    pays once that rent has added up to the price of a fold, or sooner if it has lately risen so
    far that one more call would raise the average cost of a call.
    """
    price = (terms.write - terms.read) * (rewritten + (1 - _FREED) * sum(steps))
    rent_paid = sum(size * (len(steps) - at) for at, size in enumerate(steps))
    rent_ahead = sum(size * (at + 1) for at, size in enumerate(steps))
    return terms.read * _FREED * max(rent_paid, rent_ahead) >= price


def clearing_pays(dead: int, rewritten: int, terms: CacheTerms) -> bool:
    """Whether to be rid of `dead` tokens at the price of writing `rewritten` others again."""
    return dead * terms.read * _CALLS_AHEAD >= (terms.write - terms.read) * rewritten
