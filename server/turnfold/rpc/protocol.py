"""pygls's JSON-RPC, made to carry any JSON unharmed and to answer every faulty message."""

import asyncio
from typing import Any

import attrs
from lsprotocol.types import CANCEL_REQUEST, ResponseError
from pygls.exceptions import (
    JsonRpcException,
    JsonRpcInvalidRequest,
    JsonRpcParseError,
)
from pygls.protocol import JsonRPCProtocol

from turnfold.rpc.messages import BadFrame, MessageReader
from turnfold.rpc.transport import StdioTransport
from turnfold_core.conversation import jsontext
from turnfold_core.conversation.jsontext import Json


class Protocol(JsonRPCProtocol):
    transport: StdioTransport

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._messages = MessageReader()

    def parse(self, frame: bytes) -> Json | BadFrame:
        """Runs on the transport's thread, so that a large frame does not stall the event loop."""
        try:
            return self._messages.read(frame)
        except BadFrame as bad:
            return bad

    def receive(self, message: Json | BadFrame) -> None:
        if isinstance(message, BadFrame):
            kind = JsonRpcInvalidRequest if message.is_json else JsonRpcParseError
            self.refuse(message.message_id, kind(str(message)))
        else:
            self._route(message)

    def refuse(self, message_id: Any, error: JsonRpcException) -> None:
        known_id: Any = message_id if _is_id(message_id) else None
        self._send_response(known_id, error=error.to_response_error())

    async def settle(self, seconds: float) -> None:
        """Answers every request in flight: with its result if that comes in time."""
        futures: list[object] = list(self._request_futures.values())
        if tasks := [future for future in futures if isinstance(future, asyncio.Task)]:
            for late in (await asyncio.wait(tasks, timeout=seconds))[1]:
                late.cancel()
            await asyncio.wait(tasks, timeout=seconds)

    def _route(self, message: Json) -> None:
        message_id: Any = message.get("id")
        method, params = message.get("method"), message.get("params")
        params = {} if params is None or params == [] else params
        if method is None and message.keys() & {"result", "error"}:
            if self._is_ours(message_id):
                self._handle_response(message_id, message.get("result"), _error(message))
        elif message.get("jsonrpc") != self.VERSION:
            self.refuse(message_id, JsonRpcInvalidRequest('a message needs "jsonrpc": "2.0"'))
        elif not isinstance(method, str):
            self.refuse(message_id, JsonRpcInvalidRequest("a request needs a method's name"))
        elif _is_id(message_id):
            self._handle_request(message_id, method, params)
        elif "id" in message:
            self.refuse(None, JsonRpcInvalidRequest("an id must be a string or a number"))
        elif method != CANCEL_REQUEST:
            self._handle_notification(method, params)
        elif isinstance(params, dict):
            self._cancel(params.get("id"))

    def _cancel(self, message_id: Any) -> None:
        if _is_id(message_id) and not self._is_ours(message_id):
            self._handle_cancel_notification(message_id)

    def _is_ours(self, message_id: Any) -> bool:
        """pygls keeps both sides' requests in one table, where a stray id could hit the other's."""
        return _is_id(message_id) and message_id in self._result_types

    def _send_data(self, data: Any) -> None:
        message = attrs.asdict(data, recurse=False)
        if error := message.get("error"):
            message["error"] = {"code": error.code, "message": error.message}
        self.transport.send(jsontext.pieces({"jsonrpc": self.VERSION, **message}))


def _is_id(value: object) -> bool:
    return isinstance(value, str | int | float) and not isinstance(value, bool)


def _error(message: Json) -> ResponseError | None:
    if (error := message.get("error")) is None:
        return None
    text = error.get("message") if isinstance(error, dict) else error
    return ResponseError(code=JsonRpcException.CODE, message=str(text))
