"""Answers the requests that no proxy can serve, so that an agent never waits in vain."""

import json
import select
import socket
from contextlib import suppress
from http import HTTPStatus

from turnfold.service import tls
from turnfold.service.control import Service
from turnfold.service.plan import ERROR_TYPE

_DRAIN_SECONDS = 2
_RETRY_SECONDS = 2


def has_caller(listener: socket.socket, seconds: float) -> bool:
    return bool(select.select([listener], [], [], seconds)[0])


def refuse_waiting(
    service: Service, listener: socket.socket, status: HTTPStatus, problem: str
) -> None:
    """Answers each waiting connection with an error. Agents show a 4xx, and retry a 5xx."""
    body = json.dumps({"error": {"type": ERROR_TYPE, "message": f"turnfold proxy: {problem}"}})
    head = [
        f"HTTP/1.1 {status.value} {status.phrase}",
        "content-type: application/json",
        f"content-length: {len(body)}",
        f"retry-after: {_RETRY_SECONDS}",
        "connection: close",
    ]
    while has_caller(listener, 0):
        with suppress(OSError), _accepted(service, listener) as connection:
            connection.sendall("\r\n".join([*head, "", body]).encode())
            while connection.recv(1 << 16):  # closing on an unread request would reset it
                pass


def _accepted(service: Service, listener: socket.socket) -> socket.socket:
    connection, _ = listener.accept()
    connection.settimeout(_DRAIN_SECONDS)
    if not tls.asks_for_tls(connection):
        return connection
    return tls.server_context(service.identity_file).wrap_socket(connection, server_side=True)
