"""Reacts when the agent fetches again what was folded."""

from dataclasses import replace

from turnfold_core.folding import forms
from turnfold_core.folding.offers import Offers, with_folds
from turnfold_core.view.apply import apply
from turnfold_core.view.rereads import rereads_among
from turnfold_core.view.results import Located, last_step, located_in
from turnfold_core.view.view import Fold, View


def with_rereads(offers: Offers, view: View) -> View:
    """Notes what the agent has just fetched again, and charges that to the view's balance."""
    request = offers.request
    if not view.folds or request.between_turns:
        return view
    newest = located_in(request, last_step(request))
    restored = [fold for one in newest if (fold := _restored(offers, view, one))]
    places = {*rereads_among(newest, view, request), *(fold.result for fold in restored)}
    if not (new := [o for o in newest if o.place in places and o.place not in view.rereads]):
        return view
    terms = offers.inputs.meters[-1]
    cost = terms.cost(apply(view, request).tokens, sum(one.use.tokens for one in new))
    return replace(
        with_folds(view, restored),
        rereads=(*view.rereads, *(one.place for one in new)),
        balance=view.balance._replace(saved=view.balance.saved - round(cost)),
    )


def _restored(offers: Offers, view: View, pointer: Located) -> Fold | None:
    """Some hosts answer a second read with "unchanged". If the first is folded, it comes back."""
    use = pointer.use
    if not use.is_unchanged or pointer.place in view.by_result:
        return None
    reads = [
        one
        for one in offers.results
        if (one.use.call.name, one.use.subject) == (use.call.name, use.subject)
        and not (one.use.is_unchanged or one.use.result.failed)
    ]
    same = [one for one in reads if one.use.call.arguments == use.call.arguments]
    for read in (same or reads)[-1:]:
        fold = forms.restored(pointer, read.use)
        if view.hides(read.place) and all(fold.form != other.form for other in view.folds):
            return fold
    return None
