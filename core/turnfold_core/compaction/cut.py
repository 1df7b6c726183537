"""Where a history is cut: the host gives up what lies before, and keeps the rest."""

from bisect import bisect_right

from turnfold_core.conversation.conversation import Conversation
from turnfold_core.conversation.message import Attachment, Role
from turnfold_core.formats.openai_compaction import is_trigger
from turnfold_core.protocol import CompactParams


def length_given_up(history: Conversation, params: CompactParams) -> int:
    """Never parts a call from its result, so more may be kept than the host asked for."""
    messages = history.messages
    length = min(max(0, len(messages) - params.keep), answered_length(history))
    is_prompt = length < len(messages) and messages[length].is_prompt
    return length if is_prompt else history.cuts[bisect_right(history.cuts, length) - 1]


def answered_length(conversation: Conversation) -> int:
    """Leaves out a last step that still waits for results, or is the host's own call to compact."""
    start = conversation.cuts[-2]
    step = conversation.messages[start:]
    replies = [message for message in step if message.role is Role.ASSISTANT]
    # A hosted tool's result comes within the reply.
    hosted = sum(type(p) is Attachment for m in replies if not m.is_checkpoint for p in m.parts)
    waiting = sum(len(m.calls) - len(m.answers) for m in step) - hosted
    is_open = waiting > 0 or (replies and step[-1] is replies[-1] and step[-1].holds_next)
    return start if is_open or any(map(is_trigger, step)) else len(conversation.messages)
