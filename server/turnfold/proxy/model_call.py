"""One request to a model: what the engine makes of it, and what it is told of the answer."""

import asyncio
from collections.abc import AsyncIterator, Awaitable
from contextlib import aclosing, asynccontextmanager
from http import HTTPStatus
from typing import NamedTuple, TypeVar

import httpx

from turnfold.proxy import admission
from turnfold.proxy.projects import Projects
from turnfold.proxy.upstream import Outbound, Upstreams, end_to_end, unframed
from turnfold.service.plan import Route
from turnfold_core.conversation.body import BodyReader
from turnfold_core.engine import Engine
from turnfold_core.formats import Address
from turnfold_core.hosts.callers import Caller
from turnfold_core.protocol import OnResponseParams, TransformRequestParams, TransformRequestResult
from turnfold_core.runtime.log import log

T = TypeVar("T")

_REPAIRABLE = (HTTPStatus.BAD_REQUEST, HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
_PATIENCE_SECONDS = 180  # the first sight of the largest body takes about one minute


class Answer(NamedTuple):
    status: int
    headers: httpx.Headers
    chunks: AsyncIterator[bytes]


class _Question(NamedTuple):
    engine: Engine
    params: TransformRequestParams

    async def transformed(self) -> TransformRequestResult | None:
        return await _or_none(self.engine.transform_request(self.params), "turnfold failed on it")

    async def repaired(self, refusal: OnResponseParams) -> TransformRequestResult | None:
        verdict = await _or_none(self.engine.on_response(refusal), "its repair failed")
        return verdict.retry if verdict else None


class ModelCalls:
    def __init__(self, upstreams: Upstreams, projects: Projects) -> None:
        self._upstreams = upstreams
        self._projects = projects
        self._bodies = BodyReader()  # lives on, so that a history is parsed once
        self._reports: set[asyncio.Task[object]] = set()

    @asynccontextmanager
    async def answer(self, outbound: Outbound, to: Address, route: Route) -> AsyncIterator[Answer]:
        """The provider's answer, decoded. A refusal that the engine can repair is never seen."""
        question = await _or_none(self._question(outbound, to, route), "it could not be read")
        unreported = await question.transformed() if question else None
        status, chunks = 0, list[bytes]()
        try:
            response = await self._send(outbound, unreported)
            if question and response.status_code in _REPAIRABLE:
                error = await response.aread()
                refusal = _outcome(unreported, response.status_code, error, question.params)
                if unreported := await question.repaired(refusal):
                    response = await self._send(outbound, unreported)
            async with aclosing(response):
                status, headers = response.status_code, unframed(end_to_end(response.headers))
                yield Answer(status, headers, _kept(response, chunks))
        finally:
            if question and unreported:
                self._report(question.engine, _outcome(unreported, status, b"".join(chunks)))

    async def finish(self) -> None:
        await asyncio.gather(*self._reports)

    async def _question(self, outbound: Outbound, to: Address, route: Route) -> _Question | None:
        headers = dict(outbound.headers)
        caller = Caller.of(headers, await self._bodies.read_off_loop(outbound.body))
        if route.host and route.host != (caller.host and caller.host.name):
            return None
        if not (placed := self._projects.place(caller, route)):
            return None
        params = TransformRequestParams(
            api=to.api.name,
            base_url=to.base_url,
            model=to.model,
            headers=headers,
            body=caller.body,
            session_id=placed.session_id,
            parent_session_id=placed.parent_session_id,
            kind="side" if placed.is_side else "turn",
            recall=placed.recall,
            warning=admission.size_warning(len(outbound.body)),
        )
        return _Question(placed.engine, params)

    async def _send(
        self, outbound: Outbound, result: TransformRequestResult | None
    ) -> httpx.Response:
        headers, body = outbound.headers.copy(), outbound.body
        headers["accept-encoding"] = "gzip, deflate"  # the engine reads the reply too
        headers.update(result.headers if result else {})
        if result and result.changed:
            pieces = result.body.pieces()
            body = await admission.off_loop_if_large(len(body), lambda: b"".join(pieces))
        return await self._upstreams.send(outbound._replace(headers=headers, body=body))

    def _report(self, engine: Engine, outcome: OnResponseParams) -> None:
        """In a task of its own, because the agent hangs up as soon as it has the last event."""
        work = _or_none(engine.on_response(outcome), "its response was not recorded")
        self._reports.add(task := asyncio.create_task(work))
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


async def _kept(response: httpx.Response, chunks: list[bytes]) -> AsyncIterator[bytes]:
    async for chunk in response.aiter_bytes():
        chunks.append(chunk)
        yield chunk


def _outcome(
    result: TransformRequestResult | None,
    status: int,
    content: bytes,
    request: TransformRequestParams | None = None,
) -> OnResponseParams:
    """With `request`, the engine can repair a refusal of something that it failed on."""
    text = content.decode(errors="replace")
    return OnResponseParams(
        **dict(request or {}),
        request_id=result.request_id if result else None,
        status=status,
        reply=text if HTTPStatus.OK <= status < HTTPStatus.MULTIPLE_CHOICES else None,
        error=text if status >= HTTPStatus.BAD_REQUEST else None,
    )
