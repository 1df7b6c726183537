"""The proxy's lifecycle: its socket, its engine, and what it says on the terminal."""

import gc
import logging
import os
import shlex
import socket
import sys
import uuid
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from pathlib import Path

import uvicorn
from starlette.routing import Router

from turnfold.proxy.embedded import EmbeddedEngine
from turnfold.proxy.relay import relay
from turnfold.proxy.upstream import Upstream
from turnfold_client.transport import AsyncTransport
from turnfold_core.conversation.jsontext import Json
from turnfold_core.engine import Engine
from turnfold_core.protocol import InitializationOptions, Status, UserError
from turnfold_core.runtime import paths
from turnfold_core.runtime.callbacks import Callbacks
from turnfold_core.runtime.log import log
from turnfold_core.runtime.masking import printable

_LOOPBACK = "127.0.0.1"
_IDLE_SECONDS = 600  # longer than agents keep a connection, so they are the ones to close it
_PARTING_SECONDS = 2


class _Terminal(Callbacks):
    def __init__(self) -> None:
        self._line = ""

    def inform(self, text: str) -> None:
        super().inform(printable(text))

    def warn(self, text: str) -> None:
        super().warn(printable(text))

    def status_changed(self, status: Status) -> None:
        if status.text != self._line:
            self._line = status.text
            self.inform(status.text)


def recall_command(folder: Path) -> str:
    """Works from any folder, and in an agent's shell whatever its PATH."""
    is_store_moved = os.environ.keys() & {"TURNFOLD_HOME", "XDG_STATE_HOME"}
    store = ["env", f"TURNFOLD_HOME={paths.state_folder()}"] if is_store_moved else []
    program = [sys.executable, "-P", "-m", "turnfold"]
    return shlex.join([*store, *program, "recall", "--project", str(paths.project_root(folder))])


def application(upstream: Upstream, folder: Path, strategy: str | None) -> Router:
    @asynccontextmanager
    async def lifespan(_: object) -> AsyncIterator[Json]:
        options = InitializationOptions(
            settings={"compress": {"strategy": strategy}} if strategy else None,
            recall=recall_command(folder),
        )
        engine = Engine(folder, options, _Terminal(), defaults={"compress": {"model": "builtin"}})
        engine.start()
        session = f"proxy-{uuid.uuid4().hex[:8]}"  # for agents whose headers name none
        transport = AsyncTransport(EmbeddedEngine(engine), session, client=upstream.client())
        # What is loaded by now lives as long as the process, so the collector need never walk it.
        gc.freeze()
        try:
            async with aclosing(transport):
                yield {"upstream": upstream, "transport": transport}
        finally:
            await engine.close()

    return Router(default=relay, lifespan=lifespan)


def listen(port: int) -> socket.socket:
    try:
        listener = socket.create_server((_LOOPBACK, port))
    except OSError as error:
        reason = os.strerror(error.errno or 0)
        raise UserError(
            f"cannot listen on port {port} ({reason}); choose another with --port"
        ) from None
    # Connections inherit this. Without it a small chunk can wait 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def serve(upstream_url: str, port: int, strategy: str | None) -> None:
    upstream = Upstream(upstream_url)
    if upstream.is_own_port(port):
        raise UserError("the upstream is the proxy's own address; give the provider's URL")
    listener = listen(port)
    logging.basicConfig(format="%(message)s")
    log.setLevel(logging.INFO)  # ours alone: the libraries would log URLs, which can hold keys
    config = uvicorn.Config(
        application(upstream, Path.cwd(), strategy),
        log_config=None,
        log_level=logging.ERROR,
        access_log=False,
        lifespan="on",
        ws="none",
        proxy_headers=False,
        server_header=False,
        date_header=False,
        timeout_keep_alive=_IDLE_SECONDS,
        timeout_graceful_shutdown=_PARTING_SECONDS,
    )
    print(f"Listening on http://{_LOOPBACK}:{listener.getsockname()[1]} for {upstream}", flush=True)
    uvicorn.Server(config).run([listener])
