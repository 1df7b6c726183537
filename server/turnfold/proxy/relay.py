"""Carries one HTTP request to the upstream, and its response back as it arrives."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, suppress
from http import HTTPStatus
from typing import Any

import httpx
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import Receive, Scope, Send

from turnfold.proxy import admission
from turnfold.proxy.model_call import Answer, ModelCalls
from turnfold.proxy.projects import Projects
from turnfold.proxy.upstream import Outbound, Upstreams, end_to_end, unframed, url_for
from turnfold.service.plan import ERROR_TYPE, Route
from turnfold_core.formats import recognise
from turnfold_core.runtime.log import log

# Takes a request's path, and gives its route and the part of the path that goes on.
Router = Callable[[bytes], tuple[Route, bytes]]


class Relay:
    """An ASGI application."""

    def __init__(self, router: Router, strategy: str | None = None) -> None:
        self._router = router
        self._upstreams = Upstreams()
        self._projects = Projects(strategy)
        self._model_calls = ModelCalls(self._upstreams, self._projects)
        self._in_flight = 0
        self._last_active = time.monotonic()

    @property
    def idle_seconds(self) -> float:
        """0 while any request is in flight."""
        return 0 if self._in_flight else time.monotonic() - self._last_active

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._in_flight += 1
        try:
            with suppress(ClientDisconnect):
                await self._relay(Request(scope, receive), send)
        except HTTPException as refusal:
            error = {"type": ERROR_TYPE, "message": f"turnfold proxy: {refusal.detail}"}
            await JSONResponse({"error": error}, refusal.status_code)(scope, receive, send)
        finally:
            self._in_flight -= 1
            self._last_active = time.monotonic()

    async def close(self) -> None:
        await self._model_calls.finish()
        await self._projects.close()
        await self._upstreams.close()

    async def _relay(self, request: Request, send: Send) -> None:
        admission.check(request)
        route, path = self._router(request.scope["raw_path"])
        chosen = (url for name, url in route.upstream_by_header.items() if name in request.headers)
        try:
            url = url_for(next(chosen, route.upstream), path, request.scope["query_string"])
        except httpx.InvalidURL:
            raise HTTPException(HTTPStatus.BAD_REQUEST, "the path is not valid in a URL") from None
        headers = end_to_end(httpx.Headers(request.headers.raw))
        outbound = Outbound(request.method, url, headers, await admission.read_body(request))
        await _until_caller_leaves(request, self._pass_on(outbound, route, send))

    async def _pass_on(self, outbound: Outbound, route: Route, send: Send) -> None:
        async with AsyncExitStack() as stack:
            try:
                answer = await stack.enter_async_context(self._answer(outbound, route))
            except httpx.HTTPError as error:
                server = f"{outbound.url.scheme}://{outbound.url.netloc.decode()}"
                problem = f"{server} did not answer ({type(error).__name__})"
                log.warning("%s", problem)
                raise HTTPException(HTTPStatus.BAD_GATEWAY, problem) from None
            await _respond(answer, send)

    @asynccontextmanager
    async def _answer(self, outbound: Outbound, route: Route) -> AsyncIterator[Answer]:
        address = recognise(str(outbound.url)) if outbound.method == "POST" else None
        encoding = outbound.headers.get("content-encoding", "identity")
        if address and (plain := await admission.decompressed(outbound.body, encoding)) is not None:
            outbound = outbound._replace(headers=unframed(outbound.headers), body=plain)
            async with self._model_calls.answer(outbound, address, route) as answer:
                yield answer
        else:
            async with aclosing(await self._upstreams.send(outbound)) as response:
                yield Answer(
                    response.status_code, end_to_end(response.headers), response.aiter_raw()
                )


async def _until_caller_leaves(request: Request, exchange: Coroutine[Any, Any, None]) -> None:
    """Hanging up on the upstream stops the model, and the bill."""
    work = asyncio.create_task(exchange)
    leaving = asyncio.ensure_future(request.receive())  # the body is read; only the end can come
    try:
        await asyncio.wait([work, leaving], return_when=asyncio.FIRST_COMPLETED)
    finally:
        leaving.cancel()
        work.cancel()
    with suppress(asyncio.CancelledError):
        await work


async def _respond(answer: Answer, send: Send) -> None:
    start = {"status": answer.status, "headers": answer.headers.raw}
    await send({"type": "http.response.start", **start})
    try:
        async for chunk in answer.chunks:
            await send({"type": "http.response.body", "body": chunk, "more_body": True})
    except httpx.HTTPError as error:
        # Left unfinished, the response is cut off for the caller as it was for us.
        log.warning("The upstream broke off a response (%s).", type(error).__name__)
    else:
        await send({"type": "http.response.body"})
