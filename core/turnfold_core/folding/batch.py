"""Makes the folds of one batch: forms for its spans, merges of old forms, and the working set."""

from collections.abc import Sequence
from functools import lru_cache

from turnfold_core.conversation.conversation import Conversation
from turnfold_core.conversation.message import digest
from turnfold_core.folding import economics
from turnfold_core.folding.notes import notes, working_set
from turnfold_core.folding.notes.excerpts import telling
from turnfold_core.folding.notes.names import names_in
from turnfold_core.folding.situation import Situation, room_in
from turnfold_core.models.cache_terms import CacheTerms
from turnfold_core.settings.schema import BUILTIN
from turnfold_core.view.frame import Form
from turnfold_core.view.view import Fold

_PROSE_PER_FORM = 50
_PROSE_PER_STEP = 3
_PROSE_PER_TURN = 40
_MERGED_PROSE = 600


def new_folds(
    conversation: Conversation,
    spans: Sequence[range],
    earlier: Sequence[Fold],
    situation: Situation,
    budget: int,
) -> list[Fold]:
    """A span that has a form keeps it; the others get the built-in digest."""
    told = {name for fold in earlier for name in _names(fold.form)}
    told.update(*(notes.names_said(m) for m in conversation.messages if m.user_tokens))
    folds = []
    for span, share in zip(spans, _shares(spans), strict=True):
        key = conversation.span_key(span)
        if not (form := situation.stored(key)):
            turns = sum(message.is_prompt for message in conversation[span])
            prose = (
                _PROSE_PER_FORM
                + _PROSE_PER_STEP * len(conversation.steps(span))
                + _PROSE_PER_TURN * turns
            )
            room = min(int(budget * share), room_in(conversation, span) // 2)
            form = Form(key, notes.write(conversation, span, room, told, prose), BUILTIN)
        if form.tokens < room_in(conversation, span):
            folds.append(Fold(span, form))
            told |= _names(form)
    return folds


def merged_folds(conversation: Conversation, spans: Sequence[range], budget: int) -> list[Fold]:
    """Digested afresh from the history, since notes on notes would lose more each time."""
    told: set[str] = set()
    folds = []
    for span, share in reversed(list(zip(spans, _shares(spans), strict=True))):
        written = notes.write(conversation, span, int(budget * share), told, _MERGED_PROSE * share)
        # The span may have had a longer form, which keeps its own key.
        form = Form(digest(conversation.span_key(span), *written).hex(), written, BUILTIN)
        if form.tokens < room_in(conversation, span):
            folds.append(Fold(span, form))
            told |= _names(form)
    return folds[::-1]


def with_working_set(
    conversation: Conversation, folds: Sequence[Fold], budget: int, terms: CacheTerms | None
) -> list[Fold]:
    """Adds only what is missing, which leaves the cached prefix alone, until clearing out pays.

    Without `terms`, the prefix is not cached anyway.
    """
    *older, last = folds
    wanted = working_set.choose(conversation, last.span.stop, budget)
    layers = [fold for fold in folds if fold.working_set]
    if terms and layers and not last.working_set:
        held = "\n".join(fold.working_set for fold in layers)
        lines = telling(held.split("\n"))
        added = working_set.written([p for p in wanted if not p.telling <= lines])
        whole, layered = (
            int(length / working_set.CHARACTERS_PER_TOKEN)
            for length in (len(working_set.written(wanted)), len(held) + len(added))
        )
        behind = sum(f.form.tokens for f in older if f.span.start > layers[0].span.start)
        rewritten = whole - int(len(added) / working_set.CHARACTERS_PER_TOKEN) + behind
        if layered <= budget and not economics.clearing_pays(layered - whole, rewritten, terms):
            return [*older, last._replace(working_set=added)]
    cleared = [fold._replace(working_set="") if fold.working_set else fold for fold in older]
    return [*cleared, last._replace(working_set=working_set.written(wanted))]


def _shares(spans: Sequence[range]) -> list[float]:
    """Of a budget: half by length, and half in equal parts, which favours short recent spans."""
    total = sum(map(len, spans))
    return [(len(span) / total + 1 / len(spans)) / 2 for span in spans]


@lru_cache(64)
def _names(form: Form) -> frozenset[str]:
    return frozenset(names_in("\n".join(form.notes)))
