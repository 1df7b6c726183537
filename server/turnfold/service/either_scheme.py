"""Lets an asyncio server take both TLS and plain connections on one port."""

import asyncio
import socket
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from turnfold.service import tls

_opening = set[asyncio.Task[None]]()  # the loop keeps only weak references


def accepting_tls(
    protocol: Callable[..., asyncio.Protocol], identity_file: Path
) -> type[asyncio.Protocol]:
    """Wraps a protocol, which gets each connection once its scheme is known."""

    class EitherScheme(asyncio.Protocol):
        def __init__(self, **arguments: Any) -> None:
            self._protocol = partial(protocol, **arguments)

        def connection_made(self, transport: asyncio.BaseTransport) -> None:
            connection = transport.get_extra_info("socket").dup()
            transport.close()  # before it has read anything
            task = asyncio.create_task(_open(connection, self._protocol, identity_file))
            _opening.add(task)
            task.add_done_callback(_opening.discard)

    return EitherScheme


async def _open(
    connection: socket.socket, protocol: Callable[[], asyncio.Protocol], identity_file: Path
) -> None:
    loop, has_spoken = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(connection, has_spoken.set)
    await has_spoken.wait()
    loop.remove_reader(connection)
    try:
        context = tls.server_context(identity_file) if tls.asks_for_tls(connection) else None
        await loop.connect_accepted_socket(protocol, connection, ssl=context)
    except OSError:  # the caller hung up, or does not trust us
        connection.close()
