"""Holds a service's port for as long as an agent runs, whatever becomes of the keeper.

So no other program can take the port from under the agent, and get its key: not when the keeper
and the proxy are both killed, and not when the setup is removed or moved to another port.
"""

import socket
import threading
import time
from contextlib import suppress
from http import HTTPStatus

from turnfold.service import handover
from turnfold.service.control import Service

_LOOK_SECONDS = 0.2


def watch(service: Service) -> None:
    """Watches until this process ends. Call it from one that lives as long as the agent."""

    def look() -> None:
        held: dict[int, socket.socket] = {}
        while True:
            with suppress(OSError):
                _look_after(service, held)
            time.sleep(_LOOK_SECONDS)

    threading.Thread(target=look, daemon=True).start()


def _look_after(service: Service, held: dict[int, socket.socket]) -> None:
    plan = service.plan()
    for port, listener in held.items():
        if not plan or port != plan.port:
            from turnfold.service.refusals import refuse_waiting  # seldom needed

            problem = "it has been removed, or moved to another port. Restart the agent."
            refuse_waiting(service, listener, HTTPStatus.BAD_REQUEST, problem)
    if not plan or not plan.routes or plan.has_lost_its_owner():
        return
    if plan.port not in held:
        service.start(plan)
        held[plan.port] = handover.fetch(service.folder, plan.port)
    elif not service.is_running(plan.port):
        service.start_keeper(plan, held[plan.port])
