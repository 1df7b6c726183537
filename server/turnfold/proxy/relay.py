"""Carries one HTTP request to the upstream, and its response back as it arrives."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, contextmanager, suppress
from http import HTTPStatus
from typing import Any

import httpx2
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, HTTPConnection, Request
from starlette.responses import JSONResponse
from starlette.types import Receive, Scope, Send
from starlette.websockets import WebSocket

from turnfold.proxy import admission, sockets
from turnfold.proxy.engines import Engines
from turnfold.proxy.model_call import ModelCalls, UpstreamAnswer, VisitListener
from turnfold.proxy.signing import Signers
from turnfold.proxy.upstream import Outbound, Upstreams, end_to_end, unframed, url_for
from turnfold.service.plan import ERROR_TYPE, Forwarding
from turnfold_core import routes
from turnfold_core.conversation.jsontext import Json
from turnfold_core.routes.sigv4 import Signature
from turnfold_core.runtime.log import log

# Takes a request's path, and gives its forwarding and the part of the path that goes on.
Forwarder = Callable[[bytes], tuple[Forwarding, bytes]]


class Relay:
    """An ASGI application. `settings` are laid over each project's."""

    def __init__(
        self,
        forwarder: Forwarder,
        settings: Json | None = None,
        on_model_request: VisitListener | None = None,
    ) -> None:
        self._forwarder = forwarder
        self._signers = Signers()
        self._upstreams = Upstreams()
        self._engines = Engines(settings)
        self._model_calls = ModelCalls(self._upstreams, self._engines, on_model_request)
        self._in_flight = 0
        self._last_active = time.monotonic()

    @property
    def idle_seconds(self) -> float:
        """0 while any request is in flight, or any cache is being kept warm."""
        is_busy = self._in_flight or self._engines.is_keeping_warm
        return 0 if is_busy else time.monotonic() - self._last_active

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._in_flight += 1
        try:
            with suppress(ClientDisconnect):
                if scope["type"] == "websocket":
                    await self._relay_socket(WebSocket(scope, receive, send))
                else:
                    await self._relay(Request(scope, receive), send)
        except HTTPException as refusal:
            error = {"type": ERROR_TYPE, "message": f"turnfold proxy: {refusal.detail}"}
            await JSONResponse({"error": error}, refusal.status_code)(scope, receive, send)
        finally:
            self._in_flight -= 1
            self._last_active = time.monotonic()

    async def close(self) -> None:
        await self._model_calls.finish()
        await self._engines.close()
        await self._upstreams.close()

    def _admitted(self, request: HTTPConnection) -> tuple[Forwarding, Outbound]:
        """Where a request goes, and the request without its body."""
        admission.check(request)
        forwarding, path = self._forwarder(request.scope["raw_path"])
        by_header = forwarding.upstream_by_header
        chosen = (url for name, url in by_header.items() if name in request.headers)
        try:
            url = url_for(next(chosen, forwarding.upstream), path, request.scope["query_string"])
        except httpx2.InvalidURL:
            raise HTTPException(HTTPStatus.BAD_REQUEST, "the path is not valid in a URL") from None
        if forwarding.route:  # an upstream that the user typed is never departed from
            region = signature.region if (signature := Signature.of(request.headers)) else None
            url = url.copy_with(host=routes.host_for(url.host, url.path, region))
        headers = end_to_end(httpx2.Headers(request.headers.raw))
        method = request.scope.get("method", "GET")
        return forwarding, Outbound(method, url, headers, b"")

    async def _relay_socket(self, caller: WebSocket) -> None:
        _, outbound = self._admitted(caller)
        if routes.recognise(str(outbound.url)):
            # On this status Codex falls back to HTTP at once.
            raise HTTPException(HTTPStatus.UPGRADE_REQUIRED, "model requests must use HTTP")
        with _naming_failure(outbound.url):
            await sockets.relay(caller, outbound, self._upstreams)

    async def _relay(self, request: Request, send: Send) -> None:
        forwarding, outbound = self._admitted(request)
        body = await admission.read_body(request)
        signer = await self._signers.for_request(request, body, forwarding)
        ends = request.scope["client"], request.scope["server"]
        outbound = outbound._replace(body=body, signer=signer, ends=ends)
        await _until_caller_leaves(request, self._pass_on(outbound, forwarding, send))

    async def _pass_on(self, outbound: Outbound, forwarding: Forwarding, send: Send) -> None:
        async with AsyncExitStack() as stack:
            with _naming_failure(outbound.url):
                answer = await stack.enter_async_context(self._answer(outbound, forwarding))
            await _respond(answer, send)

    @asynccontextmanager
    async def _answer(
        self, outbound: Outbound, forwarding: Forwarding
    ) -> AsyncIterator[UpstreamAnswer]:
        cloud = outbound.signer.original.service if outbound.signer else forwarding.route
        address = routes.recognise(str(outbound.url), cloud) if outbound.method == "POST" else None
        encoding = outbound.headers.get("content-encoding", "identity")
        if address and (plain := await admission.decompressed(outbound.body, encoding)) is not None:
            outbound = outbound._replace(headers=unframed(outbound.headers), body=plain)
            async with self._model_calls.answer(outbound, address.route, forwarding) as answer:
                yield answer
        else:
            async with aclosing(await self._upstreams.send(outbound)) as response:
                yield UpstreamAnswer(
                    response.status_code, end_to_end(response.headers), response.aiter_raw()
                )


@contextmanager
def _naming_failure(url: httpx2.URL) -> Iterator[None]:
    try:
        yield
    except httpx2.HTTPError as error:
        # Only a proxy's errors are sure not to quote the request.
        why = error if isinstance(error, httpx2.ProxyError) else type(error).__name__
        problem = f"{url.scheme}://{url.netloc.decode()} did not answer ({why})"
        log.warning("%s", problem)
        raise HTTPException(HTTPStatus.BAD_GATEWAY, problem) from None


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


async def _respond(answer: UpstreamAnswer, send: Send) -> None:
    start = {"status": answer.status, "headers": answer.headers.raw}
    await send({"type": "http.response.start", **start})
    try:
        async for chunk in answer.chunks:
            await send({"type": "http.response.body", "body": chunk, "more_body": True})
    except httpx2.HTTPError as error:
        # Left unfinished, the response is cut off for the caller as it was for us.
        log.warning("The upstream broke off a response (%s).", type(error).__name__)
    else:
        await send({"type": "http.response.body"})
