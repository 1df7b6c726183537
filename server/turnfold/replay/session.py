"""Hands the engine the calls between two of a host's compactions, and bills what it sends."""

from collections.abc import Sequence
from typing import NamedTuple

from turnfold.replay import billing, pricing
from turnfold.replay.billing import Effect
from turnfold.replay.calibration import Calibration
from turnfold.replay.keep_alives import WarmedPause
from turnfold.replay.recording import Billed, LoggedCall, Recording
from turnfold.replay.requests import SIGN_INS, RequestBuilder, reported
from turnfold.replay.rereads import Rereader
from turnfold_core import protocol
from turnfold_core.cache.contents import CacheContents
from turnfold_core.engine import Engine
from turnfold_core.formats.base import WRONG_SHAPE
from turnfold_core.handoff.requests import Sent
from turnfold_core.protocol import UserError

# The engine looks at every message of a request. In a longer history than this it is asked about
# only some calls, so that the time stays in step with the size of the log and not with its square.
MESSAGES_PER_CALL = 1000
_MOST_REREADS = 3  # rounds before one reply


class PlayedCall(NamedTuple):
    call: LoggedCall
    recorded: Billed
    folded: Billed
    rereads: Sequence[Billed] = ()  # the further requests, each of which brings back folded text
    reread_tokens: int = 0
    keep_alives: Sequence[Billed] = ()  # in the pause after it


class _LeftOut(NamedTuple):
    """What the engine's last view removed, which holds until it is asked again."""

    text: int = 0  # by our count
    reasoning: int = 0  # the provider's tokens for what the log omits
    all_reasoning: int = 0  # likewise, in the whole history


