"""Passes what the engine has to say on to the host, at the other end of JSON-RPC."""

import asyncio
import logging
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from lsprotocol.types import (
    CANCEL_REQUEST,
    PROGRESS,
    WINDOW_LOG_MESSAGE,
    WINDOW_SHOW_MESSAGE,
    MessageType,
)
from pydantic import ValidationError
from pygls.exceptions import JsonRpcException
from pygls.protocol import JsonRPCProtocol

from turnfold_core.protocol import (
    CompleteParams,
    CompleteResult,
    EntryAddedParams,
    Status,
    UserError,
)
from turnfold_core.runtime.callbacks import Callbacks
from turnfold_core.runtime.masking import mask, printable

# A host may never read standard error, and a full pipe would block the sidecar for good.
_STDERR_BYTES = 32_000


class RpcCallbacks(Callbacks):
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
            raise UserError("the host's answer to `complete` is malformed") from None

    @contextmanager
    def progress(self, token: str | int, title: str) -> Iterator[None]:
        begin = {"kind": "begin", "title": title}
        self._protocol.notify(PROGRESS, {"token": token, "value": begin})
        try:
            yield
        finally:
            self._protocol.notify(PROGRESS, {"token": token, "value": {"kind": "end"}})

    def _show(self, kind: MessageType, text: str) -> None:
        self._protocol.notify(WINDOW_SHOW_MESSAGE, {"type": kind.value, "message": safe(text)})


class HostLog(logging.Handler):
    def __init__(self, protocol: JsonRPCProtocol) -> None:
        super().__init__()
        self._protocol = protocol
        self._room = _STDERR_BYTES

    def emit(self, record: logging.LogRecord) -> None:
        text = safe(self.format(record))
        kind = MessageType.Error if record.levelno >= logging.ERROR else MessageType.Warning
        self._protocol.notify(WINDOW_LOG_MESSAGE, {"type": kind.value, "message": text})
        self._room -= len(text.encode())
        if self._room > 0:
            with suppress(OSError):
                print(text, file=sys.stderr)


def safe(text: str) -> str:
    return printable(mask(text))
