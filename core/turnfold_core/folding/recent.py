"""Which steps `adaptive` may fold: all but the recent ones, the pinned ones and the prompt."""

from collections.abc import Iterator
from itertools import pairwise

from turnfold_core.conversation.conversation import Conversation
from turnfold_core.view.view import Fold

PROTECTED_RESULTS = 10
PROTECTED_REPLIES = 12  # without tool calls, in a conversation that has few


def protected_steps(conversation: Conversation, *, is_urgent: bool) -> tuple[int, list[range]]:
    """Where the recent steps begin, and the older steps that hold one of the last ten results."""
    results, cut = 0, len(conversation.messages)
    replies = 1 if is_urgent else PROTECTED_REPLIES
    older: list[range] = []
    for stop, start in pairwise(reversed(conversation.cuts)):
        messages = conversation.messages[start:stop]
        answers = sum(len(message.answers) for message in messages)
        if replies > 0:
            cut = start
            replies -= not answers and not messages[0].user_tokens
        elif answers:
            # With the rest of its turn: strict templates refuse a user message after a result.
            turn = next(turn for turn in reversed(conversation.turns) if start in turn)
            older.append(range(start, stop if is_urgent else turn.stop))
        if (results := results + answers) >= PROTECTED_RESULTS:
            break
    return cut, older


def open_spans(
    conversation: Conversation, folds: tuple[Fold, ...], *, is_urgent: bool
) -> list[range]:
    """The stretches that are neither folded nor protected."""
    cut, older = protected_steps(conversation, is_urgent=is_urgent)
    turn = conversation.turns[-1]
    prompt = [
        step
        for step in conversation.steps(turn)[:1]
        if conversation.messages[step.start].user_tokens
    ]
    taken = sorted([*(fold.span for fold in folds), *older, *prompt], key=lambda span: span.start)
    return [span for gap in gaps(range(cut), taken) for span in conversation.foldable(gap)]


def up_to_reasoning(conversation: Conversation, span: range) -> range:
    """Shortens a span of the turn in progress, if a step with reasoning can then come next."""
    if span.stop <= conversation.turns[-1].start:
        return span
    ends = [step.stop for step in reversed(conversation.steps(span))]
    stop = next((end for end in ends if conversation.messages[end].has_reasoning), span.stop)
    return range(span.start, stop)


def gaps(whole: range, taken: list[range]) -> Iterator[range]:
    """What is left of `whole` beside `taken`, which is in order."""
    at = whole.start
    for span in taken:
        if at < min(span.start, whole.stop):
            yield range(at, min(span.start, whole.stop))
        at = max(at, span.stop)
    if at < whole.stop:
        yield range(at, whole.stop)
