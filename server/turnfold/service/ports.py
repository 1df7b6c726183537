"""Listening sockets on loopback."""

import random
import socket
from contextlib import suppress

from turnfold.service.plan import LOOPBACK

# Above what development servers choose, and below what systems give to outgoing connections.
_QUIET_PORTS = range(20000, 32768)
_TRIES = 100


def listen(port: int) -> socket.socket:
    listener = socket.create_server((LOOPBACK, port))
    # Connections inherit this. Without it a small chunk can wait 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def is_free(port: int) -> bool:
    with suppress(OSError), listen(port):
        return True
    return False


def quiet_port() -> int:
    """A free port that no other program is likely ever to ask for."""
    return next(filter(is_free, random.choices(_QUIET_PORTS, k=_TRIES)))
