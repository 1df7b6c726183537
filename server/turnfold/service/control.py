"""A service's folder, and how its keeper is started."""

import errno
import os
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Self

from turnfold.service import ports
from turnfold.service.plan import ServicePlan
from turnfold_core.runtime import paths

_RELEASE_SECONDS = 0.5  # a dying process may let go of its lock just before its socket
_LOG_BYTES = 1 << 20


class PortTaken(OSError):
    def __init__(self, port: int) -> None:
        super().__init__(f"another program is using port {port}")


@dataclass(frozen=True)
class Service:
    folder: Path

    @classmethod
    def shared(cls) -> Self:
        """The one that `turnfold setup` connects agents to."""
        return cls(_all_services() / "shared")

    @classmethod
    def temporary(cls) -> Self:
        """Makes a new one, and clears away those that a reboot left behind."""
        for earlier in map(cls, _all_services().glob("run-*")):
            if (plan := earlier.plan()) and plan.has_lost_its_owner():
                earlier.delete()
        service = cls(_all_services() / f"run-{os.urandom(8).hex()}")
        service._make_folder()
        return service

    @property
    def plan_file(self) -> Path:
        return self.folder / "plan.json"

    @property
    def log_file(self) -> Path:
        return self.folder / "proxy.log"

    @property
    def visits_file(self) -> Path:
        return self.folder / "visits.jsonl"

    @property
    def backups(self) -> Path:
        return self.folder / "backups"

    def plan(self) -> ServicePlan | None:
        """None if there is none, or none that can be read."""
        with suppress(OSError, ValueError, TypeError, KeyError):
            return ServicePlan.parse(self.plan_file.read_text())
        return None

    def plan_for(self, port: int) -> ServicePlan | None:
        """None once whatever serves that port should end."""
        plan = self.plan()
        return plan if plan and plan.port == port and not plan.has_lost_its_owner() else None

    def save(self, plan: ServicePlan) -> None:
        self._make_folder()
        with tempfile.NamedTemporaryFile("w", dir=self.folder, delete=False) as draft:
            draft.write(plan.dump())
        Path(draft.name).replace(self.plan_file)

    def retire(self) -> None:
        """The locks stay, since a keeper may hold one for a moment longer."""
        self.plan_file.unlink()
        shutil.rmtree(self.backups, ignore_errors=True)

    def delete(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def is_running(self, port: int) -> bool:
        with self.exclusively("start"), self._lock_file(port) as lock:
            return not _acquire(lock, waits=False)

    def start(self, plan: ServicePlan) -> None:
        """Returns once the port is ours, which is at once if it already was."""
        with self.exclusively("start"), self._lock_file(plan.port) as lock:
            if _acquire(lock, waits=False):
                with _bound(plan.port) as listener:
                    self._start_keeper(plan, listener.fileno(), lock.fileno())

    @contextmanager
    def exclusively(self, purpose: str) -> Iterator[None]:
        """Waits for any other process that is doing the same."""
        with self._lock_file(purpose) as lock:
            _acquire(lock, waits=True)
            yield

    def _make_folder(self) -> None:
        for folder in reversed([self.folder, *self.folder.parents[:2]]):  # up to the state folder
            folder.mkdir(parents=True, exist_ok=True, mode=0o700)

    def _lock_file(self, name: object) -> IO[bytes]:
        self._make_folder()
        return (self.folder / f"{name}.lock").open("ab")

    def _start_keeper(self, plan: ServicePlan, *descriptors: int) -> None:
        keeper = [plan.python, "-P", "-m", "turnfold.service.keeper", str(self.folder)]
        with self.log_file.open("ab") as log:
            if log.tell() > _LOG_BYTES:
                log.truncate(0)
            # The shell orphans the keeper, so an agent that ends its descendants leaves it alone.
            subprocess.run(
                ["/bin/sh", "-c", '"$@" &', "sh", *keeper, *map(str, descriptors)],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=os.sep,
                pass_fds=descriptors,
                start_new_session=True,
                check=True,
            )


def upstream_behind(url: str) -> str:
    """An agent hands its base URL down to whatever it starts, so `url` may be one of our own."""
    plans = (Service(folder).plan() for folder in _all_services().glob("*"))
    routes = (route for plan in plans if plan for route in plan.routes.values())
    return next((route.upstream for route in routes if route.is_named_by(url)), url)


def _all_services() -> Path:
    return paths.state_folder() / "proxies"


def _acquire(lock: IO[bytes], *, waits: bool) -> bool:
    """With flock, because a child process has to inherit the lock."""
    import fcntl  # Windows lacks it, and needs this module for the other setups

    try:
        fcntl.flock(lock, fcntl.LOCK_EX | (0 if waits else fcntl.LOCK_NB))
    except BlockingIOError:
        return False
    return True


def _bound(port: int) -> socket.socket:
    deadline = time.monotonic() + _RELEASE_SECONDS
    while True:
        try:
            return ports.listen(port)
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
            if time.monotonic() > deadline:
                raise PortTaken(port) from None
            time.sleep(0.02)
