"""One request to a model: what the engine makes of it, and what it is told of the answer."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import ExitStack, aclosing, asynccontextmanager
from dataclasses import dataclass, field
from http import HTTPStatus
from pathlib import Path
from typing import NamedTuple, TypeVar

import httpx2

from turnfold.proxy import admission
from turnfold.proxy.engines import Engines
from turnfold.proxy.keep_alives import AgentProcesses, ProxyChannel
from turnfold.proxy.projects import Projects
from turnfold.proxy.upstream import Outbound, Upstreams, end_to_end, unframed
from turnfold.service.plan import Forwarding
from turnfold_core.conversation.body import BodyReader
from turnfold_core.engine import Engine
from turnfold_core.hosts.callers import Caller
from turnfold_core.protocol import (
    OnResponseParams,
    OnResponseResult,
    TransformRequestParams,
    TransformRequestResult,
)
from turnfold_core.routes.base import Route
from turnfold_core.runtime.log import log

T = TypeVar("T")
# Hears of each model request, with its project and session if it has them.
VisitListener = Callable[[Path | None, str | None], None]

_DROPPED = 0  # the protocol's status for a request whose connection failed
_YIELDING = (400, 422)  # a retry's statuses that give way to a first error which stands
_PATIENCE_SECONDS = 180  # the first sight of the largest body takes about one minute


class UpstreamAnswer(NamedTuple):
    status: int
    headers: httpx2.Headers
    chunks: AsyncIterator[bytes]


class _Submission(NamedTuple):
    engine: Engine
    params: TransformRequestParams
    channel: ProxyChannel

    async def transformed(self) -> TransformRequestResult | None:
        return await _or_none(self.engine.transform_request(self.params), "turnfold failed on it")

    async def repaired(self, refusal: OnResponseParams) -> OnResponseResult:
        verdict = await _or_none(self.engine.on_response(refusal), "its repair failed")
        return verdict or OnResponseResult()


@dataclass
class _Progress:
    """How much of an answer has come."""

    status: int = _DROPPED
    chunks: list[bytes] = field(default_factory=list)

    @classmethod
    async def of_error(cls, response: httpx2.Response) -> "_Progress":
        return cls(response.status_code, [await response.aread()])

    async def recording(self, response: httpx2.Response) -> AsyncIterator[bytes]:
        try:
            async for chunk in response.aiter_bytes():
                self.chunks.append(chunk)
                yield chunk
        except httpx2.HTTPError:
            self.status = _DROPPED
            raise

    def report(
        self, result: TransformRequestResult | None, request: TransformRequestParams | None = None
    ) -> OnResponseParams:
        """With `request`, the engine can repair a refusal of something that it failed on."""
        text = b"".join(self.chunks).decode(errors="replace")
        return OnResponseParams(
            **dict(request or {}),
            request_id=result.request_id if result else None,
            status=self.status,
            reply=text if self.status < HTTPStatus.MULTIPLE_CHOICES else None,
            error=text if self.status >= HTTPStatus.BAD_REQUEST else None,
        )


class ModelCalls:
    def __init__(
        self, upstreams: Upstreams, engines: Engines, on_visit: VisitListener | None
    ) -> None:
        self._upstreams = upstreams
        self._engines = engines
        self._on_visit = on_visit or (lambda project, session_id: None)
        self._projects = Projects()
        self._processes = AgentProcesses()
        self._bodies = BodyReader()  # lives on, so that a history is parsed once
        self._reports: set[asyncio.Task[None]] = set()

    @asynccontextmanager
    async def answer(
        self, outbound: Outbound, route: Route, forwarding: Forwarding
    ) -> AsyncIterator[UpstreamAnswer]:
        """The provider's answer, decoded. A refusal that the engine can repair is never seen."""
        held, outcome = ExitStack(), _Progress()
        question = unreported = None
        try:
            asking = self._question(outbound, route, forwarding, held)
            if not (question := await _or_none(asking, "it could not be read")):
                self._on_visit(None, None)
            unreported = await question.transformed() if question else None
            response = await self._send(outbound, unreported)
            if question and response.is_error:
                refusal = (await _Progress.of_error(response)).report(unreported, question.params)
                verdict = await question.repaired(refusal)
                if unreported := verdict.retry:
                    first, response = response, await self._send(outbound, unreported)
                    if verdict.error_stands and response.status_code in _YIELDING:
                        refusal = (await _Progress.of_error(response)).report(unreported)
                        await question.repaired(refusal)
                        response, unreported = first, None
            async with aclosing(response):
                outcome.status = response.status_code
                headers = unframed(end_to_end(response.headers))
                yield UpstreamAnswer(outcome.status, headers, outcome.recording(response))
        finally:
            with held:
                if question and unreported:
                    self._report(question, outcome.report(unreported), held.pop_all())

    async def finish(self) -> None:
        await asyncio.gather(*self._reports)

    async def _question(
        self, outbound: Outbound, route: Route, forwarding: Forwarding, held: ExitStack
    ) -> _Submission | None:
        """None for a request that is not ours to fold. `held` keeps its engine open."""
        headers = dict(outbound.headers)
        caller = Caller.of(headers, await self._bodies.read_off_loop(outbound.body))
        agent = caller.host.name if caller.host else None
        if forwarding.host not in (None, agent):
            return None
        if not (placed := self._projects.place(caller, forwarding)):
            return None
        self._on_visit(placed.root, placed.session_id)
        if outbound.signer:
            del headers["authorization"]  # or the engine would sign too, as it does for a library
        params = TransformRequestParams(
            url=str(outbound.url),
            provider=route.name or None,
            agent=agent,
            headers=headers,
            body=caller.body,
            session_id=placed.session_id,
            parent_session_id=placed.parent_session_id,
            kind="side" if placed.is_side else "turn",
            recall=placed.recall,
            warning=admission.size_warning(len(outbound.body)),
        )
        engine = held.enter_context(self._engines.using(placed.root))
        session_id = placed.parent_session_id or placed.session_id
        if not placed.is_side and engine.settings.current.cache.keep_warm:
            self._processes.note(session_id, outbound)
        bare = outbound._replace(body=b"")
        channel = ProxyChannel(self._upstreams, self._processes, bare, session_id)
        return _Submission(engine, params, channel)

    async def _send(
        self, outbound: Outbound, result: TransformRequestResult | None
    ) -> httpx2.Response:
        headers, body = outbound.headers.copy(), outbound.body
        headers["accept-encoding"] = "gzip, deflate"  # the engine reads the reply too
        headers.update(result.headers if result else {})
        if result and result.changed:
            pieces = result.body.pieces()
            body = await admission.off_loop_if_large(len(body), lambda: b"".join(pieces))
        return await self._upstreams.send(outbound._replace(headers=headers, body=body))

    def _report(self, question: _Submission, outcome: OnResponseParams, held: ExitStack) -> None:
        """In a task of its own, because the agent hangs up as soon as it has the last event."""

        async def report() -> None:
            with held:
                recording = question.engine.on_response(outcome, question.channel)
                await _or_none(recording, "its response was not recorded")

        self._reports.add(task := asyncio.create_task(report()))
        task.add_done_callback(self._reports.discard)


async def _or_none(work: Awaitable[T], failure: str) -> T | None:
    """Whatever goes wrong in the engine, the agent's request goes on."""
    try:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            return await work
    except Exception as error:
        # The error's own text may quote the request.
        log.warning("A request went on regardless, though %s (%s).", failure, type(error).__name__)
        return None
