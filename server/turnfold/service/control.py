"""A service's folder, and how its keeper is started."""

import errno
import os
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Self

from turnfold.service import ports
from turnfold.service.plan import ServicePlan
from turnfold_core.runtime import paths

_TAKEOVER_SECONDS = 1  # another of our processes may have the port, and be about to start a keeper
_LOCK_SECONDS = 5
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
    def all(cls) -> list[Self]:
        return [cls(folder) for folder in _all_services().glob("*")]

    @classmethod
    def temporary(cls) -> Self:
        """Makes a new one, and clears away those that a reboot left behind."""
        for earlier in cls.all():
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
    def identity_file(self) -> Path:
        """The key and the certificate for TLS."""
        return self.folder / "identity.pem"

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
        self.write(self.plan_file, plan.dump().encode())

    def write(self, file: Path, content: bytes) -> None:
        """Replaces one of the folder's files in one step."""
        self._make_folder()
        (draft := self.folder / os.urandom(8).hex()).touch(0o600)
        draft.write_bytes(content)
        draft.replace(file)

    def retire(self) -> None:
        """Ends the service. The locks stay, since a keeper may hold one for a moment longer."""
        self.plan_file.unlink()
        shutil.rmtree(self.backups, ignore_errors=True)

    def stop(self) -> None:
        """Ends the service, and waits a while for its proxy to write its last figures."""
        if plan := self.plan():
            self.plan_file.unlink(missing_ok=True)
            any(not self.is_running(plan.port) for _ in _attempts(_LOCK_SECONDS))

    def delete(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def is_running(self, port: int) -> bool:
        """Whether the port is ours. Never waits, and never makes another process wait."""
        with suppress(FileNotFoundError), self._lock_file(port).open("rb") as lock:
            return not _acquire(lock, is_shared=True)
        return False

    def start(self, plan: ServicePlan) -> None:
        """Returns once the port is ours, which is at once if it already was."""
        for _ in _attempts(_TAKEOVER_SECONDS):
            if self.is_running(plan.port) or self._take_port(plan):
                return
        raise PortTaken(plan.port)

    def start_keeper(self, plan: ServicePlan, listener: socket.socket) -> bool:
        """Hands a listening socket to a new keeper, unless another process has the port's lock."""
        with self._lock_file(plan.port).open("ab") as lock:
            if is_ours := _acquire(lock):
                self._spawn_keeper(plan, listener.fileno(), lock.fileno())
            return is_ours

    @contextmanager
    def exclusively(self, purpose: str) -> Iterator[None]:
        """Waits a while for any other process that is doing the same."""
        self._make_folder()
        with self._lock_file(purpose).open("ab") as lock:
            if not any(_acquire(lock) for _ in _attempts(_LOCK_SECONDS)):
                raise TimeoutError(f"another process holds {lock.name}; resume it, or end it")
            yield

    def _take_port(self, plan: ServicePlan) -> bool:
        try:
            listener = ports.listen(plan.port)
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
            return False
        with listener:
            return self.start_keeper(plan, listener)

    def _make_folder(self) -> None:
        for folder in reversed([self.folder, *self.folder.parents[:2]]):  # up to the state folder
            folder.mkdir(parents=True, exist_ok=True, mode=0o700)

    def _lock_file(self, name: object) -> Path:
        return self.folder / f"{name}.lock"

    def _spawn_keeper(self, plan: ServicePlan, *descriptors: int) -> None:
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
    plans = filter(None, map(Service.plan, Service.all()))
    forwardings = (one for plan in plans for one in plan.routes.values())
    return next((one.upstream for one in forwardings if one.is_named_by(url)), url)


def _all_services() -> Path:
    return paths.state_folder() / "proxies"


def _acquire(lock: IO[bytes], *, is_shared: bool = False) -> bool:
    """Tries once. With flock, because a child process has to inherit the lock."""
    import fcntl  # Windows lacks it, and needs this module for the other setups

    try:
        fcntl.flock(lock, (fcntl.LOCK_SH if is_shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _attempts(seconds: float) -> Iterator[None]:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        yield
        time.sleep(0.02)
    yield
