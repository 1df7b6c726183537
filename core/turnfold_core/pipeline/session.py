"""What one process remembers of the sessions that it serves. Nothing here outlives it."""

import itertools
import secrets
from collections import Counter, OrderedDict, deque
from dataclasses import dataclass, field

from turnfold_core.conversation.message import Message
from turnfold_core.formats.request import Request
from turnfold_core.models.endpoint import Endpoint
from turnfold_core.view.view import View

_EXCHANGES_PER_SESSION = 16
_SESSIONS = 1000
# Beyond both of these, the least recently used sessions let go of their requests.
_BUSY_SESSIONS = 6
_HELD_TOKENS = 250_000

PLACEHOLDER = "…"


@dataclass(eq=False)
class Exchange:
    """One request at each stage of its life, and its reply."""

    id: str
    session: "Session"
    endpoint: Endpoint
    at: float
    is_side: bool
    history: Request  # as the host sent it
    request: Request  # with its checkpoint in place
    sent: Request
    view: View = field(default_factory=View)
    checkpoint_id: str | None = None  # of the native checkpoint that it carries
    retry_of: "Exchange | None" = None
    refusal: str | None = None  # set once a refusal has earned a retry
    reply: list[Message] = field(default_factory=list)
    ended_turn: bool = False
    is_answered: bool = False
    is_zipped: bool = False  # whether reasoning zip applies to it

    def follows(self, earlier: "Exchange") -> bool:
        """Whether this holds the answer to `earlier`, reported or not."""
        keys = earlier.history.keys
        return self.history.last_reply >= len(keys) and self.history.keys[: len(keys)] == keys

    def followed_by(self, prompt: str, answer: str = PLACEHOLDER) -> Request:
        """The next turn's request. `answer` stands in for a reply that was not reported."""
        api = self.request.api
        if self.reply and not any(message.calls for message in self.reply):
            return self.request.with_messages([*self.request.messages, *self.reply]).extended(
                api.says(prompt)
            )
        return self.request.extended(api.assistant_message(answer), api.says(prompt))


@dataclass(eq=False)
class Session:
    id: str
    main: Exchange | None = None  # the last turn request
    exchanges: deque[Exchange] = field(default_factory=lambda: deque(maxlen=_EXCHANGES_PER_SESSION))
    strikes: Counter[str] = field(default_factory=Counter)  # failed calls, by span
    resting: set[str] = field(default_factory=set)  # spans that wait for the next turn's end
    zip_problem: str | None = None  # why its reasoning is not being zipped
    _said: set[object] = field(default_factory=set)

    def first_time(self, *topic: object) -> bool:
        is_new = topic not in self._said
        self._said.add(topic)
        return is_new

    def is_aside(self, request: Request) -> bool:
        """An unlabelled title request: a lone prompt, under another system prompt."""
        if not self.main or request.opening < len(request.messages):
            return False
        main = self.main.history
        # Where neither has a reply yet, the title may have come first; its prompt is the shorter.
        is_other = request.fixed_tokens != main.fixed_tokens
        return is_other and (bool(main.last_reply) or request.fixed_tokens < main.fixed_tokens)


class OpenSessions:
    def __init__(self) -> None:
        self._sessions: OrderedDict[str, Session] = OrderedDict()
        self._holding: OrderedDict[Session, int] = OrderedDict()
        self._request_ids = (
            f"{prefix}-{n}" for prefix in [secrets.token_hex(4)] for n in itertools.count(1)
        )

    def __getitem__(self, session_id: str) -> Session:
        session = self._sessions.get(session_id) or Session(session_id)
        self._sessions[session_id] = session
        self._sessions.move_to_end(session_id)
        if len(self._sessions) > _SESSIONS:
            self._sessions.popitem(last=False)
        return session

    def all(self) -> list[Session]:
        return list(self._sessions.values())

    def next_request_id(self) -> str:
        return next(self._request_ids)

    def hold(self, exchange: Exchange) -> None:
        session = exchange.session
        session.exchanges.append(exchange)
        if not exchange.is_side:
            session.main = exchange
        self._holding[session] = (session.main or exchange).history.tokens
        self._holding.move_to_end(session)
        while len(self._holding) > _BUSY_SESSIONS and sum(self._holding.values()) > _HELD_TOKENS:
            idle, _ = self._holding.popitem(last=False)
            idle.exchanges.clear()
            idle.main = None

    def find(self, request_id: str) -> Exchange | None:
        held = (e for session in reversed(self._holding) for e in reversed(session.exchanges))
        return next((exchange for exchange in held if exchange.id == request_id), None)
