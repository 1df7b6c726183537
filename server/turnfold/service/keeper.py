"""Holds a service's port, and starts the proxy whenever a connection is waiting for one.

Run as `python -m turnfold.service.keeper FOLDER LISTENER LOCK`, with two open file descriptors.
"""

import signal
import socket
import subprocess
import sys
import time
from http import HTTPStatus
from pathlib import Path

from turnfold.service import handover
from turnfold.service.control import Service
from turnfold.service.plan import ServicePlan
from turnfold.service.refusals import has_caller, refuse_waiting

_LOOK_SECONDS = 0.2
_UPGRADE_SECONDS = 60  # for how long an installation may be half replaced
_PAUSE_SECONDS = 1  # Codex retries at once, and only a few times
_NO_FAILURE = (0, -signal.SIGINT, -signal.SIGTERM, -signal.SIGKILL)


def keep(service: Service, listener: socket.socket, lock: int) -> None:
    handover.offer(service.folder, listener)
    port, broken_since = listener.getsockname()[1], None
    # An owner is an agent that is starting, so the proxy loads alongside it.
    is_wanted = bool((plan := service.plan()) and plan.owner)
    while plan := service.plan_for(port):
        if is_wanted and _run_proxy(service, plan, listener, lock):
            broken_since = None
        elif is_wanted:
            broken_since = broken_since or time.monotonic()
            _refuse(service, listener, time.monotonic() - broken_since)
        is_wanted = has_caller(listener, _LOOK_SECONDS)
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


def _refuse(service: Service, listener: socket.socket, seconds_broken: float) -> None:
    """Has the agent retry for as long as an upgrade might take, and after that give up."""
    time.sleep(_PAUSE_SECONDS)
    may_be_upgrading = seconds_broken < _UPGRADE_SECONDS
    status = HTTPStatus.SERVICE_UNAVAILABLE if may_be_upgrading else HTTPStatus.BAD_REQUEST
    problem = f"it cannot start. Run `turnfold doctor`, or read {service.log_file}"
    refuse_waiting(service, listener, status, problem)


if __name__ == "__main__":
    folder, listener, lock = sys.argv[1:]
    signal.pthread_sigmask(signal.SIG_SETMASK, ())  # whoever started us may have blocked some
    keep(Service(Path(folder)), socket.socket(fileno=int(listener)), int(lock))
