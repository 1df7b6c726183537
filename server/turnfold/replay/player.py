"""Plays a recording through an engine of its own, as the host would have called it."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise, takewhile
from typing import NamedTuple

from turnfold.replay import billing
from turnfold.replay.billing import Effect
from turnfold.replay.calibration import Calibration
from turnfold.replay.recording import Billed, Call, Recording
from turnfold.replay.requests import Requests, history_of, reported
from turnfold_core import protocol
from turnfold_core.conversation.body import Body
from turnfold_core.conversation.jsontext import Json
from turnfold_core.conversation.message import Role
from turnfold_core.engine import Engine
from turnfold_core.formats.base import WRONG_SHAPE, Unreadable
from turnfold_core.formats.request import Request
from turnfold_core.models.cache_terms import CacheTerms
from turnfold_core.models.endpoint import Endpoint
from turnfold_core.protocol import ModelUsage, Span, UserError
from turnfold_core.runtime.callbacks import Callbacks
from turnfold_core.settings.schema import BUILTIN

# The engine looks at every message of a request. In a longer history than this it is asked about
# only some calls, so that the time stays in step with the size of the log and not with its square.
MESSAGES_PER_CALL = 1000
_SAMPLED = (
    f"Past {MESSAGES_PER_CALL:,} messages, only some calls could begin a fold; the others kept the"
    " view before them."
)


class PlayedCall(NamedTuple):
    call: Call
    recorded: Billed
    folded: Billed


@dataclass
class Played:
    calls: list[PlayedCall] = field(default_factory=list)
    own_usage: list[ModelUsage] = field(default_factory=list)  # of the compression model
    spans: list[Span] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    reason: str | None = None  # why the last request had nothing folded


class _Listener(Callbacks):
    def __init__(self, warnings: list[str]) -> None:
        self._warnings = warnings

    def warn(self, text: str) -> None:
        self._warnings.append(text)


def start_engine(settings: Json, callbacks: Callbacks | None = None) -> Engine:
    """One that belongs to no project and stores nothing."""
    options = protocol.InitializationOptions(settings=settings, ephemeral=True)
    return Engine(None, options, callbacks)


async def play(recording: Recording, settings: Json, advance: Callable[[], None]) -> Played:
    played = Played()
    engine = start_engine(settings, _Listener(played.warnings))
    has_model = settings["compress"]["model"] != BUILTIN
    try:
        for number, calls in enumerate(_between_compactions(recording)):
            session = _Session(engine, str(number), calls)
            for at, call in enumerate(calls):
                if has_model and at and call.begins_turn:
                    await session.end_turn()
                played.calls.append(await session.play(at))
                advance()
                await asyncio.sleep(0)  # or Ctrl-C would wait for the end of the log
            if session.has_skipped:
                recording.note(_SAMPLED)
            spans = await engine.list_spans(protocol.SessionParams(session_id=session.id))
            played.spans += spans.spans
            played.reason = session.reason
        played.own_usage = (await engine.status(protocol.StatusParams())).usage
    except Unreadable as error:
        raise UserError(str(error)) from None
    finally:
        await engine.close()
    return played


def _between_compactions(recording: Recording) -> Iterator[Sequence[Call]]:
    cuts = sorted({0, *recording.compactions, len(recording.calls)})
    return (recording.calls[start:stop] for start, stop in pairwise(cuts))


class _View(NamedTuple):
    """What the engine last did, which holds until it is asked again."""

    removed_text: int = 0  # by our count
    removed_reasoning: int = 0
    all_reasoning: int = 0
    size: int = 0  # our count of the history that it was asked about


class _Session:
    """The calls between two of the host's compactions."""

    def __init__(self, engine: Engine, session_id: str, calls: Sequence[Call]) -> None:
        self.id = session_id
        self.reason: str | None = None
        self.has_skipped = False
        self._engine = engine
        self._calls = calls
        try:
            self._calibration = Calibration.of(calls)
        except WRONG_SHAPE as error:
            raise UserError(f"a message is not valid ({type(error).__name__})") from None
        self._requests = Requests(round(self._calibration.prefix / self._calibration.ratio))
        self._view = _View()
        self._terms: dict[str, CacheTerms] = {}  # by model, for calls without usage
        self._explained = 0  # calls whose figures have been fetched
        self._allowance = 0  # messages that the engine may yet be shown
        self._skipped_ms = 0

    async def end_turn(self) -> None:
        await self._engine.on_turn_end(protocol.OnTurnEndParams(session_id=self.id, wait=True))

    async def play(self, at: int) -> PlayedCall:
        call = self._calls[at]
        self._allowance += MESSAGES_PER_CALL
        request_id, broken_share = None, 0.0
        if at == 0 or self._allowance >= call.length:
            self._allowance = 0
            request_id, broken_share = await self._ask(at)
        else:
            # The engine's clock stands still, or it would take the gap for an expired cache.
            self._skipped_ms += call.timestamp - self._calls[at - 1].timestamp
            self.has_skipped = True
        recorded = call.usage or self._assumed_usage(at)
        prefix = min(recorded.input, round(self._requests.fixed_tokens * self._calibration.ratio))
        effect = Effect(self._removed(at, recorded.input - prefix), broken_share)
        folded = billing.folded(recorded, effect, prefix, call.route)
        if request_id and call.usage:
            usage = reported(folded, call.route)
            await self._engine.on_response(
                protocol.OnResponseParams(request_id=request_id, status=200, usage=usage)
            )
        return PlayedCall(call, recorded, folded)

    async def _ask(self, at: int) -> tuple[str, float]:
        """Gives the request's id, and the share of its conversation that lies behind a new edit."""
        call, calibration = self._calls[at], self._calibration
        body = self._requests.body(call)
        result = await self._engine.transform_request(self._params(call, body))
        if not (tokens := result.tokens).before:
            raise UserError(result.reason or "a request holds no conversation")
        self.reason = result.reason
        size, removed = calibration.sizes[at], tokens.before - tokens.after
        rewritten = await self._rewritten() if removed != self._view.removed_text else 0
        added = max(0, size - self._view.size)
        reasoning = calibration.reasoning_in(call.history[: call.length])
        kept = calibration.reasoning_in(history_of(result.body, call.route).items)
        self._view = _View(removed, reasoning - kept if removed else 0, reasoning, size)
        return result.request_id, (rewritten + added) / max(1, size - removed) if rewritten else 0

    async def _rewritten(self) -> int:
        """What the last request's edits cost a warm cache, by the engine's meter."""
        params = protocol.ExplainParams(session_id=self.id, since=self._explained)
        calls = (await self._engine.explain(params)).calls
        self._explained += len(calls)
        return calls[-1].rewritten if calls else 0

    def _params(self, call: Call, body: Body) -> protocol.TransformRequestParams:
        """Names no provider, or the engine would probe and pre-fill the user's local server."""
        listing = billing.listing(call.route)
        return protocol.TransformRequestParams(
            session_id=self.id,
            body=body,
            api=call.route.api.name,
            model=call.route.model,
            context_window=call.route.context_window or listing.context_window,
            prices=listing.prices,
            timestamp=call.timestamp - self._skipped_ms,
        )

    def _removed(self, at: int, conversation: int) -> int:
        """In the provider's tokens, of which the request had `conversation` beyond its prefix."""
        view, ratio = self._view, self._calibration.ratio
        whole = ratio * self._calibration.sizes[at] + view.all_reasoning
        removed = ratio * view.removed_text + view.removed_reasoning
        # A provider may count less than the log holds, as when earlier turns' thinking or results
        # were dropped on the way. That is the old part, which cannot be saved a second time.
        return max(0, min(conversation, round(removed - max(0, whole - conversation))))

    def _assumed_usage(self, at: int) -> Billed:
        """Without a record, a call is taken to read the call before it while the cache lasts."""
        call, last, sizes = self._calls[at], self._calls[max(0, at - 1)], self._calibration.sizes
        terms, fixed, cached = self._terms_of(call), self._requests.fixed_tokens, 0
        if at and terms.read < 1 and call.timestamp - last.timestamp < terms.seconds * 1000:
            cached = fixed + (sizes[at - 1] if last.history is call.history else 0)
        read = call.route.api.read
        following = (read(call.history[n]) for n in range(call.length, len(call.history)))
        reply = takewhile(lambda message: message.role is Role.ASSISTANT, following)
        output = sum(message.tokens for message in reply)
        counts = (round(self._calibration.ratio * n) for n in (fixed + sizes[at], cached, output))
        return billing.assumed(*counts, route=call.route, writes=terms.write > 1)

    def _terms_of(self, call: Call) -> CacheTerms:
        api, model = call.route.api, call.route.model
        if model not in self._terms:
            endpoint = Endpoint(api, model, prices=billing.listing(call.route).prices)
            request = Request.read(api, self._requests.body(call))
            self._terms[model] = CacheTerms.of(request, endpoint)
        return self._terms[model]
