"""Passes copies of a keeper's listening socket to others, through a Unix socket in its folder.

A Unix socket's path may have only about 100 bytes, so both ends step into the folder to use it.
"""

import socket
import threading
from contextlib import chdir, suppress
from pathlib import Path

_PATIENCE_SECONDS = 2


def offer(folder: Path, listener: socket.socket) -> None:
    """Hands the listener to whoever asks, for as long as this process lives."""
    door, name = socket.socket(socket.AF_UNIX), _name(listener.getsockname()[1])
    with chdir(folder):
        Path(name).unlink(missing_ok=True)
        door.bind(name)
    door.listen()

    def serve() -> None:
        while True:
            with suppress(OSError), door.accept()[0] as caller:
                socket.send_fds(caller, [b"."], [listener.fileno()])

    threading.Thread(target=serve, daemon=True).start()


def fetch(folder: Path, port: int) -> socket.socket:
    with socket.socket(socket.AF_UNIX) as door:
        door.settimeout(_PATIENCE_SECONDS)
        with chdir(folder):
            door.connect(_name(port))
        _, descriptors, _, _ = socket.recv_fds(door, 1, 1)
    if not descriptors:
        raise ConnectionError("the keeper has gone")
    return socket.socket(fileno=descriptors[0])


def _name(port: int) -> str:
    return f"{port}.socket"
