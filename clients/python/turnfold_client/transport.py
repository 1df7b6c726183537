"""httpx2 transports that put a sidecar in front of the `openai` and `anthropic` SDKs."""

import uuid
from collections.abc import AsyncIterator, Callable, Iterator

import httpx2

from turnfold_client import types as t
from turnfold_client.blocking import Sidecar
from turnfold_client.exchange import HttpExchange, posted_url, unframed
from turnfold_client.sidecar import AsyncSidecar


class _ReportedStream(httpx2.SyncByteStream, httpx2.AsyncByteStream):
    """Passes a reply on, decompressed, and reports it once: at its end, or when it is closed."""

    def __init__(
        self,
        source: httpx2.Response,
        exchange: HttpExchange,
        report: Callable[[t.OnResponseParams], None],
    ) -> None:
        self._source, self._exchange, self._report = source, exchange, report
        self._status = source.status_code
        self._chunks: list[bytes] = []
        self._is_reported = not exchange.request_id

    def __iter__(self) -> Iterator[bytes]:
        try:
            for chunk in self._source.iter_bytes():
                self._chunks.append(chunk)
                yield chunk
        except httpx2.HTTPError:
            self._status = 0  # the connection dropped
            raise
        finally:
            self.close()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            async for chunk in self._source.aiter_bytes():
                self._chunks.append(chunk)
                yield chunk
        except httpx2.HTTPError:
            self._status = 0  # the connection dropped
            raise
        finally:
            await self.aclose()

    def close(self) -> None:
        self._finish()
        self._source.close()

    async def aclose(self) -> None:
        self._finish()
        await self._source.aclose()

    def _finish(self) -> None:
        if not self._is_reported:
            self._is_reported = True
            self._report(self._exchange.outcome(self._status, b"".join(self._chunks)))


def _decoded(
    source: httpx2.Response, stream: _ReportedStream | httpx2.ByteStream
) -> httpx2.Response:
    return httpx2.Response(
        source.status_code,
        headers=unframed(source.headers),
        stream=stream,
        extensions=source.extensions,
    )


def _read(source: httpx2.Response) -> httpx2.Response:
    return _decoded(source, httpx2.ByteStream(source.content))


def _yields(retried: httpx2.Response, verdict: t.OnResponseResult) -> bool:
    """Whether the caller should get the first error in place of the retry's response."""
    return bool(verdict.get("errorStands")) and retried.status_code in (400, 422)


def _passed(source: httpx2.Response) -> httpx2.Response:
    """A response of the outer client's own, with the body as it came."""
    return httpx2.Response(
        source.status_code,
        headers=source.headers,
        stream=source.stream,
        extensions=source.extensions,
    )


def _about(session_id: str | None, provider: str | None, context_window: int | None) -> t.Json:
    session = session_id or str(uuid.uuid4())
    return {"sessionId": session, "provider": provider, "contextWindow": context_window}


class Transport(httpx2.BaseTransport):
    """Sends model requests as the sidecar rewrites them, and anything else as it is.

    `client` does the sending. The default honours the environment's proxy variables. Closing the
    transport closes that client, and leaves the sidecar running.
    """

    def __init__(
        self,
        sidecar: Sidecar,
        session_id: str | None = None,
        *,
        provider: str | None = None,
        context_window: int | None = None,
        client: httpx2.Client | None = None,
    ) -> None:
        self._sidecar = sidecar
        self._about = _about(session_id, provider, context_window)
        self._client = client or httpx2.Client()

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        if not ((url := posted_url(request)) and self._sidecar.is_model_url(url)):
            return _passed(self._client.send(request, stream=True, follow_redirects=False))
        exchange = HttpExchange(request, self._about)
        request.read()
        response = self._send(exchange, self._sidecar.transform_request(exchange.question()))
        if response.is_error:
            refusal = exchange.refusal(response.status_code, response.read())
            verdict, first = self._sidecar.verdict(refusal), _read(response)
            if not (retry := verdict.get("retry")):
                return first
            response = self._send(exchange, retry)
            if _yields(response, verdict):
                self._sidecar.report(exchange.outcome(response.status_code, response.read()))
                return first
        return _decoded(response, _ReportedStream(response, exchange, self._sidecar.report))

    def close(self) -> None:
        self._client.close()

    def _send(self, exchange: HttpExchange, result: t.TransformRequestResult) -> httpx2.Response:
        with exchange.reporting_failure(self._sidecar.report):
            return self._client.send(exchange.request(result), stream=True, follow_redirects=False)


class AsyncTransport(httpx2.AsyncBaseTransport):
    """`Transport` for asyncio."""

    def __init__(
        self,
        sidecar: AsyncSidecar,
        session_id: str | None = None,
        *,
        provider: str | None = None,
        context_window: int | None = None,
        client: httpx2.AsyncClient | None = None,
    ) -> None:
        self._sidecar = sidecar
        self._about = _about(session_id, provider, context_window)
        self._client = client or httpx2.AsyncClient()

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        if not ((url := posted_url(request)) and await self._sidecar.is_model_url(url)):
            return _passed(await self._client.send(request, stream=True, follow_redirects=False))
        exchange = HttpExchange(request, self._about)
        await request.aread()
        result = await self._sidecar.transform_request(exchange.question())
        response = await self._send(exchange, result)
        if response.is_error:
            refusal = exchange.refusal(response.status_code, await response.aread())
            verdict, first = await self._sidecar.verdict(refusal), _read(response)
            if not (retry := verdict.get("retry")):
                return first
            response = await self._send(exchange, retry)
            if _yields(response, verdict):
                self._sidecar.report(exchange.outcome(response.status_code, await response.aread()))
                return first
        return _decoded(response, _ReportedStream(response, exchange, self._sidecar.report))

    async def aclose(self) -> None:
        await self._client.aclose()

    async def _send(
        self, exchange: HttpExchange, result: t.TransformRequestResult
    ) -> httpx2.Response:
        with exchange.reporting_failure(self._sidecar.report):
            request = exchange.request(result)
            return await self._client.send(request, stream=True, follow_redirects=False)
