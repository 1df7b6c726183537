"""Tells a session's conversations apart, since subagents and forks share its id.

A request continues the longest earlier request that its history begins with. If that request has
been continued already, the new one starts a fork.
"""

from bisect import insort
from collections import defaultdict
from collections.abc import Iterable

from turnfold_core.conversation.conversation import Conversation
from turnfold_core.handoff.requests import Lineage, Received
from turnfold_core.store.past_requests import PastRequest


class Timeline:
    def __init__(self, past_requests: Iterable[PastRequest]) -> None:
        self._by_opening: defaultdict[str, list[PastRequest]] = defaultdict(list)  # shortest first
        self._latest: dict[str, PastRequest] = {}  # by conversation
        for past in past_requests:
            self._add(past)

    def place(self, history: Conversation) -> Lineage:
        previous = self._continued_by(history)
        if previous and previous is self._latest[previous.conversation]:
            return Lineage(previous.conversation, previous.at)
        new_id = history.chain(len(history.messages))[:16]
        if previous:
            return Lineage(new_id, previous.at, forked_from=previous.conversation)
        return Lineage(new_id)

    def advance(self, received: Received) -> PastRequest:
        """Makes a request the latest of its conversation."""
        history = received.history
        # Some hosts decorate the messages after the last reply, and send them plain later.
        length = max(history.last_reply + 1, history.opening)
        opening, chain = history.chain(history.opening), history.chain(length)
        past = PastRequest(opening, length, chain, received.lineage.conversation, received.at)
        self._add(past)
        return past

    def _add(self, past: PastRequest) -> None:
        insort(self._by_opening[past.opening], past, key=lambda one: one.length)
        self._latest[past.conversation] = past

    def _continued_by(self, history: Conversation) -> PastRequest | None:
        for past in reversed(self._by_opening.get(history.chain(history.opening), ())):
            if past.length <= len(history.messages) and history.chain(past.length) == past.chain:
                return past
        return None
