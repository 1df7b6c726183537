"""The host as the engine sees it, at the other end of JSON-RPC."""

import asyncio
import uuid

from lsprotocol.types import CANCEL_REQUEST, WINDOW_SHOW_MESSAGE, MessageType
from pydantic import ValidationError
from pygls.exceptions import JsonRpcException
from pygls.protocol import JsonRPCProtocol

from turnfold_core.contract import (
    CompleteParams,
    CompleteResult,
    EntryAddedParams,
    Status,
    UserError,
)
from turnfold_core.host import Host
from turnfold_core.redact import printable


class RpcHost(Host):
    def __init__(self, protocol: JsonRPCProtocol) -> None:
        self._protocol = protocol

    def inform(self, text: str) -> None:
        self._show(MessageType.Info, text)

    def warn(self, text: str) -> None:
        self._show(MessageType.Warning, text)

    def status_changed(self, status: Status) -> None:
        self._protocol.notify("statusChanged", status.to_json())

    def entry_added(self, entry: EntryAddedParams) -> None:
        self._protocol.notify("entryAdded", entry.to_json())

    async def complete(self, call: CompleteParams) -> CompleteResult:
        call_id = str(uuid.uuid4())
        try:
            reply = await self._protocol.send_request_async("complete", call.to_json(), call_id)
            return CompleteResult.model_validate(reply)
        except asyncio.CancelledError:
            self._protocol.notify(CANCEL_REQUEST, {"id": call_id})
            raise
        except JsonRpcException as error:
            raise UserError(f"the host's call failed: {error.message}") from None
        except ValidationError:
            raise UserError("the host's answer to `complete` has no text") from None

    def _show(self, kind: MessageType, text: str) -> None:
        self._protocol.notify(WINDOW_SHOW_MESSAGE, {"type": kind.value, "message": printable(text)})
