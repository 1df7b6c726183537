"""Tells a session's conversations apart, since subagents and forks share its id.

A request continues the longest earlier request that its history begins with. If that request has
been continued already, the new one starts a fork.

The provider's cache knows nothing of sessions. So a history that is new to this one, as after a
host has resumed or forked it under another id, is looked for among the others.
"""

from bisect import insort
from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from turnfold_core.conversation.conversation import Conversation
from turnfold_core.conversation.message import Role
from turnfold_core.handoff.requests import Lineage, Received
from turnfold_core.runtime.background import Background
from turnfold_core.store.past_requests import PastRequest, PastRequests
from turnfold_core.view.results import last_step


class Timeline:
    def __init__(self, session_id: str, stored: PastRequests, background: Background) -> None:
        self._session_id = session_id
        self._stored = stored
        self._background = background
        self._by_opening: defaultdict[str, list[PastRequest]] = defaultdict(list)  # shortest first
        self._latest: dict[str, PastRequest] = {}  # by conversation
        for past in stored.of(session_id):
            self._remember(past)

    def place(self, history: Conversation, model: str) -> Lineage:
        """Finds the conversation that a request belongs to, and when `model` was last sent it."""
        opening = history.chain(history.opening)
        known = self._by_opening.get(opening, [])
        previous = _continued_by(history, known)
        if history.last_reply and not (previous and _is_just_before(previous, history)):
            # The call before this one was made elsewhere: by another session, or another process.
            known = sorted([*self._stored.with_opening(opening), *known], key=_by_length)
        cached = _continued_by(history, known, model)
        cached_at = cached.at if cached else None
        is_rewind = bool(
            previous and previous.length > history.last_reply and history.between_turns
        )
        if previous and previous is self._latest[previous.conversation]:
            return Lineage(previous.conversation, previous.at, None, cached_at, is_rewind)
        new_id = history.chain(len(history.messages))[:16]
        if previous:
            return Lineage(new_id, previous.at, previous.conversation, cached_at, is_rewind)
        return Lineage(new_id, cached_at=cached_at)

    def advance(self, received: Received) -> None:
        """Makes a request the latest of its conversation."""
        history, conversation = received.history, received.lineage.conversation
        # Some hosts decorate the messages after the last reply, and send them plain later.
        length = max(history.last_reply + 1, history.opening)
        opening, chain = history.chain(history.opening), history.chain(length)
        model = received.endpoint.name
        self._add(PastRequest(opening, length, chain, conversation, received.at, model))

    def renew(self, received: Received, at: float) -> None:
        """Notes that the latest request of its conversation was read from the cache again."""
        latest = self._latest.get(received.lineage.conversation)
        if latest and latest.model == received.endpoint.name and latest.at < at:
            self._add(latest._replace(at=at))

    def withdraw(self, received: Received) -> None:
        """Notes that a turn request failed, and so left nothing in the cache."""
        latest = self._latest.get(received.lineage.conversation)
        if latest and latest.at == received.at:
            self._by_opening[latest.opening].remove(latest)
            self._remember(latest._replace(model=""))
            self._background.later(partial(self._stored.mark_failed, self._session_id, latest))

    def _add(self, past: PastRequest) -> None:
        self._remember(past)
        self._background.later(partial(self._stored.add, self._session_id, past))

    def _remember(self, past: PastRequest) -> None:
        insort(self._by_opening[past.opening], past, key=lambda one: one.length)
        self._latest[past.conversation] = past


def _continued_by(
    history: Conversation, known: Sequence[PastRequest], model: str | None = None
) -> PastRequest | None:
    """The longest request that `history` begins with, to `model` or else to any."""
    for past in reversed(known):
        may_be = past.length <= len(history.messages) and model in (None, past.model)
        if may_be and history.chain(past.length) == past.chain:
            return past
    return None


def _is_just_before(past: PastRequest, history: Conversation) -> bool:
    """Whether no reply but the last has been added to it."""
    between = history.messages[past.length : last_step(history).start]
    return not any(message.role is Role.ASSISTANT for message in between)


def _by_length(past: PastRequest) -> tuple[int, float]:
    return past.length, past.at
