"""Runs the relay on a socket."""

import logging
import os
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path

import uvicorn
from starlette.routing import Router
from uvicorn.protocols.http.auto import AutoHTTPProtocol

from turnfold.loading import loading_for_good
from turnfold.proxy import logs, sockets
from turnfold.proxy.relay import Relay
from turnfold.service import ports
from turnfold.service.control import Service
from turnfold.service.either_scheme import accepting_tls
from turnfold.service.plan import LOOPBACK, Forwarding
from turnfold_core.conversation import tokens
from turnfold_core.models import catalog
from turnfold_core.protocol import UserError
from turnfold_core.runtime.log import log
from turnfold_core.runtime.urls import same_server
from turnfold_core.settings.schema import BUILTIN

_IDLE_SECONDS = 600  # longer than agents keep a connection, so they are the ones to close it
_PARTING_SECONDS = 2


class _WebServer(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, should_end: Callable[[], bool]) -> None:
        super().__init__(config)
        self._should_end = should_end

    async def on_tick(self, counter: int) -> bool:
        return await super().on_tick(counter) or self._should_end()


def run(
    relay: Relay,
    listener: socket.socket,
    should_end: Callable[[], bool] = bool,
    identity_file: Path | None = None,
) -> None:
    """Until a signal comes, or `should_end`, which is asked ten times a second.

    With `identity_file`, the port answers TLS as well as plain HTTP.
    """

    @asynccontextmanager
    async def lifespan(_: object) -> AsyncIterator[None]:
        with loading_for_good():
            tokens.encoding()
            catalog.look_up(BUILTIN, None)
        try:
            yield
        finally:
            await relay.close()

    config = uvicorn.Config(
        Router(default=relay, lifespan=lifespan),
        log_config=None,
        log_level=logging.ERROR,
        access_log=False,
        lifespan="on",
        http=accepting_tls(AutoHTTPProtocol, identity_file) if identity_file else "auto",
        ws="wsproto",
        ws_max_size=sockets.MESSAGE_LIMIT,
        ws_ping_interval=None,
        ws_per_message_deflate=False,
        proxy_headers=False,
        server_header=False,
        date_header=False,
        timeout_keep_alive=_IDLE_SECONDS,
        timeout_graceful_shutdown=_PARTING_SECONDS,
    )
    _WebServer(config, should_end).run([listener])


def serve(upstream: str, port: int, strategy: str | None) -> None:
    """`turnfold proxy`: one upstream, for any path."""
    forwarding = Forwarding(upstream, folder=str(Path.cwd()))
    if fault := forwarding.fault():
        raise UserError(fault)
    if same_server(upstream, f"http://{LOOPBACK}:{port}"):
        raise UserError("the upstream is the proxy's own address; give the provider's URL")
    listener = _listen(port)
    logs.start(None)
    log.setLevel(logging.INFO)  # ours alone: the libraries would log URLs, which can hold keys
    address = f"http://{LOOPBACK}:{listener.getsockname()[1]}"
    print(f"Listening on {address} for {forwarding.destination}", flush=True)
    settings = {"compress": {"strategy": strategy}} if strategy else None
    run(Relay(lambda path: (forwarding, path), settings), listener)


def _listen(port: int) -> socket.socket:
    try:
        return ports.listen(port)
    except OSError as error:
        if Service.shared().plan_for(port) and Service.shared().is_running(port):
            raise UserError(
                f"port {port} is served already: an agent that is set up starts the proxy itself"
            ) from None
        reason = os.strerror(error.errno or 0)
        raise UserError(
            f"cannot listen on port {port} ({reason}); choose another with --port"
        ) from None
