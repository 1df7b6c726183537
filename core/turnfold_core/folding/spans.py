"""Which turns a compression model's note can stand for."""

from collections.abc import Sequence

from turnfold_core.conversation.conversation import Conversation
from turnfold_core.view.view import Shape, View


def unnoted_turns(
    conversation: Conversation, turns: Sequence[range], view: View, floor: int
) -> list[range]:
    """The stretches of `turns`, between any pinned steps, that have `floor` tokens and no note."""
    taken = {fold.span.stop for fold in view.folds if fold.shape in (Shape.NOTE, Shape.REPLY)}
    large = (turn for turn in turns if conversation.size(turn) >= floor)
    spans = (span for turn in large for span in conversation.foldable(turn))
    return [s for s in spans if s.stop not in taken and conversation.size(s) >= floor]