class PlayedSession:
    sent: Sent  # the last request that the engine was shown

    def __init__(
        self, engine: Engine, session_id: str, recording: Recording, calls: Sequence[LoggedCall]
    ) -> None:
        self.id = session_id
        self.reason: str | None = None
        self.has_skipped = False
        self._engine = engine
        self._recording = recording
        self._calls = calls
        try:
            self._calibration = Calibration.of(calls)
        except WRONG_SHAPE as error:
            raise UserError(f"a message is not valid ({type(error).__name__})") from None
        self._requests = RequestBuilder(round(self._calibration.prefix / self._calibration.ratio))
        self._rereader = Rereader()
        self._has_cache = not all(call.usage and not call.usage.read for call in calls)
        self._cache = self._hosts_cache = CacheContents()  # with turnfold, and without its folds
        self._left_out = _LeftOut()
        self._reread_size = 0  # our count of the extra rounds in the history
        self._previous = Billed()  # the last call, as recorded
        self._message_allowance = 0  # how many the engine may yet be shown
        self._clock_lag_ms = 0.0  # the engine would take a gap in what it sees for an expiry

    async def end_turn(self) -> None:
        await self._engine.on_turn_end(protocol.OnTurnEndParams(session_id=self.id, wait=True))

    async def play(self, at: int, pause: WarmedPause) -> PlayedCall:
        """Plays a call that comes after `pause`, and any rounds in which the agent reads again."""
        call = self._calls[at]
        self._clock_lag_ms += pause.seconds * 1000
        if not self._is_shown(at):
            recorded, unfolded = self._usage(at, pause)
            return PlayedCall(call, recorded, self._folded(at, unfolded, 0))
        broken_share = await self._ask(at)
        recorded, unfolded = self._usage(at, pause)
        folded = await self._answer(at, unfolded, broken_share)
        rereads, tokens, ratio = list[Billed](), 0, self._calibration.ratio
        while len(rereads) < _MOST_REREADS and (
            reread := self._rereader.reread(call, self.sent.received.history, self.sent.request)
        ):
            total, read = unfolded.input + round(ratio * sum(reread)), unfolded.input
            unfolded = billing.resized(unfolded, total, read * self._has_cache, call.target)
            unfolded = unfolded._replace(output=round(ratio * reread.asked))
            rereads.append(await self._answer(at, unfolded, await self._ask(at)))
            tokens += round(ratio * reread.fetched)
        return PlayedCall(call, recorded, folded, rereads, tokens)

    def _is_shown(self, at: int) -> bool:
        """Whether the engine is asked about this call."""
        call = self._calls[at]
        self._message_allowance += MESSAGES_PER_CALL
        if at == 0 or self._message_allowance >= call.length:
            self._message_allowance = 0
            return True
        self._clock_lag_ms += call.timestamp - self._calls[at - 1].timestamp
        self.has_skipped = True
        return False

    async def _ask(self, at: int) -> float:
        """Gives the share of the sent conversation that lies behind a new edit."""
        result = await self._engine.transform_request(self._params(self._calls[at]))
        if not (sent := self._engine.sent(result.request_id)):
            raise UserError(result.reason or "a request holds no conversation")
        self.sent, self.reason = sent, result.reason
        whole, request, terms = sent.received.history, sent.request, sent.received.terms
        reasoning, kept = (self._calibration.reasoning_in(one) for one in (whole, request))
        self._left_out = _LeftOut(whole.tokens - request.tokens, reasoning - kept, reasoning)
        self._reread_size = self._rereader.size_in(self._calls[at])
        written = self._cache.use(request, terms).written
        is_edited = written > self._hosts_cache.use(whole, terms).written
        self._cache, self._hosts_cache = self._cache.after(request), self._hosts_cache.after(whole)
        return written / max(1, request.tokens - request.fixed_tokens) if is_edited else 0

    async def _answer(self, at: int, unfolded: Billed, broken_share: float) -> Billed:
        """Bills the request that was last asked about, and tells the engine."""
        call, folded = self._calls[at], self._folded(at, unfolded, broken_share)
        usage = reported(folded, call.target) if call.usage else None
        await self._engine.on_response(
            protocol.OnResponseParams(request_id=self.sent.received.id, status=200, usage=usage)
        )
        return folded

    def _params(self, call: LoggedCall) -> protocol.TransformRequestParams:
        """Names no provider, or the engine would probe and pre-fill the user's local server."""
        listing, recording = pricing.listing(call.target), self._recording
        return protocol.TransformRequestParams(
            session_id=self.id,
            parent_session_id="parent" if recording.is_subagent else None,
            body=self._requests.body(call.target, self._rereader.history(call)),
            api=call.target.api.name,
            model=call.target.model,
            headers=recording.subscription and SIGN_INS[recording.subscription],
            context_window=call.target.context_window or listing.context_window,
            prices=listing.prices,
            timestamp=call.timestamp - self._clock_lag_ms,
        )

    def _usage(self, at: int, pause: WarmedPause) -> tuple[Billed, Billed]:
        """The call as recorded, and as it would be before folding: kept warm, with re-reads."""
        call, previous = self._calls[at], self._previous
        self._previous = usage = recorded = call.usage or self._assumed_usage(at)
        if pause.prevents_miss and call.continues(self._calls[at - 1]):
            usage = billing.kept_warm(recorded, previous, call.target)
        is_hit = usage.read > (self._prefix(usage) + previous.input) / 2
        tokens = round(self._calibration.ratio * self._reread_size)
        return recorded, billing.with_rereads(usage, tokens, is_hit=is_hit, target=call.target)

    def _prefix(self, usage: Billed) -> int:
        return min(usage.input, round(self._requests.fixed_tokens * self._calibration.ratio))

    def _folded(self, at: int, unfolded: Billed, broken_share: float) -> Billed:
        left_out, ratio, prefix = self._left_out, self._calibration.ratio, self._prefix(unfolded)
        counted = unfolded.input - prefix
        whole = ratio * (self._calibration.sizes[at] + self._reread_size) + left_out.all_reasoning
        # A provider may count less than the log holds, as when earlier turns' thinking or results
        # were dropped on the way. That is the old part, which cannot be saved a second time.
        removed = ratio * left_out.text + left_out.reasoning - max(0, whole - counted)
        effect = Effect(max(0, min(counted, round(removed))), broken_share)
        return billing.folded(unfolded, effect, prefix, self._calls[at].target)

    def _assumed_usage(self, at: int) -> Billed:
        """Without a record, a call is taken to read the call before it while the cache lasts."""
        call, last, sizes = self._calls[at], self._calls[max(0, at - 1)], self._calibration.sizes
        terms, fixed, cached = self.sent.received.terms, self._requests.fixed_tokens, 0
        if at and terms.read < 1 and terms.is_warm(last.timestamp / 1000, call.timestamp / 1000):
            cached = fixed + (sizes[at - 1] if last.history is call.history else 0)
        output = sum(message.tokens for message in call.reply)
        counts = (round(self._calibration.ratio * n) for n in (fixed + sizes[at], cached, output))
        return billing.assumed(*counts, target=call.target, writes=terms.write > 1)
