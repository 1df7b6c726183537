"""pygls's JSON-RPC, made to carry any JSON unharmed and to answer every faulty message."""

from typing import Any

import attrs
from lsprotocol.types import CANCEL_REQUEST, ResponseError
from pygls.exceptions import (
    JsonRpcException,
    JsonRpcInvalidRequest,
    JsonRpcParseError,
)
from pygls.protocol import JsonRPCProtocol

from turnfold.rpc.frames import BadFrame, FrameReader
from turnfold.rpc.transport import Transport
from turnfold_core import jsontext
from turnfold_core.jsontext import Json


class Protocol(JsonRPCProtocol):
    transport: Transport

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._frames = FrameReader()

    def receive(self, frame: bytes) -> None:
        try:
            self._route(self._frames.read(frame))
        except BadFrame as bad:
            kind = JsonRpcInvalidRequest if bad.is_json else JsonRpcParseError
            self.refuse(bad.message_id, kind(str(bad)))

    def refuse(self, message_id: Any, error: JsonRpcException) -> None:
        known_id: Any = message_id if _is_id(message_id) else None
        self._send_response(known_id, error=error.to_response_error())

    def _route(self, message: Json) -> None:
        message_id: Any = message.get("id")
        method, params = message.get("method"), message.get("params")
        params = {} if params is None or params == [] else params
        if method is None and message.keys() & {"result", "error"}:
            if _is_id(message_id):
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
        elif isinstance(params, dict) and _is_id(params.get("id")):
            self._handle_cancel_notification(params["id"])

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
