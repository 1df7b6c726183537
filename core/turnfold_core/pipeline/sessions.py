"""What one process remembers of the sessions that it serves."""

import itertools
import secrets
from collections import OrderedDict, deque
from collections.abc import Sequence
from functools import cached_property, partial

from turnfold_core.conversation.recent import Recent
from turnfold_core.formats.request import Request
from turnfold_core.handoff.requests import Lineage
from turnfold_core.handoff.session import Session
from turnfold_core.pipeline.exchange import Exchange
from turnfold_core.pipeline.timeline import Timeline
from turnfold_core.runtime.background import Background
from turnfold_core.store.past_requests import PastRequests

_EXCHANGES_PER_SESSION = 16
_SESSIONS = 1000


class OpenSession:
    def __init__(
        self, session_id: str, past_requests: PastRequests, background: Background
    ) -> None:
        self.session = Session(session_id)
        self._past_requests = past_requests
        self._background = background
        self._exchanges: deque[Exchange] = deque(maxlen=_EXCHANGES_PER_SESSION)
        self._latest: Exchange | None = None

    @cached_property
    def timeline(self) -> Timeline:
        return Timeline(self.session.id, self._past_requests, self._background)

    @property
    def exchanges(self) -> Sequence[Exchange]:
        """The recent ones, oldest first."""
        return self._exchanges

    @property
    def latest(self) -> Exchange | None:
        """The last turn request of any conversation, for a call that names only the session."""
        return self._latest

    def latest_in(self, lineage: Lineage) -> Exchange | None:
        """The last turn request of one conversation."""
        for exchange in reversed(self._exchanges):
            received = exchange.received
            if not received.is_side and received.lineage.conversation == lineage.conversation:
                return exchange
        return None

    def is_aside(self, request: Request) -> bool:
        """An unlabelled title request: a lone prompt, under another system prompt."""
        if not self._latest or request.opening < len(request.messages):
            return False
        main = self._latest.received.history
        # Where neither has a reply yet, the title may have come first; its prompt is the shorter.
        is_other = request.fixed_tokens != main.fixed_tokens
        return is_other and (bool(main.last_reply) or request.fixed_tokens < main.fixed_tokens)

    def repeats(self, lineage: Lineage, side: Request) -> bool:
        """Whether a side request repeats its conversation, system prompt and tools included."""
        main = self.latest_in(lineage)
        return bool(main and main.received.history.fixed_tokens == side.fixed_tokens)

    def add(self, exchange: Exchange) -> None:
        self._exchanges.append(exchange)
        if not exchange.received.is_side:
            self._latest = exchange

    def drop_exchanges(self) -> None:
        self._exchanges.clear()
        self._latest = None


class OpenSessions:
    def __init__(self, past_requests: PastRequests, background: Background) -> None:
        self._past_requests = past_requests
        self._background = background
        self._sessions: OrderedDict[str, OpenSession] = OrderedDict()
        self._holding: Recent[OpenSession, OpenSession] = Recent()
        self._request_ids = (
            f"{prefix}-{n}" for prefix in [secrets.token_hex(4)] for n in itertools.count(1)
        )

    def __getitem__(self, session_id: str) -> OpenSession:
        opened = self._sessions.get(session_id) or OpenSession(
            session_id, self._past_requests, self._background
        )
        self._sessions[session_id] = opened
        self._sessions.move_to_end(session_id)
        if len(self._sessions) > _SESSIONS:
            self._sessions.popitem(last=False)
        return opened

    def get(self, session_id: str) -> OpenSession | None:
        """Neither opens the session nor counts as using it."""
        return self._sessions.get(session_id)

    def all(self) -> list[OpenSession]:
        """The most recently used last."""
        return list(self._sessions.values())

    def next_request_id(self) -> str:
        return next(self._request_ids)

    def hold(self, exchange: Exchange) -> None:
        """Keeps a request that is going out, so that its reply can be matched to it."""
        received = exchange.received
        opened = self[received.session.id]
        opened.add(exchange)
        if not received.is_side:
            opened.timeline.advance(received)
        elif received.renews_cache:
            opened.timeline.renew(received, received.at)
        self._background.later(partial(self._make_room, opened, opened.latest or exchange))

    def find(self, request_id: str | None) -> Exchange | None:
        held = (
            e for opened in reversed(self._sessions.values()) for e in reversed(opened.exchanges)
        )
        return next((exchange for exchange in held if exchange.received.id == request_id), None)

    def _make_room(self, opened: OpenSession, largest: Exchange) -> None:
        for idle in self._holding.use(opened, opened, largest.received.history.body.size):
            idle.drop_exchanges()
