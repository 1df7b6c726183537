"""Plays a recording through a sidecar of its own, as the host would have called it."""

import itertools
import os
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from turnfold.replay.recording import Call, Recording, Route
from turnfold.replay.report import Amounts, Outcome, peak_of, tokens_in
from turnfold_client import AsyncSidecar
from turnfold_core.conversation.body import Item
from turnfold_core.conversation.jsontext import Json
from turnfold_core.models import catalog
from turnfold_core.protocol import (
    CallSize,
    ExplainResult,
    ListSpansResult,
    Span,
    Status,
    Strategy,
    Usage,
    UserError,
)
from turnfold_core.settings.schema import Provider

_PATIENCE_SECONDS = 120
_MOST_UNLOGGED_TOKENS = 100_000
_ONE_TOKEN = " the"


class Player:
    def __init__(self, sidecar: AsyncSidecar, strategy: Strategy, warnings: list[str]) -> None:
        self._sidecar = sidecar
        self._strategy = strategy
        self._warnings = warnings
        self._session_ids = map(str, itertools.count(1))

    async def use(self, model: str) -> None:
        await self._sidecar.call("setCompressionModel", {"model": model})

    async def play(
        self, recording: Recording, advance: Callable[[], None], *, with_spans: bool
    ) -> Outcome:
        self._warnings.clear()
        session = {"sessionId": next(self._session_ids)}
        unlogged = await self._unlogged(recording)
        spans: dict[str, Span] = {}
        for call, following in itertools.zip_longest(recording.calls, recording.calls[1:]):
            await self._send(call, session, unlogged)
            if with_spans and (not following or following.history is not call.history):
                listed = await self._sidecar.call("listSpans", session)
                spans |= {span.id: span for span in ListSpansResult(**listed).spans}
            if following and following.begins_turn:
                await self._sidecar.call("onTurnEnd", {**session, "wait": True})
            advance()
        calls = ExplainResult(**await self._sidecar.call("explain", session)).calls
        status = Status(**await self._sidecar.call("status", session))
        dollars = _dollars(recording, calls)
        return Outcome(
            strategy=self._strategy,
            tokens=tokens_in(calls),
            peak=peak_of(calls),
            bill=Amounts(
                before=sum(call.bill_before for call in calls),
                after=sum(call.bill_after for call in calls),
            ),
            dollars=dollars,
            compression_calls=sum(usage.calls for usage in status.usage),
            compression_usage=Usage.total(status.usage),
            net_saving=status.net_saving if dollars else None,
            calls=calls,
            reason=None if status.compress.total_tokens_saved else status.compress.reason,
            warnings=list(self._warnings),
            spans=list(spans.values()) if with_spans else None,
        )

    async def _unlogged(self, recording: Recording) -> Json:
        """A stand-in for the system prompt and tools, which logs omit and no fold can shrink."""
        first = next((call for call in recording.calls if call.reported_tokens), None)
        if not first:
            return {}
        logged = await self._send(first, {"sessionId": "measure", "kind": "side"}, {})
        missing = min(first.reported_tokens - logged, _MOST_UNLOGGED_TOKENS)
        return {"tools": Item.of([{"description": _ONE_TOKEN * missing}])} if missing > 0 else {}

    async def _send(self, call: Call, about: Json, unlogged: Json) -> int:
        params = {**about, **_target(call.route), "timestamp": call.timestamp}
        result = await self._sidecar.call(
            "transformRequest", params | {"body": call.body(unlogged)}
        )
        if not (tokens := int(result["tokens"]["before"])):
            raise UserError(result.get("reason") or "a request holds no conversation")
        return tokens


@asynccontextmanager
async def player(strategy: Strategy, providers: Mapping[str, Provider]) -> AsyncIterator[Player]:
    """The sidecar stores nothing, and sees none of the user's settings but `providers`."""
    warnings: list[str] = []
    # Nulls are kept: one may withhold a preset's key from an address that a project chose.
    endpoints = {name: provider.model_dump(by_alias=True) for name, provider in providers.items()}
    settings = {"compress": {"strategy": strategy}, "providers": endpoints}
    with TemporaryDirectory(prefix="turnfold-") as folder:
        Path(folder, ".git").mkdir()  # so that no folder above it is taken for the project
        async with AsyncSidecar(
            root=folder,
            options={"settings": settings, "ephemeral": True},
            env={**os.environ, "TURNFOLD_HOME": folder},
            timeout=_PATIENCE_SECONDS,
            on_message=lambda text, _: warnings.append(text),
        ) as sidecar:
            yield Player(sidecar, strategy, warnings)


def _listing(route: Route) -> catalog.Listing:
    found = catalog.look_up(route.model, route.provider or None) if route.model else None
    return found or catalog.Listing(None, None)


def _target(route: Route) -> Json:
    """Names no provider, or the sidecar would probe and pre-fill the user's local server."""
    window, prices = _listing(route)
    return {
        "api": route.api.name,
        "model": route.model,
        "contextWindow": route.context_window or window,
        "prices": prices and prices.to_json(),
    }


def _dollars(recording: Recording, calls: list[CallSize]) -> Amounts | None:
    routes = {call.timestamp: call.route for call in recording.calls}
    dollars = Amounts(before=0, after=0)
    for call in calls:
        if not (prices := _listing(routes[round(call.timestamp)]).prices):
            return None
        dollars.before += call.bill_before * prices.input / 1e6
        dollars.after += call.bill_after * prices.input / 1e6
    return dollars
