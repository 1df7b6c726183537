"""What an agent has fetched again after folds, and the history that it would have had otherwise."""

from typing import NamedTuple

from turnfold_core.formats.request import Request
from turnfold_core.handoff.requests import Sent
from turnfold_core.runtime.sequences import common_length
from turnfold_core.view.rereads import is_extra_round, without_rereads
from turnfold_core.view.results import last_step, located_in


class Rereads(NamedTuple):
    """In our tokens."""

    tokens: int = 0  # in the whole history, with their calls
    newest: int = 0  # the results that this request is the first to hold
    is_whole_round: bool = False  # the reply before it did nothing else
    reply_tokens: int = 0  # the size of that reply


def set_apart(sent: Sent) -> tuple[Request, Rereads]:
    """The host's history without the re-reads, and what they amount to."""
    view, replayed, history = sent.view, sent.replayed, sent.received.history
    if not view.rereads:
        return history, Rereads()
    alone = without_rereads(view, replayed)
    if replayed is not history:  # a checkpoint stands in for the start of it
        tail = common_length(history.keys[::-1], replayed.keys[::-1])
        start = history.messages[: len(history.messages) - tail]
        alone = history.with_messages([*start, *alone.messages[len(replayed.messages) - tail :]])
    tokens = history.tokens - alone.tokens
    if sent.received.is_side:
        return alone, Rereads(tokens)
    step = last_step(replayed)
    newest = sum(one.use.tokens for one in located_in(replayed, step) if one.place in view.rereads)
    reply_tokens = replayed.size(range(step.start, replayed.last_reply + 1))
    return alone, Rereads(tokens, newest, is_extra_round(view, replayed), reply_tokens)
