"""Holds a service's port, and starts the proxy whenever a connection is waiting for one.

Run as `python -m turnfold.service.keeper FOLDER LISTENER LOCK`, with two open file descriptors.
"""

import json
import select
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from turnfold.service.control import Service
from turnfold.service.plan import ERROR_TYPE, ServicePlan

_LOOK_SECONDS = 0.2
_DRAIN_SECONDS = 2
_NO_FAILURE = (0, -signal.SIGINT, -signal.SIGTERM, -signal.SIGKILL)


def keep(service: Service, listener: socket.socket, lock: int) -> None:
    port = listener.getsockname()[1]
    # An owner is an agent that is starting, so the proxy loads alongside it.
    is_wanted = bool((plan := service.plan()) and plan.owner)
    while plan := service.plan_for(port):
        if is_wanted and not _run_proxy(service, plan, listener, lock):
            _refuse_waiting(service, listener)
        is_wanted = _has_caller(listener, _LOOK_SECONDS)
    if (plan := service.plan()) and plan.has_lost_its_owner():
        service.delete()


def _run_proxy(service: Service, plan: ServicePlan, listener: socket.socket, lock: int) -> bool:
    """False if it failed by itself, as a broken installation does. Being killed is no failure."""
    arguments = (str(service.folder), str(listener.fileno()))
    command = [plan.python, "-P", "-m", "turnfold.proxy", *arguments]
    try:
        return subprocess.call(command, pass_fds=(listener.fileno(), lock)) in _NO_FAILURE
    except OSError as error:
        print(f"The proxy cannot be started: {error}", file=sys.stderr)
        return False


def _has_caller(listener: socket.socket, seconds: float) -> bool:
    return bool(select.select([listener], [], [], seconds)[0])


def _refuse_waiting(service: Service, listener: socket.socket) -> None:
    """With a 400, which an agent shows at once. It would retry a 5xx for minutes."""
    message = f"turnfold proxy: it cannot start. Run `turnfold doctor`, or read {service.log_file}"
    body = json.dumps({"error": {"type": ERROR_TYPE, "message": message}})
    head = ["HTTP/1.1 400 Bad Request", "content-type: application/json", "connection: close"]
    response = "\r\n".join([*head, f"content-length: {len(body)}", "", body]).encode()
    while _has_caller(listener, 0):
        with suppress(OSError), listener.accept()[0] as connection:
            connection.settimeout(_DRAIN_SECONDS)
            connection.sendall(response)
            while connection.recv(1 << 16):  # closing on an unread request would reset it
                pass


if __name__ == "__main__":
    folder, listener, lock = sys.argv[1:]
    keep(Service(Path(folder)), socket.socket(fileno=int(listener)), int(lock))
