"""The sidecar's lifecycle, from `initialize` to its exit."""

import asyncio
import gc
import logging
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import cattrs
from lsprotocol.types import EXIT, INITIALIZE, INITIALIZED, SHUTDOWN
from pygls.exceptions import (
    JsonRpcInvalidParams,
    JsonRpcInvalidRequest,
    JsonRpcParseError,
    JsonRpcServerNotInitialized,
)
from pygls.server import JsonRPCServer
from pygls.uris import to_fs_path

from turnfold import VERSION
from turnfold.rpc.framing import FramingError, LostFraming, Oversize
from turnfold.rpc.messages import BadFrame
from turnfold.rpc.protocol import Protocol
from turnfold.rpc.transport import StdioTransport
from turnfold_core.conversation.jsontext import Json

if TYPE_CHECKING:
    from turnfold.rpc.dispatch import Dispatcher

_CHECK_SECONDS = 1
_STALLED_CHECKS = 5
_GRACE_SECONDS = 1
_PARTING_SECONDS = 2


class _SidecarProtocol(Protocol):
    """Refuses what the lifecycle forbids, and hands the rest to the engine."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.host_id: int | None = None
        self.is_shut_down = self.has_lost_framing = False
        self.ended = asyncio.Event()
        self.dispatcher: Dispatcher | None = None
        self._start: Callable[[], Dispatcher] | None = None

    def take(self, frame: Json | BadFrame | FramingError) -> None:
        self.transport.taken()
        if not isinstance(frame, FramingError):
            self.receive(frame)
        elif isinstance(frame, Oversize):
            self.refuse(None, JsonRpcInvalidRequest(str(frame)))
        else:
            self.refuse(None, JsonRpcParseError(str(frame)))
            self.has_lost_framing = True

    def _get_handler(self, feature_name: str) -> Callable[[Any], Any]:
        lifecycle = {
            INITIALIZE: self._initialize,
            INITIALIZED: self._load,
            SHUTDOWN: self._shut_down,
        }
        if feature_name == EXIT:
            return lambda _: self.ended.set()
        if self.is_shut_down:
            raise JsonRpcInvalidRequest("the sidecar has shut down")
        if not self._start and feature_name != INITIALIZE:
            raise JsonRpcServerNotInitialized("send initialize first")
        return lifecycle.get(feature_name) or partial(self._load().call, feature_name)

    def _initialize(self, params: Any) -> Json:
        if self._start:
            raise JsonRpcInvalidRequest("initialize was sent twice")
        options = params.get("initializationOptions") or {} if isinstance(params, dict) else None
        if not isinstance(options, dict):
            raise JsonRpcInvalidParams("params and initializationOptions must be objects")
        # A host in another container has an id that means nothing here.
        if type(host_id := params.get("processId")) is int and _is_alive(host_id):
            self.host_id = host_id
        self._start = partial(_dispatcher, self, _folder(params), options)
        return {"capabilities": {}, "serverInfo": {"name": "turnfold", "version": VERSION}}

    def _load(self, _params: Any = None) -> "Dispatcher":
        assert self._start
        self.dispatcher = self.dispatcher or self._start()
        return self.dispatcher

    def _shut_down(self, _params: Any) -> None:
        self.is_shut_down = True
        if self.dispatcher:
            self.dispatcher.engine.flush()


def _dispatcher(protocol: Protocol, folder: Path | None, options: Json) -> "Dispatcher":
    from turnfold.rpc.dispatch import Dispatcher

    dispatcher = Dispatcher(protocol, folder, options)
    dispatcher.engine.start()
    # What is loaded by now lives as long as the process, so the collector need never walk it.
    gc.freeze()
    gc.enable()
    return dispatcher


def _folder(params: Json) -> Path | None:
    match params:
        case {"rootUri": str(uri)} | {"workspaceFolders": [{"uri": str(uri)}, *_]}:
            with suppress(ValueError):
                return Path(path).resolve() if (path := to_fs_path(uri)) else None
    return None


def _is_alive(process_id: int) -> bool:
    if sys.platform == "win32":
        return True  # signal 0 would end it; the pipe closes anyway
    try:
        os.kill(process_id, 0)
    except ProcessLookupError:
        return False
    except (OSError, OverflowError):
        pass
    return True


async def _watch(sidecar: _SidecarProtocol) -> None:
    """Ends the process when its host has died, or has left a frame unfinished."""
    stalled, parent = 0, os.getppid()
    while stalled < _STALLED_CHECKS:
        await asyncio.sleep(_CHECK_SECONDS)
        stalled = stalled + 1 if sidecar.transport.is_stalled() else 0
        # A dead parent keeps its id until it is reaped, but its children move at once.
        host = sidecar.host_id
        if host and not (os.getppid() == parent if host == parent else _is_alive(host)):
            break
    else:
        sidecar.take(LostFraming("a frame is shorter than its Content-Length"))
    sidecar.ended.set()


async def _run(transport: StdioTransport) -> int:
    sidecar = JsonRPCServer(_SidecarProtocol, cattrs.Converter).protocol
    assert isinstance(sidecar, _SidecarProtocol)
    sidecar.transport = transport
    soon = asyncio.get_running_loop().call_soon_threadsafe

    def deliver(frame: bytes | FramingError) -> None:
        soon(sidecar.take, sidecar.parse(frame) if isinstance(frame, bytes) else frame)

    transport.start(deliver, lambda: soon(sidecar.ended.set))
    watch = asyncio.create_task(_watch(sidecar))
    await sidecar.ended.wait()
    watch.cancel()
    await sidecar.settle(_GRACE_SECONDS)
    if sidecar.dispatcher:
        with suppress(TimeoutError):
            await asyncio.wait_for(sidecar.dispatcher.engine.close(), _PARTING_SECONDS)
    transport.close(_PARTING_SECONDS)
    return 0 if sidecar.is_shut_down and not sidecar.has_lost_framing else 1


def serve() -> NoReturn:
    # pygls logs whole messages, which hold keys and conversations.
    logging.getLogger("pygls").setLevel(logging.CRITICAL)
    status = asyncio.new_event_loop().run_until_complete(_run(StdioTransport()))
    sys.stderr.flush()
    os._exit(status)  # the reading thread may be blocked for good
