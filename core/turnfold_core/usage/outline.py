"""Describes a request for people: which of its turns are folded, and how."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby

from turnfold_core.formats.request import Request
from turnfold_core.store.sessions import StretchRow
from turnfold_core.view.apply import apply, sent_before
from turnfold_core.view.view import Fold, Shape, View

_DONE = {
    Shape.SHORTENED: ("result shortened", "results shortened"),
    Shape.CLEARED: ("result cleared by the provider", "results cleared by the provider"),
    Shape.OMITTED: ("run of calls left out", "runs of calls left out"),
    Shape.REPLY: ("reply left out", "replies left out"),
}
_NOTHING_TO_FOLD = "holds nothing that the agent can do without, or too little to gain"


def stretches(view: View, request: Request, why_kept: str) -> Iterator[StretchRow]:
    """One row for each turn with folds, and one for each run of turns without.

    `why_kept` is the planner's reason for leaving the turns after the last fold.
    """
    turns, sent = request.turns, apply(view, request)
    starts = [turn.start for turn in turns]
    folds: dict[int, list[Fold]] = defaultdict(list)
    for fold in view.spans:
        folds[bisect_right(starts, fold.span.start) - 1].append(fold)
    for key, group in groupby(range(len(turns)), lambda n: n if n in folds else None):
        numbers = list(group)
        span = range(turns[numbers[0]].start, turns[numbers[-1]].stop)
        sizes = (
            request.size(span),
            sent.size(range(*sent_before(view, request, (span.start, span.stop)))),
        )
        if key is not None:
            yield span.start, span.stop, folds[key][0].id, *sizes, _in_words(folds[key])
        else:
            why = why_kept if span.stop == len(request.messages) else _NOTHING_TO_FOLD
            yield span.start, span.stop, None, *sizes, why


def _in_words(folds: Sequence[Fold]) -> str:
    notes = {f"folded by {fold.model or 'builtin'}" for fold in folds if fold.shape is Shape.NOTE}
    counts = Counter(fold.shape for fold in folds if fold.shape in _DONE)
    return ", ".join([*notes, *(f"{n} {_DONE[shape][n > 1]}" for shape, n in counts.items())])
