"""Which stretches of a conversation may be folded."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from itertools import pairwise, starmap

from turnfold_core.conversation.conversation import Conversation
from turnfold_core.conversation.message import Role
from turnfold_core.formats.request import Request
from turnfold_core.view.view import View

FEWEST_RESULTS = 5
MOST_RESULTS = 10
RECENT_TOKENS = 4000  # results past the fewest stay while the recent steps are smaller than this


def recent_start(request: Request, fewest: int = FEWEST_RESULTS, most: int = MOST_RESULTS) -> int:
    """Where the steps that stay as they are begin. They hold all that the model has yet to read."""
    cut, results, end = request.turns[-1].start, 0, len(request.messages)
    for stop, start in pairwise(reversed(request.cuts)):
        if not (answers := sum(len(message.answers) for message in request.messages[start:stop])):
            continue
        is_enough = results >= most or request.size(range(start, end)) > RECENT_TOKENS
        if results >= fewest and is_enough and stop <= request.last_reply:
            break
        cut, results = start, results + answers
    return _at_reasoning(request, cut)


def open_spans(conversation: Conversation, within: range) -> list[range]:
    """The stretches of `within` that are neither pinned nor the current prompt."""
    first = conversation.steps(conversation.turns[-1])[:1]
    prompt = [step for step in first if conversation.messages[step.start].role is Role.USER]
    return [span for gap in gaps(within, prompt) for span in conversation.foldable(gap)]


def unfolded_turns(
    conversation: Conversation, turns: list[range], view: View, floor: int
) -> Iterator[range]:
    """The stretches of `turns` that no form stands in, and that are large enough to earn one."""
    starts = [turn.start for turn in turns]
    whole = range(turns[0].start, turns[-1].stop) if turns else range(0)
    for gap in gaps(whole, (fold.span for fold in view.folds if fold.at is None)):
        inside = starts[bisect_right(starts, gap.start) : bisect_left(starts, gap.stop)]
        for turn in starmap(range, pairwise([gap.start, *inside, gap.stop])):
            for span in conversation.foldable(turn) if conversation.size(turn) >= floor else ():
                if conversation.size(span) >= floor:
                    yield span


def gaps(whole: range, taken: Iterable[range]) -> Iterator[range]:
    """What is left of `whole` beside `taken`, which is in order."""
    at = whole.start
    for span in taken:
        if at < min(span.start, whole.stop):
            yield range(at, min(span.start, whole.stop))
        at = max(at, span.stop)
    if at < whole.stop:
        yield range(at, whole.stop)


def _at_reasoning(request: Request, cut: int) -> int:
    """With a fixed thinking budget, Claude stops thinking if the turn's first step has none."""
    turn = range(request.turns[-1].start, cut)
    if not turn or not request.api.thinks_only_after_reasoning(request.body):
        return cut
    starts = [cut, *(step.start for step in reversed(request.steps(turn)))]
    return next((at for at in starts if request.messages[at].has_reasoning), cut)
