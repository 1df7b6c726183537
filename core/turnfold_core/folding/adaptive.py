"""The `adaptive` strategy: folds old steps, inside the turn in progress too, when that pays."""

from collections.abc import Sequence
from dataclasses import replace

from turnfold_core.conversation.conversation import Conversation
from turnfold_core.folding import batch, economics, turns
from turnfold_core.folding.recent import gaps, open_spans, up_to_reasoning
from turnfold_core.folding.situation import MID_TURN, Plan, Situation, room_in
from turnfold_core.settings.schema import BUILTIN
from turnfold_core.view.frame import PREFACE_TOKENS
from turnfold_core.view.view import Fold, View

_FULL = 0.8  # of the window; the rest is for the reply, and for tokenizers that count more
_SMALLEST_SPAN = 200
# Each of these is the lesser of a size and a share of the window.
_FORMS = (12_000, 1 / 4)
_WORKING_SET = (20_000, 1 / 6)
_MERGED = 0.6  # of the forms' share, so that there is room to append again
_WORTH_MERGING = 6000  # below their share, forms are merged when they have grown this much


def plan(conversation: Conversation, earlier: View, situation: Situation) -> Plan:
    size = _size(conversation, earlier.folds)
    limit = situation.window * _FULL if situation.window else float("inf")
    is_urgent = size > limit
    by_model = _turns_for_model(conversation, earlier, situation)
    jobs = tuple(s for s in by_model if not situation.stored(conversation.span_key(s)))
    if situation.must_wait and not is_urgent:
        return Plan(earlier, jobs, MID_TURN)
    spans = _spans(conversation, earlier, by_model, is_urgent=is_urgent)
    if spans and situation.opens_with_reasoning and not is_urgent:
        spans[-1] = up_to_reasoning(conversation, spans[-1])
    if not is_urgent and (reason := _reason_to_wait(conversation, spans, situation)):
        return Plan(earlier, jobs, reason)

    folds = _folded(conversation, earlier.folds, spans, situation, limit)
    if _size(conversation, folds) >= size:
        folds = earlier.folds
    size, warning = _size(conversation, folds), None
    if situation.window and size > situation.window:
        warning = (
            "The user's text and the last ten tool results, which are never folded, leave the"
            f" request at about {size:,} tokens: past the context window of {situation.window:,}."
        )
    return Plan(
        replace(earlier, folds=folds),
        tuple(job for job in jobs if job.start >= (folds[-1].span.stop if folds else 0)),
        "a form would be no smaller than its steps" if folds is earlier.folds else None,
        warning,
        is_urgent,
    )


def _turns_for_model(
    conversation: Conversation, earlier: View, situation: Situation
) -> list[range]:
    """A configured model writes the forms of finished turns that are still whole."""
    settings = situation.settings
    if settings.model == BUILTIN:
        return []
    whole = [turn for turn in conversation.turns[:-1] if turn.start >= earlier.folded_to]
    return list(turns.unfolded(conversation, whole, View(), settings.min_span_tokens))


def _spans(
    conversation: Conversation, earlier: View, by_model: list[range], *, is_urgent: bool
) -> list[range]:
    """A turn that is the model's is folded whole, unless the window cannot wait for that."""
    spans: list[range] = []
    for span in open_spans(conversation, earlier.folds, is_urgent=is_urgent):
        whole = [turn for turn in by_model if span.start <= turn.start and turn.stop <= span.stop]
        spans += [*whole, *gaps(span, whole if is_urgent else by_model)]
    large = (span for span in spans if room_in(conversation, span) >= _SMALLEST_SPAN)
    return sorted(large, key=lambda span: span.start)


def _reason_to_wait(
    conversation: Conversation, spans: list[range], situation: Situation
) -> str | None:
    foldable = [step for span in spans for step in conversation.steps(span)]
    sizes = [size for step in foldable if (size := conversation.foldable_size(step))]
    if sum(sizes) < situation.settings.min_span_tokens:
        return "there is too little to fold yet"
    # What came after the last reply is not cached yet, so it costs the same either way.
    cached = conversation.steps(range(spans[-1].stop, conversation.last_reply))
    kept = [conversation.size(step) for step in cached]
    if situation.is_cold or economics.fold_pays(sizes, kept, situation.terms):
        return None
    return "folding now would cost more in cache writes than it saves"


def _folded(
    conversation: Conversation,
    earlier: tuple[Fold, ...],
    spans: list[range],
    situation: Situation,
    limit: float,
) -> tuple[Fold, ...]:
    share = _allowance(_FORMS, situation)
    added = batch.new_folds(conversation, spans, earlier, situation, int(share * _MERGED))
    folds = sorted([*earlier, *added], key=lambda fold: fold.span.start)
    is_appended = not situation.is_cold and tuple(folds[: len(earlier)]) == earlier
    bare = _size(conversation, [fold._replace(working_set="") for fold in folds])
    if added and (_outgrown(folds, share, situation) or (bare > limit and len(folds) > 2)):
        everything = open_spans(conversation, (), is_urgent=bare > limit)
        folds = batch.merged_folds(conversation, everything, int(share * _MERGED))
        is_appended = False
        bare = _size(conversation, folds)
    if not folds or (not added and _size(conversation, folds) <= limit):
        return tuple(folds)
    # Half the room that is left stays free, or the next step would force another fold.
    room = int(min(_allowance(_WORKING_SET, situation), max(0, limit - bare) / 2))
    return tuple(
        batch.with_working_set(conversation, folds, room, situation.terms if is_appended else None)
    )


def _outgrown(folds: list[Fold], share: int, situation: Situation) -> bool:
    sizes = [fold.form.tokens for fold in folds]
    # A model's forms were paid for, so they stay for as long as there is room.
    is_free = all(fold.form.model == BUILTIN for fold in folds)
    worth_it = max(_WORTH_MERGING * (2 / 3 if situation.is_cold else 1), 1.6 * max(sizes))
    return len(folds) > 1 and sum(sizes) > min(share, worth_it if is_free else share)


def _allowance(limits: tuple[int, float], situation: Situation) -> int:
    size, share = limits
    return min(size, int(situation.window * share)) if situation.window else size


def _size(conversation: Conversation, folds: Sequence[Fold]) -> int:
    saved = sum(conversation.foldable_size(fold.span) - fold.tokens for fold in folds)
    return conversation.tokens - saved + PREFACE_TOKENS * bool(folds)
