"""The `turns` strategy: every finished turn outside the keep window is a span."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from turnfold_core.conversation.conversation import Conversation
from turnfold_core.folding.notes import notes
from turnfold_core.folding.recent import gaps
from turnfold_core.folding.situation import Plan, Situation, room_in
from turnfold_core.settings.schema import BUILTIN
from turnfold_core.view.frame import Form
from turnfold_core.view.view import Fold, View

_SMALLEST_FORM = 40


def plan(conversation: Conversation, earlier: View, situation: Situation) -> Plan:
    settings = situation.settings
    old_turns = conversation.turns[: -1 - settings.keep_turns]
    folds: list[Fold] = []
    jobs: list[range] = []
    for span in unfolded(conversation, old_turns, earlier, settings.min_span_tokens):
        form = situation.stored(key := conversation.span_key(span))
        if not form and settings.model == BUILTIN:
            form = Form(key, notes.write(conversation, span, settings.span_cap_tokens), BUILTIN)
        if not form:
            jobs.append(span)
        elif form.tokens < room_in(conversation, span):
            folds.append(Fold(span, form))
    if folds:
        in_order = sorted((*earlier.folds, *folds), key=lambda fold: fold.span.start)
        return Plan(replace(earlier, folds=tuple(in_order)), tuple(jobs))
    if jobs:
        reason = "the compression model has not written a form yet"
    elif old_turns:
        reason = f"no turn outside the keep window has {settings.min_span_tokens} tokens to fold"
    else:
        reason = f"no finished turn lies outside the keep window of {settings.keep_turns}"
    return Plan(earlier, tuple(jobs), reason)


def unfolded(
    conversation: Conversation, turns: list[range], view: View, floor: int
) -> Iterator[range]:
    """The stretches of `turns` that no fold touches, and that are large enough to earn a form."""
    starts = [turn.start for turn in turns]
    whole = range(turns[0].start, turns[-1].stop) if turns else range(0)
    for gap in gaps(whole, [fold.span for fold in view.folds]):
        inside = starts[bisect_right(starts, gap.start) : bisect_left(starts, gap.stop)]
        for start, stop in pairwise([gap.start, *inside, gap.stop]):
            if conversation.size(range(start, stop)) < floor:
                continue
            for span in conversation.foldable(range(start, stop)):
                if (
                    conversation.size(span) >= floor
                    and room_in(conversation, span) > _SMALLEST_FORM
                ):
                    yield span
