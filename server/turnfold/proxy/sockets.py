"""Relays a WebSocket that is not a model request, such as a voice conversation's."""

import asyncio
from contextlib import aclosing, suppress

import httpx2
from httpx2.websockets import AsyncWebSocketSession, HTTPXWSException, WebSocketDisconnect
from starlette import websockets
from starlette.responses import Response
from starlette.status import (
    WS_1000_NORMAL_CLOSURE,
    WS_1005_NO_STATUS_RCVD,
    WS_1006_ABNORMAL_CLOSURE,
    WS_1011_INTERNAL_ERROR,
)
from wsproto.events import BytesMessage, TextMessage
from wsproto.utilities import LocalProtocolError

from turnfold.proxy.upstream import Outbound, Upstreams, end_to_end, unframed

MESSAGE_LIMIT = 64 << 20
# A peer's close is reported with these, but none may be sent.
_UNSENDABLE = {
    WS_1005_NO_STATUS_RCVD: WS_1000_NORMAL_CLOSURE,
    WS_1006_ABNORMAL_CLOSURE: WS_1011_INTERNAL_ERROR,
}


async def relay(caller: websockets.WebSocket, outbound: Outbound, upstreams: Upstreams) -> None:
    """The upstream answers the handshake first, so that the caller sees a refusal as it is."""
    headers = outbound.headers.copy()
    headers.update({"connection": "upgrade", "upgrade": "websocket"})
    if subprotocols := caller.scope["subprotocols"]:
        headers["sec-websocket-protocol"] = ", ".join(subprotocols)
    headers.pop("sec-websocket-extensions", None)  # each connection agrees on its own
    async with aclosing(await upstreams.send(outbound._replace(headers=headers))) as response:
        kept = unframed(end_to_end(response.headers))
        if response.status_code != httpx2.codes.SWITCHING_PROTOCOLS:
            refusal = Response(await response.aread(), response.status_code, kept)
            await caller.send_denial_response(refusal)
            return
        own = [pair for pair in kept.raw if not pair[0].lower().startswith(b"sec-websocket-")]
        await caller.accept(kept.get("sec-websocket-protocol"), own)
        async with AsyncWebSocketSession(
            response.extensions["network_stream"],
            max_message_size_bytes=MESSAGE_LIMIT,
            keepalive_ping_timeout_seconds=None,  # only the agent decides when to give up
        ) as upstream:
            await _until_either_closes(caller, upstream)


async def _until_either_closes(
    caller: websockets.WebSocket, upstream: AsyncWebSocketSession
) -> None:
    directions = [asyncio.create_task(carry(caller, upstream)) for carry in (_outward, _inward)]
    try:
        await asyncio.wait(directions, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for direction in directions:
            direction.cancel()


async def _outward(caller: websockets.WebSocket, upstream: AsyncWebSocketSession) -> None:
    while (message := await caller.receive())["type"] == "websocket.receive":
        text = message.get("text")
        # If the upstream has closed, the other direction tells the caller how.
        with suppress(HTTPXWSException, LocalProtocolError):
            await upstream.send(
                BytesMessage(message["bytes"]) if text is None else TextMessage(text)
            )
    await upstream.close(_sendable(message["code"]), message.get("reason"))


async def _inward(caller: websockets.WebSocket, upstream: AsyncWebSocketSession) -> None:
    with suppress(websockets.WebSocketDisconnect):
        try:
            while True:
                match await upstream.receive():
                    case TextMessage(data=text):
                        await caller.send_text(text)
                    case BytesMessage(data=data):
                        await caller.send_bytes(bytes(data))
        except WebSocketDisconnect as closed:
            await caller.close(_sendable(closed.code), closed.reason)
        except HTTPXWSException:
            await caller.close(WS_1011_INTERNAL_ERROR)


def _sendable(code: int) -> int:
    return _UNSENDABLE.get(code, code)
