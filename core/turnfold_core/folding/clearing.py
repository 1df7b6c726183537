"""Makes room inside one of Claude's turns, by asking Anthropic to clear old results itself.

That is the one edit which leaves the turn's thinking valid. It takes every result up to some point,
so what must stay of each is restated at the end of the newest result. It saves no money on an
ordinary turn, and is used for room alone.
"""

from collections import defaultdict
from dataclasses import replace

from turnfold_core.folding import forms
from turnfold_core.folding.activity import UNUSED_BEFORE_AN_EDIT
from turnfold_core.folding.offers import Offers, with_folds
from turnfold_core.formats.anthropic_clearing import is_worth_clearing
from turnfold_core.formats.edits import Edit
from turnfold_core.hosts.base import Kind
from turnfold_core.view.results import Located
from turnfold_core.view.view import Place, Shape, View

LONG_TURN = 150_000  # tokens of results, past which models begin to lose track


def for_long_turn(offers: Offers, view: View) -> View:
    """Clears the old results of a turn whose own have passed `LONG_TURN`."""
    request = offers.request
    if request.tokens < LONG_TURN or request.size(turn := request.turns[-1]) < LONG_TURN:
        return view
    own = [one for one in offers.results if one.place.at in turn and not view.hides(one.place)]
    if sum(one.use.tokens for one in own) < LONG_TURN:
        return view
    cleared = up_to(offers, view, min(request.replies[-UNUSED_BEFORE_AN_EDIT:]))
    gain = offers.size(view, view) - offers.size(cleared, view)
    return cleared if gain >= LONG_TURN / 3 else view


def up_to(offers: Offers, view: View, cut: int) -> View:
    """Clears the results before `cut`. `view` itself where the provider cannot be asked."""
    request, anchor = offers.request, offers.anchor
    if not anchor or Edit.CLEARING in view.refused or not request.api.can_clear(request.body):
        return view
    done = max(view.cleared, default=Place(-1)).at
    old = [one for one in offers.results if one.place.at < cut and one.place.at not in view.removed]
    # A tool's first result decides, since excluding the tool later would bring results back.
    first_uses = {one.use.call.name: one for one in reversed(old)}
    kept_tools = view.kept_tools | {
        name for name, one in first_uses.items() if one.place.at > done and _is_spared(offers, one)
    }
    notices: dict[Place | None, list[str]] = defaultdict(list)
    for fold in view.folds:
        notices[fold.anchor].append(fold.form)
    folds = []
    for one in old:
        use, added = one.use, list(filter(None, notices[one.place]))
        is_counted = added or use.attached or is_worth_clearing(use.result.text)
        if one.place.at > done and use.call.name not in kept_tools and is_counted:
            text = "\n".join(filter(None, [_kept_of(offers, view, one), *added]))
            folds.append(forms.cleared(one, text, anchor))
    return replace(with_folds(view, folds), kept_tools=kept_tools) if folds else view


def in_place(offers: Offers, view: View) -> View:
    """Shortens the cleared results where they stand, and stops asking the provider."""
    if not view.cleared:
        return view
    cleared = set(view.cleared)
    folds = tuple(fold for fold in view.folds if fold.shape is not Shape.CLEARED)
    view = replace(view, folds=folds, kept_tools=frozenset())
    results = (o for o in offers.whole(view) if o.place in cleared and not offers.stays(o))
    return with_folds(view, (offer.fold for offer in offers.shortenings(results)))


def _is_spared(offers: Offers, one: Located) -> bool:
    """Whether its tool gives answers and reports, which should stay with their calls."""
    if one.use.kind in (Kind.READ, Kind.SEARCH, Kind.SHELL, Kind.EDIT):
        return False
    return offers.kept_of(one) is one.use.result.text


def _kept_of(offers: Offers, view: View, one: Located) -> str:
    if fold := view.by_result.get(one.place):
        return fold.form
    return "" if one.use.is_confirmed_edit else offers.kept_of(one)
