"""Carries one HTTP request to the upstream, and its response back as it arrives."""

import asyncio
from contextlib import aclosing, suppress
from http import HTTPStatus

import httpx2
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import Receive, Scope, Send

from turnfold.proxy import admission, callers
from turnfold.proxy.upstream import Upstream, end_to_end
from turnfold_client.exchange import unframed
from turnfold_client.transport import PARAMS
from turnfold_core.formats import recognise
from turnfold_core.runtime.log import log


async def relay(scope: Scope, receive: Receive, send: Send) -> None:
    caller = Request(scope, receive)
    try:
        with suppress(ClientDisconnect):
            admission.check(caller)
            request = _forwarded(caller, await admission.read_body(caller))
            await _until_caller_leaves(caller, request, send)
    except HTTPException as refusal:
        error = {"type": "turnfold_proxy_error", "message": f"turnfold proxy: {refusal.detail}"}
        await JSONResponse({"error": error}, refusal.status_code)(scope, receive, send)


def _forwarded(caller: Request, body: bytes) -> httpx2.Request:
    upstream: Upstream = caller.state.upstream
    try:
        url = upstream.url_for(caller.scope["raw_path"], caller.scope["query_string"])
    except httpx2.InvalidURL:
        raise HTTPException(HTTPStatus.BAD_REQUEST, "the path is not valid in a URL") from None
    headers = httpx2.Headers(end_to_end(httpx2.Headers(caller.headers.raw)))
    if caller.method == "POST" and recognise(str(url)):
        headers["accept-encoding"] = "gzip, deflate"  # the engine reads the reply too
        plain = admission.decompressed(body, headers.get("content-encoding", "identity"))
        if plain is not None:
            body, headers = plain, unframed(headers)
    extensions = {PARAMS: callers.params_from(caller.headers)}
    return httpx2.Request(caller.method, url, headers=headers, content=body, extensions=extensions)


async def _until_caller_leaves(caller: Request, request: httpx2.Request, send: Send) -> None:
    """Hanging up on the upstream stops the model, and the bill."""
    work = asyncio.create_task(_exchange(caller, request, send))
    leaving = asyncio.ensure_future(caller.receive())  # the body is read; only the end can come
    try:
        await asyncio.wait([work, leaving], return_when=asyncio.FIRST_COMPLETED)
    finally:
        leaving.cancel()
        work.cancel()
    with suppress(asyncio.CancelledError):
        await work


async def _exchange(caller: Request, request: httpx2.Request, send: Send) -> None:
    transport: httpx2.AsyncBaseTransport = caller.state.transport
    try:
        response = await transport.handle_async_request(request)
    except httpx2.HTTPError as error:
        problem = f"{caller.state.upstream} did not answer ({type(error).__name__})"
        log.warning("%s", problem)
        raise HTTPException(HTTPStatus.BAD_GATEWAY, problem) from None
    start = {"status": response.status_code, "headers": end_to_end(response.headers)}
    try:
        async with aclosing(response):
            await send({"type": "http.response.start", **start})
            async for chunk in response.aiter_raw():
                await send({"type": "http.response.body", "body": chunk, "more_body": True})
    except httpx2.HTTPError as error:
        # Left unfinished, the response is cut off for the caller as it was for us.
        log.warning("The upstream broke off a response (%s).", type(error).__name__)
    else:
        await send({"type": "http.response.body"})
